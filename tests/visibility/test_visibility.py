import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import COLUMNS, ROOT, needs_mirror
from scipy.special import ndtr
from torch.utils._python_dispatch import TorchDispatchMode

import jndkit as jk
from jndkit import visibility
from jndkit.analysis import leaderboard
from jndkit.core.pixels import from_linear, to_linear
from jndkit.responses import goepfert_pairs
from jndkit.trials.pairs import score_pairs
from jndkit.visibility import Fit, Visibility, share_noticing

GREY = np.full((96, 96, 3), 128.0)


def grating(cycles_a_pixel, colour=(1, 1, 1)):
    return (
        np.cos(2 * np.pi * cycles_a_pixel * np.arange(96))[:, None, None]
        * np.ones((96, 1))
        * colour
    )


def seen(reference, change, **viewing):
    return jk.distance(
        reference, np.clip(reference + change, 0, 255), "visibility", viewing=jk.Viewing(**viewing)
    )


@pytest.mark.slow
def test_held_out_modelfest_target_and_the_standard_a_control():
    board = leaderboard(entrants="visibility,standard_a,l2")
    held_out, fitted = board.table.iloc[0], board.in_sample.set_index("measure")
    assert held_out.measure == "visibility" and held_out.kappa <= 2.5
    assert fitted.threshold_error_db["visibility (fitted)"] < held_out.threshold_error_db <= 1.3
    assert fitted.threshold_error_db["standard_a"] == pytest.approx(1.03, abs=0.01)
    left_out = [name for names, _ in Fit.load().threshold_folds for name in names]
    assert len(left_out) == len(set(left_out))
    assert set(left_out) > set(jk.load_study("modelfest").directions)


@pytest.mark.slow
@needs_mirror("goepfert2019-sample")
def test_held_out_goepfert_correlation():
    pairs = goepfert_pairs()
    assert {name for names, _ in Fit.load().pair_folds for name in names} == set(pairs.reference)
    board = jk.leaderboard(pairs=pairs, datasets=[], entrants="visibility,l2")
    assert board.table.spearman[0] == pytest.approx(0.918, abs=0.005)  # as the docs have it


@pytest.mark.slow
def test_one_is_just_noticeable():
    study = jk.load_study("modelfest")
    scales = np.exp(
        np.log(study.responses.set_index("direction").scale).groupby("direction").mean()
    )
    rays = [(study.ray("grey", name), scale) for name, scale in scales.items()]
    scores = [
        jk.distance(ray.origin, ray.at(a), "visibility", viewing=study.viewing) for ray, a in rays
    ]
    assert np.exp(np.log(scores).mean()) == pytest.approx(1, abs=0.03)


def test_it_behaves_like_early_vision(rng):
    fine, coarse, noise = grating(0.4), grating(0.08), rng.normal(0, 2, GREY.shape)
    assert seen(GREY, fine, pixels_per_degree=100) < seen(GREY, fine) / 4 < seen(GREY, coarse) / 16
    assert seen(GREY + rng.normal(0, 20, (96, 96, 1)).clip(-99, 99), noise) < seen(GREY, noise) / 2
    isoluminant = (3.36, -1, 0)
    assert seen(GREY, grating(0.4, isoluminant)) < seen(GREY, grating(0.02, isoluminant)) / 3
    assert seen(GREY, 2 * coarse) == pytest.approx(2 * seen(GREY, coarse), rel=0.01)
    texture = 30 * coarse
    assert seen(GREY + texture, -texture) > seen(GREY, texture) / 2  # what is gone masks nothing


def test_dim_light_hides_fine_patterns_first():
    def kept(change):
        dim, bright = (seen(GREY, change, peak_luminance=w, ambient_lux=0) for w in (1, 200))
        return dim / bright

    assert kept(grating(0.2)) < kept(grating(0.02)) / 2 < 0.4
    quarter, whole = (seen(GREY, grating(0.2), peak_luminance=w, ambient_lux=0) for w in (0.25, 1))
    assert whole / quarter == pytest.approx(2, rel=0.03)  # the square-root law


def test_masking_nears_webers_law_and_spares_colour(rng):
    noise = np.kron(rng.uniform(-1, 1, (24, 24)), np.ones((4, 4)))[..., None]

    def on(contrast, pattern):
        light = to_linear(GREY) * (1 + contrast * noise)
        return jk.distance(from_linear(light), from_linear(light + 1e-3 * pattern), "visibility")

    assert 1.6 < on(0.3, grating(0.08)) / on(0.6, grating(0.08)) < 2  # Weber's law is 2
    isoluminant = grating(0.08, (3.36, -1, 0))
    assert on(0.3, isoluminant) / on(0, isoluminant) > 3 * on(0.3, grating(0.08)) / on(
        0, grating(0.08)
    )


