"""An attack's predicted visibility, and the study that asks people."""

import contextlib
import shutil
import subprocess
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import answers, dots_study, jndkit, jndkit_here, needs_mirror
from PIL import Image
from scipy.stats import norm

import jndkit as jk
from jndkit.analysis import detection
from jndkit.analysis.estimators import mean_interval
from jndkit.responses import goepfert_pairs
from jndkit.stimuli import project
from jndkit.trials.verdicts import share_test
from jndkit.visibility import share_noticing


@pytest.fixture
def held(cat, rng):
    clean = [cat[20 * i : 20 * i + 32, 60:92] for i in range(8)]
    noisy = [[project(one + rng.normal(0, sd, one.shape)) for one in clean] for sd in (9, 1)]
    return clean, dict(zip(["strong & <b>", "faint"], noisy, strict=True))


@pytest.fixture
def folders(held, tmp_path):
    for name, images, suffix in [
        ("clean", held[0], "png"),
        *zip("ab", held[1].values(), ["BMP", "tif"], strict=True),
    ]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "Thumbs.db").write_text("litter")
        for index, image in enumerate(images):
            Image.fromarray(image).save(tmp_path / name / f"img.{index}.{suffix}")
    return tmp_path


def batch(images):
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255


def test_folders_tensors_and_lists_give_the_distances_of_each_pair(held, folders):
    clean, attacks = held
    result = jk.compare(clean, attacks, ["visibility", "l2"], magnification=4)
    assert result.pairs.columns.tolist() == ["attack", "image", "visibility", "l2", "noticed"]
    assert result.summary.attack.tolist() == list(attacks)
    viewing = jk.Viewing(pixels_per_degree=10)
    seen = [
        jk.distance(*p, "visibility", viewing=viewing)
        for p in zip(clean, attacks["faint"], strict=True)
    ]
    assert result.pairs.visibility[8:].tolist() == pytest.approx(seen)
    assert result.summary.noticed[1] == pytest.approx(share_noticing(seen).mean())
    assert result.summary.visibility[1] == pytest.approx(np.median(seen))
    for first, others in [
        (batch(clean).requires_grad_(), [batch(a).double().numpy() for a in attacks.values()]),
        (np.stack(clean), [list(batch(a)) for a in attacks.values()]),
        (folders / "clean", [folders / "a", str(folders / "b")]),
    ]:
        again = jk.compare(first, dict(zip(attacks, others, strict=True)), "l2", magnification=4)
        pd.testing.assert_frame_equal(again.summary, result.summary.drop(columns="visibility"))


def test_bad_partners_are_named(held, folders):
    def refused(words, clean=folders / "clean", attack=folders / "a"):
        with pytest.raises(jk.InputError, match=words):
            jk.compare(clean, {"mine": attack}, magnification=1)

    Image.new("RGB", (9, 7)).save(folders / "a" / "img.3.BMP")
    refused("mine: img.3 is 9 x 7, and its clean partner 32 x 32")
    (folders / "a" / "img.5.BMP").rename(folders / "a" / "other.png")
    refused("a has no partner for img.5")
    shutil.copy(folders / "a" / "other.png", folders / "a" / "other.jpg")
    refused("have one name")
    refused("mine has 7 pictures, for 8", held[0], held[0][1:])
    refused("undo any normalisation", batch(held[0]), 2 * batch(held[0]) - 1)
    refused("is one picture", held[0][0], held[0][0])


