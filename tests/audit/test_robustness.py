"""Accuracy against a budget. For a linear model the least distance has a closed form."""

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import jndkit
from PIL import Image
from torch import nn
from torch.jit._trace import trace
from torch.utils.data import DataLoader, TensorDataset

import jndkit as jk
from jndkit.audit import _robustness, robustness


@pytest.fixture
def case(cat):
    """A linear model with boundaries some levels away, and six pictures, one labelled wrongly."""
    torch.manual_seed(0)
    images = torch.stack(
        [torch.tensor(cat[i : i + 16, 100:116] // 2 + 64) for i in range(0, 240, 40)]
    )
    images = images.permute(0, 3, 1, 2) / 255
    model = nn.Sequential(nn.Flatten(), nn.Linear(768, 4))
    with torch.no_grad():
        model[1].bias += torch.tensor([1.0, 0.2, 0, 0.1]) - model(images).mean(0)
    labels = model(images).argmax(1)
    labels[2] = 3
    return model, images, labels


def exact(model, images, labels, dual):
    logits, weights = model(images).detach(), model[1].weight.detach()
    lead = logits.gather(1, labels[:, None]) - logits
    reach = 255 * lead / (weights[labels][:, None] - weights).norm(dual, dim=2)
    return reach.nan_to_num(torch.inf).amin(1).clamp(min=0).numpy()


def proven(result, model, measure, **options):
    for row, clean, image in zip(
        result.images.itertuples(), result.clean, result.adversarial, strict=True
    ):
        label = model(torch.tensor(image).permute(2, 0, 1)[None] / 255).argmax()
        assert image.dtype == np.uint8 and (label != row.label) == (row.distance < np.inf)
        assert jk.distance(clean, image, measure, **options) == pytest.approx(row.distance)


def test_linf_and_l2_reach_the_closed_form(case):
    model = case[0]
    linf = robustness(*case, [1, 8, 100], "linf")
    assert (
        linf.images.distance.tolist() == np.ceil(exact(*case, 1)).tolist()
        and linf.images.distance[2] == 0
    )
    assert linf.accuracy.accuracy.tolist() == [np.mean(exact(*case, 1) > b) for b in (1, 8, 100)]
    assert linf.accuracy.ci_high[2] == pytest.approx(1.96**2 / (6 + 1.96**2), rel=1e-3)
    l2 = robustness(*case, [10], "l2")
    assert (l2.images.distance >= exact(*case, 2)).all()
    np.testing.assert_allclose(l2.images.distance, exact(*case, 2), rtol=0.02)
    proven(linf, model, "linf"), proven(l2, model, "l2")
    assert "upper bound" in repr(l2) and "upper bound" in l2.to_latex() and model.training


def test_a_faint_l2_change_is_the_best_among_whole_levels(case):
    model, images, _ = case
    with torch.no_grad():
        model[1].weight[2:], model[1].bias[2:] = 0, -9
        slope = (model[1].weight[0] - model[1].weight[1]).abs() / 255
        # It takes the 30 steepest values, moved by one level each.
        lead = slope.topk(30).values[:-1].sum()
        model[1].bias[0] += lead - (model(images[:1])[0, 0] - model(images[:1])[0, 1])
    found = robustness(model, images[:1], [0], [1], "l2").images.distance[0]
    assert 30**0.5 <= found <= 36**0.5


def test_the_search_in_visibility_beats_those_in_norms(case):
    unseen = robustness(*case, [0.01], magnification=2)
    viewing = jk.Viewing(pixels_per_degree=20)
    proven(unseen, case[0], "visibility", viewing=viewing)
    l2 = robustness(*case, [10], "l2")
    theirs = [
        jk.distance(*pair, "visibility", viewing=viewing)
        for pair in zip(l2.clean, l2.adversarial, strict=True)
    ]
    assert (unseen.images.distance <= 0.7 * np.array(theirs)).all()


@pytest.mark.slow
def test_every_way_to_hold_pictures_gives_the_same(case, tmp_path):
    model, images, labels = case
    expected = robustness(*case, [4], "linf").images.distance
    arrays = [np.uint8(np.rint(255 * x.permute(1, 2, 0).numpy())) for x in images]
    data = TensorDataset(images, labels)
    for given, truth in [(data, None), (DataLoader(data, 4), None), (arrays, labels.tolist())]:
        assert robustness(model, given, truth, [4], "linf", batch_size=5).images.distance.equals(
            expected
        )

    (tmp_path / "pictures").mkdir()
    for index, image in enumerate(arrays):
        Image.fromarray(image).save(tmp_path / "pictures" / f"00{index}.png")
    rows = [f"00{index}.png;{label}" for index, label in enumerate(labels.tolist())]
    (tmp_path / "labels.csv").write_text("\n".join(["Filename;Label", *rows[::-1]]))
    trace(model, images[:1]).save(tmp_path / "model.pt")
    options = [
        "--network",
        "model.pt",
        "--labels",
        "labels.csv",
        "--measure",
        "linf",
        "--budgets",
        "4,99",
    ]
    done = jndkit("audit", "pictures", *options, "--study", "study", cwd=tmp_path)
    table = pd.read_csv(tmp_path / "results" / "audit" / "images.csv")
    assert table.distance.tolist() == expected.tolist() and "upper bound" in done.stdout
    saved = jk.read_image(tmp_path / "results" / "audit" / table.file[0])
    assert np.array_equal(jk.load_study(tmp_path / "study").ray("000", "candidate").at(1), saved)


def test_a_grey_model_gets_grey_pictures(case):
    model = nn.Sequential(nn.Flatten(), nn.Linear(256, 3))
    result = robustness(model, case[1][:, :1], budgets=[255], measure="linf")
    assert result.accuracy.accuracy[0] == 0 and "own predictions" in repr(result)


def test_masked_gradients_are_warned_of_and_the_users_attacks_count(case):
    model, images, labels = case
    honest = robustness(*case, [30], "linf")

    class Rounded(nn.Module):
        def forward(self, x):
            return model((255 * x).round() / 255)

    with pytest.warns(jk.JndkitWarning, match="masked") as caught:
        masked = robustness(Rounded(), images, labels, [30], "linf", adversarial=honest.adversarial)
    assert {"gradient is zero", "own attack"} <= {
        w for c in caught for w in ("gradient is zero", "own attack") if w in str(c.message)
    }
    assert masked.images.distance.equals(honest.images.distance) and "masked" in repr(masked)


def test_an_interrupted_run_resumes_and_an_edited_model_does_not(case, monkeypatch, tmp_path):
    monkeypatch.setenv("JNDKIT_CACHE", str(tmp_path))
    calls, real = [], _robustness._attack

    def counted(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(_robustness, "_attack", counted)
    with pytest.raises(KeyboardInterrupt):
        robustness(*case, [4], "linf", batch_size=2)
    robustness(*case, [4], "linf", batch_size=2)
    assert len(calls) == 4
    case[0].register_forward_pre_hook(lambda _, inputs: 1.01 * inputs[0])
    robustness(*case, [4], "linf", batch_size=2)
    assert len(calls) == 7


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"labels": [0] * 5}, "5 labels, for 6 pictures"),
        ({"labels": [4] * 6}, "classes 0 to 3"),
        ({"labels": ["cat"] * 6}, "whole class numbers"),
        ({"measure": "ssim"}, "no measure 'ssim'"),
        ({"budgets": [-1]}, "0 or more"),
        ({"images": torch.randn(6, 3, 16, 16)}, "undo any normalisation"),
    ],
)
def test_bad_input_names_its_cause(case, change, words):
    given = dict(zip(["model", "images", "labels"], case, strict=True)) | {"measure": "linf"}
    with pytest.raises(jk.InputError, match=words):
        robustness(**given | change)