def test_an_edge_hides_less_than_a_texture_and_only_nearby():
    def spot(column):
        y, x = np.indices((96, 96))
        return 2 * np.exp(-((y - 48) ** 2 + (x - column) ** 2) / 50)[..., None] * grating(0.125)

    edge = GREY + 20 * np.sign(np.arange(96) - 47.5)[:, None, None]
    stripes = GREY + 20 * np.sign(grating(0.125) + 1e-9)
    assert seen(edge, spot(48)) > 1.5 * seen(stripes, spot(48))
    away = np.roll(spot(48), 32, axis=0)
    assert seen(edge, away) > 0.8 * seen(GREY + 20, away)


@pytest.mark.parametrize("fit", [Fit.load(), Fit.load("v1")], ids=["bundled", "v1"])
def test_autocast_changes_nothing_and_no_float64_is_needed(fit):
    class NoDoubles(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **(options or {}))
            assert getattr(result, "dtype", None) not in (torch.float64, torch.complex128), function
            return result

    torch.manual_seed(0)
    reference, model = torch.rand(1, 3, 32, 32), Visibility(parameters=fit.parameters)
    image = (0.9 * reference).requires_grad_()
    with torch.autocast("cpu"):
        mixed = model(reference, image)
    expected = model(reference, image)
    assert mixed == expected
    assert model(reference, image.half()).item() == pytest.approx(expected.item(), rel=0.01)
    with NoDoubles():
        model(reference, image).sum().backward()
    assert image.grad.isfinite().all() and image.grad.any()


def test_both_inputs_are_checked_at_both_ends_and_an_attack_may_overshoot():
    reference, model = torch.full((1, 3, 64, 64), 0.1), Visibility()
    image = reference.clone()
    image[..., 16:48, 16:48] = 0.45
    for first, second, named in [
        (2 * reference - 1, 2 * image - 1, "reference runs from -0.8"),
        (reference, 2 * image - 1, "image runs from -0.8"),
        (reference, 255 * image, "image runs from 25.5"),
        (255 * reference, image, "reference runs from 25.5"),
        (reference, image * torch.nan, "image runs from nan"),
    ]:
        with pytest.raises(jk.InputError, match=named):
            model(first, second)
    ends = torch.linspace(0, 1, 64).expand(1, 3, 64, 64)
    assert 1 < model(ends, ends + 16 / 255 * torch.sign(ends - 0.5)) < np.inf
    wide = Visibility(data_range=255)(255 * reference, 255 * image)
    assert wide.item() == pytest.approx(model(reference, image).item(), rel=1e-4)


def test_tiles_give_the_map_of_one_piece(cat, rng, monkeypatch):
    picture = np.tile(cat[::2, ::2], (2, 3, 1))
    changed = np.clip(picture + rng.normal(1, 3, picture.shape), 0, 255)
    monkeypatch.setattr(visibility.model, "_SMALL", 0)
    whole = visibility.visibility_map(picture, changed, 16)
    monkeypatch.setattr(visibility.model, "_WHOLE", 0)
    monkeypatch.setattr(visibility.model, "_TILE", 160)
    tiled = visibility.visibility_map(picture, changed, 16)
    assert not np.array_equal(tiled, whole)
    np.testing.assert_allclose(tiled, whole, rtol=0.04)  # the worst is at the picture's edge
    assert tiled.max() == pytest.approx(whole.max(), rel=0.01)


@pytest.mark.slow
@needs_mirror("goepfert2019-sample")
def test_share_noticing_predicts_the_rates_it_was_fitted_to():
    scored = score_pairs(goepfert_pairs(), "visibility")
    predicted = 0.103 + 0.897 * share_noticing(scored.distances.visibility)  # with false alarms
    assert np.sqrt(np.mean((predicted - scored.counts.rate) ** 2)) < 0.11


def test_map_peaks_where_the_change_is():
    changed = GREY.copy()
    changed[70:76, 20:26] += 9
    where = visibility.visibility_map(GREY, changed)
    assert where.shape == (96, 96)
    assert where.max() == pytest.approx(jk.distance(GREY, changed, "visibility"))
    assert np.unravel_index(where.argmax(), where.shape) == pytest.approx((72, 22), abs=4)