def test_the_display_is_taken_in_plain_terms_and_always_shown(held):
    with pytest.warns(jk.JndkitWarning, match="32 pixels.*magnification, as 8"):
        small = jk.compare(*held)
    large = jk.compare(*held, magnification=8, screen="24in 1920x1080", distance_cm=60)
    assert large.display.screen.pixels_per_degree == pytest.approx(37.8, abs=0.1)
    assert (large.pairs.visibility > small.pairs.visibility).all()
    for text in (
        repr(large),
        large._repr_html_(),
        large.to_latex(),
        large.plot().texts[0].get_text(),
    ):
        assert "8 times their size" in text and "<b>" not in text.replace(repr(large), "")
    assert "assumed" in repr(small)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_pictures(tmp_path, cat):
    def peak(count):
        for name in ("clean", "attack"):
            (folder := tmp_path / f"{name}{count}").mkdir()
            for index in range(count):
                Image.fromarray(cat[:128, :128] // len(name)).save(folder / f"{index}.bmp")
        tracemalloc.start()
        jk.compare(tmp_path / f"clean{count}", tmp_path / f"attack{count}", "l2")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(40) < peak(4) + 500_000  # 36 more pairs would be 3.5 MB


@pytest.mark.parametrize("shape", [(0.5, 3), (2, 2)])
def test_the_interval_over_pictures_covers_the_mean(rng, shape):
    found = np.array([mean_interval(rng.beta(*shape, 20)) for _ in range(1000)])
    truth = shape[0] / sum(shape)
    assert ((found[:, 1] <= truth) & (truth <= found[:, 2])).mean() >= 0.92


def simulated(rng, share, people, pictures, repeats, spread):
    who, shown, _ = np.indices((people, pictures, repeats)).reshape(3, -1)
    effects = (
        rng.uniform(-spread, spread, people)[who] + rng.uniform(-spread, spread, pictures)[shown]
    )
    correct = rng.random(len(who)) < share + effects
    return pd.DataFrame({"participant": who, "image": shown, "correct": correct})


@pytest.mark.slow
@pytest.mark.parametrize(
    "design", [(3, 30, 3, 0.05), (12, 10, 9, 0.1), (30, 30, 1, 0.1), (20, 20, 4, 0)]
)
def test_an_attack_at_the_margin_is_rarely_called_invisible(rng, design):
    found = pd.DataFrame([share_test(simulated(rng, 0.6, *design), 0.1) for _ in range(600)])
    invisible, covered = (
        (found[4] == "invisible").mean(),
        (found[1].le(0.6) & found[2].ge(0.6)).mean(),
    )
    print(f"{design}: called invisible {invisible:.1%}, covered {covered:.1%}")
    assert invisible <= 0.07 and covered >= 0.92


@pytest.mark.slow
def test_a_simulated_cohorts_study_of_pairs_recovers_the_truth(held, folders, rng):
    arguments = ["clean", "a", "b", "--magnification", 4, "--study", "study"]
    done = jndkit("compare", *arguments, cwd=folders)
    report = (folders / "results" / "compare" / "report.html").read_text()
    assert "4 times their size" in done.stdout and report.count("data:image/png") == 1 + 4 * 4
    study = jk.load_study(folders / "study")
    assert np.array_equal(study.ray("img.2", "b").at(1), held[1]["faint"][2])
    assert study.protocol.magnification == 4 and "people show it" in done.stderr

    trials = pd.concat([study.trials(f"p{i}").assign(participant=f"p{i}") for i in range(13)])
    chance = trials.direction.map({"a": 0.85, "b": 0.5, "guard": 1}).mask(
        trials.participant == "p12", 0.2
    )
    trials = trials.assign(correct=rng.random(len(trials)) < chance, responses="simulated cohort")
    trials.to_csv(folders / "trials.csv", index=False)
    with contextlib.chdir(folders):
        jndkit_here("reproduce", "--study", "study", "--responses", "trials.csv")
    tables = folders / "results" / "study" / "tables"
    found = pd.read_csv(tables / "detection.csv")
    assert (
        found.verdict.tolist() == ["visible", "invisible"]
        and (found.responses == "simulated cohort").all()
    )
    assert (found.ci_low < [0.85, 0.5]).all() and (found.ci_high > [0.85, 0.5]).all()
    assert found.d_prime.tolist() == pytest.approx(np.sqrt(2) * norm.ppf(found.correct))
    noticed = pd.read_csv(folders / "results" / "compare" / "summary.csv").noticed
    assert found.predicted.tolist() == pytest.approx((0.5 + noticed / 2).tolist())
    assert pd.read_csv(tables / "exclusions.csv").participant.tolist() == ["p12"]
    assert "Incomplete" not in (tables.parent / "report.html").read_text()
    few = detection(
        study, trials.query("participant == 'p0' and (trial < 30 or direction == 'guard')")
    )
    assert few.summary.verdict[1] == "undecided"  # not significant, and yet not shown invisible


def test_same_different_judgements_give_the_same_table(held, rng):
    clean, attacks = held
    images = {
        f"{k}{i}": x for k, xs in {"none": clean, **attacks}.items() for i, x in enumerate(xs)
    }
    rates = {"none": 0.1, "strong & <b>": 0.97, "faint": 0.1}
    rows = [
        (who, f"none{i}", f"{name}{i}", rng.random() < {"yes": 1, "no": 0}.get(who, rate), name)
        for who in [*map(str, range(40)), "yes", "no"]
        for name, rate in rates.items()
        for i in range(8)
    ]
    table = pd.DataFrame(rows, columns=["participant", "reference", "image", "different", "attack"])
    result = detection(table, images=images)
    assert {"yes", "no"} <= set(result.exclusions.participant) and len(result.exclusions) < 5
    assert result.summary.verdict.tolist() == ["visible", "invisible"]
    means = (
        table[~table.participant.isin(result.exclusions.participant)]
        .groupby("attack")
        .different.mean()
    )
    assert result.summary.d_prime[0] == pytest.approx(
        norm.ppf(means["strong & <b>"]) - norm.ppf(means["none"])
    )


@pytest.mark.slow
@needs_mirror("goepfert2019-sample")
def test_goepferts_attacks_are_both_visible():
    summary = detection(goepfert_pairs()).summary.set_index("attack")
    assert (summary.verdict == "visible").all() and summary.correct["BIM"] > summary.correct[
        "BIM_ENTROPY"
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
def test_tables_compile_and_fit_a_column(held, tmp_path):
    from jndkit.audit import robustness

    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3072, 3))
    results = [
        jk.compare(*held, magnification=4),
        robustness(model, held[0], budgets=[2], measure="linf"),
        jk.evaluate(dots_study([1, 100]), answers(d1=[20, 40, None], d100=[4, 8, 9]), "l1,ssim"),
        jk.leaderboard(entrants="l2,linf", datasets="modelfest"),
    ]
    assert all(result.plot().axes for result in results)
    start = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}Text."
    (tmp_path / "a.tex").write_text(
        start + "".join(r.to_latex() for r in results) + r"\end{document}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout[-900:]