def test_module_is_batched_and_differentiable(cat):
    torch.manual_seed(0)
    model, reference = Visibility(), torch.tensor(cat[:40, :50] / 255).permute(2, 0, 1)[None]
    with torch.inference_mode():
        model(reference, reference * 0.9)  # filters made here must still serve gradients
    batch = (
        reference + torch.tensor([0, 0.01, 0.03]).view(3, 1, 1, 1) * torch.randn(3, 3, 40, 50)
    ).requires_grad_()
    scores = model(reference, batch)
    assert scores[0] == 0 < scores[1] < scores[2]
    torch.testing.assert_close(
        scores, torch.cat([model(reference, image[None]) for image in batch])
    )
    scores.sum().backward()
    assert not batch.grad[0].any()
    step = 1e-7 * torch.randn_like(batch)
    slope = (model(reference, batch + step) - model(reference, batch - step))[1:].sum() / 2
    assert slope.item() == pytest.approx((batch.grad * step).sum().item(), rel=1e-3)
    with pytest.raises(jk.InputError, match="data_range"):
        model(255 * reference, 255 * batch)


@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (33, 17)])
def test_any_size_works(shape):
    assert 0 < jk.distance(np.full(shape, 20), np.full(shape, 60), "visibility") < np.inf


def test_refit_recovers_a_known_gain(tmp_path):
    start = Fit.load()
    Fit(dataclasses.replace(start.parameters, gain=start.parameters.gain / 3)).save(
        tmp_path / "dull.json"
    )
    rays = {
        ("wall", f"f{f}"): jk.Ray(GREY, grating(f), quantize=False) for f in (0.03, 0.1, 0.2, 0.3)
    }
    dull = f"visibility={tmp_path / 'dull.json'}"
    rows = [
        ("p", *key, 0.5 / jk.distance(ray.origin, ray.at(0.5), dull), False)
        for key, ray in rays.items()
    ]
    fit, table = visibility.fit_thresholds(
        jk.Study(rays), pd.DataFrame(rows, columns=COLUMNS), ["gain"], start, folds=2
    )
    assert fit.parameters.gain == pytest.approx(start.parameters.gain / 3, rel=0.02)
    assert visibility.summary(table).max() < 0.2 and len(fit.threshold_folds) == 2
    fit.save(tmp_path / "mine.json")
    assert Fit.load(tmp_path / "mine.json") == fit


def test_blind_spot_scores_under_one_yet_beats_plain_noise(cat, rng):
    picture = cat[100:164, 60:124]
    change = visibility.blind_spot(picture, steps=25).astype(float) - picture
    assert (
        seen(picture, change)
        < 1
        < seen(picture, rng.permutation(change.ravel()).reshape(change.shape))
    )


def test_a_fit_of_another_format_is_refused(tmp_path):
    (tmp_path / "fit.json").write_text('{"format": "1"}')
    with pytest.raises(jk.InputError, match="format: Input should be 1 or 2"):
        Fit.load(tmp_path / "fit.json")


def test_a_stored_format_1_fit_opens_whole_and_gives_its_scores(cat, tmp_path):
    """The file was written by version 0.1.0. Never regenerate it."""
    file = ROOT / "tests" / "stored" / "format1" / "fit.json"
    Fit.load(file).save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(file.read_text())
    score = jk.distance(cat, cat // 8 * 8, f"visibility={file}")
    assert score == pytest.approx(1.58129, rel=1e-4)
    assert Fit.load("v1") == Fit.load(file)
    assert jk.distance(cat, cat // 8 * 8, "visibility=v1") == score


def test_a_stored_format_2_fit_opens_whole_and_gives_its_scores(cat, tmp_path):
    """Never regenerate the file."""
    file = ROOT / "tests" / "stored" / "format2" / "fit.json"
    Fit.load(file).save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(file.read_text())
    score = jk.distance(cat, cat // 8 * 8, f"visibility={file}")
    assert score == pytest.approx(2.19797, rel=1e-4)


@pytest.mark.slow
def test_fit_pairs_recovers_a_known_masking(rng):
    start = Fit.load()
    true = dataclasses.replace(start.parameters, masking=3 * start.parameters.masking)
    images, rows = {}, []
    for texture in (0, 5, 12, 30):
        first = images[f"{texture}"] = 128 + rng.normal(0, texture, (32, 32, 1)) * np.ones(3)
        first = first.clip(0, 255, first)
        for size in (1, 2, 4, 8, 16):
            second = np.clip(first + size * grating(0.1)[:32, :32], 0, 255)
            images[name := f"{texture}+{size}"] = second
            score = visibility.visibility_map(first, second, parameters=true).max()
            noticing = round(50 * ndtr(2 * np.log(score / 1.5)))
            rows += [(f"p{i}", f"{texture}", name, i < noticing) for i in range(50)]
    pairs = pd.DataFrame(rows, columns=["participant", "reference", "image", "different"])
    fit, table = visibility.fit_pairs(pairs, images, free=["masking"], start=start, folds=2)
    assert fit.parameters.masking == pytest.approx(true.masking, rel=0.05)
    assert visibility.summary(table).min() > 0.97
    assert sorted(name for names, _ in fit.pair_folds for name in names) == ["0", "12", "30", "5"]
