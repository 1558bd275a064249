"""An edit to one cell reaches the later stages, and unedited cells equal the package."""

import shutil

import numpy as np
import pandas as pd
import pytest
from cells import code_cells, execute, run_cells, said
from conftest import PHOTOS, TINY_NETWORK, answers, edit
from PIL import Image

import jndkit as jk
from jndkit import pipeline
from jndkit.experiment.freezing import freeze
from jndkit.measures import PAPER_MEASURES, unedited
from jndkit.reporting import direction_table, kappa_table
from jndkit.study import clean

pytestmark = pytest.mark.filterwarnings("ignore::jndkit.JndkitWarning")
NEW_ROW = '# ("M_Blue_Box"', '("M_Blue_Box"'
GUARDS = {"p000": 20, "p001": 21, "p002": 22, "p003": 30}
ANSWERS = answers(S_Red_Box=[40, 50, 90, 7], X_RGB_Box=[4, 6, 5, 7])


@pytest.fixture
def folder(own_study, monkeypatch):
    """The results of `own_study`. Of its four participants, the last fails the guard rule."""
    monkeypatch.chdir(own_study.parent)
    guards = [(who, "guard", "guard", scale, False) for who, scale in GUARDS.items()] * 4
    given = pd.concat([ANSWERS, pd.DataFrame(guards, columns=ANSWERS.columns)])
    given.to_csv(own_study / "responses.csv", index=False)
    return own_study.parent / "results" / "my study"


def run(number, edit=None, **parameters):
    usual = {"study": "my study", "measures": "l1,linf", "network": TINY_NETWORK}
    return run_cells(number, edit, **usual | parameters)


def table(folder, name):
    return pd.read_csv(folder / "tables" / f"{name}.csv", keep_default_na=False)


def test_a_narrower_guard_window_lets_fewer_people_reach_table_2(folder):
    assert "kept: 3 of 4" in said(run(2))
    run(3), run(4)
    assert table(folder, "table2").linf[0] == 50 / 5
    assert "kept: 2 of 4" in said(run(2, ("rule.accept if rule else None", "(20, 21)")))
    run(3), run(4)
    assert table(folder, "table2").linf[0] == 45 / 5
    assert table(folder, "exclusions").reason[0] == "guard answer 22, 22, 22, 22 outside 20-21"


def test_the_mean_changes_table_2_and_the_report(folder):
    run(4, ('average = "median"', 'average = "mean"'))
    assert table(folder, "table2").linf[0] == 60 / 5
    report = (folder / "report.html").read_text()
    assert "smallest kappa in Table 2 is 12 (linf on wall)" in report
    assert "Kappa by the mean of" in report and "Table 2 was changed" in report


@pytest.mark.slow
def test_an_added_distance_has_a_column_in_tables_2_and_3_and_a_panel_in_figure_6(folder):
    assert "no cache: mean_error." in said(run(3, ("dnn_linf]", "dnn_linf, mean_error]")))
    run(4)
    for name in ("table2", "table3"):
        row = table(folder, name).iloc[0]
        assert row.mean_error == pytest.approx(row.l1)
    names = run(5)
    [panel] = names["box_plots"](names["others"], ["wall"]).axes
    assert panel.get_ylabel() == "mean_error" and (folder / "figures" / "fig6.png").exists()


@pytest.mark.slow
def test_an_added_direction_is_drawn_and_reaches_the_tables_once_it_has_answers(folder):
    names = run(1, NEW_ROW)
    row = table(folder, "table1").set_index("direction").loc["M_Blue_Box"]
    assert (row.values_changed, row.channels) == (288, "B")
    assert "M_Blue_Box" in [axes.get_title() for axes in names["pages"][0]().axes]
    for stage in (2, 3, 4):
        assert "wall M_Blue_Box" in said(run(stage))
    assert table(folder, "table2").linf[0] == 10

    more = pd.concat([ANSWERS[ANSWERS.participant < "p003"], answers(M_Blue_Box=[1, 2, 3])])
    more.to_csv("more.csv", index=False)
    pipeline.check_parameters("my study", {"responses": "more.csv"})  # a batch run accepts it too
    for stage in (2, 3, 4):
        assert "afresh" not in said(run(stage, responses="more.csv"))
    assert table(folder, "table2").linf[0] == 50 / 2 and table(folder, "table3").linf[0] == 45 / 1.5

    run(1)  # the row is taken out again
    assert not (folder / "tables" / "table2.csv").exists()
    with pytest.raises(jk.InputError, match="no such direction"):
        run(2, responses="more.csv")


def test_a_distance_that_is_taken_off_the_list_is_not_scored(folder):
    assert run(3, ("[l1, l2,", "[l2,"), stop_at="score(")["chosen"] == {"linf": "linf"}


def test_edited_rays_from_other_settings_are_left_out_aloud(folder):
    run(1, NEW_ROW, stop_at="def counts_of")
    edit(folder.parents[1] / "my study", title="Another study")
    names = run(2)
    assert "Run it again to use yours" in said(names)
    assert "M_Blue_Box" not in names["run"].setup.study.directions


def test_a_changed_direction_is_used_with_a_warning(folder):
    assert "differ from the study's own: wall S_Red_Box" in said(run(1, ("(1, 1)", "(2, 5)")))
    run(4)
    assert table(folder, "table2").l1[0] == pytest.approx(5 * 75 * 100 * 3 / (50 * 10))


def test_the_simulated_cohort_keeps_its_answers_when_a_direction_is_added(tmp_path):
    copy = shutil.copytree(PHOTOS, tmp_path / "mine")
    with (copy / "study.toml").open("a") as file:
        file.write('[[own_directions]]\nname = "Stripe"\nimage = "panda"\narray = "stripe.npy"')
    np.save(copy / "stripe.npy", np.eye(299))
    key = ["participant", "image", "direction", "scale"]
    mine, bundled = (
        jk.load_study(study).responses[key].sort_values(key, ignore_index=True)
        for study in (copy, "sen2020")
    )
    assert mine.equals(bundled)


@pytest.mark.slow
def test_violins_or_a_larger_font_change_figure_5(folder):
    def fig5(edit=None):
        run(5, edit, stop_at="others = ")
        return np.array(Image.open(folder / "figures" / "fig5.png"))

    boxes = fig5()
    assert np.array_equal(boxes, fig5())
    larger = "font_size=8)\ndef box_plots", "font_size=11)\ndef box_plots"
    for change in [("sns.boxplot", "sns.violinplot"), larger]:
        assert (fig5(change) != boxes).any(axis=2).mean() > 0.01


@pytest.mark.parametrize("name", PAPER_MEASURES)
def test_each_shipped_distance_is_recognised_and_equals_its_fast_path(name, folder, rng):
    names = run(3, stop_at="setup.choose", measures=name)
    function, study = names[name], names["setup"].study
    assert unedited.built_in_name(function) == name, unedited.definition_hash(function)
    for direction in ("M_Red_Eye", "halves"):
        ray = study.ray("wall", direction)
        plain = [float(function(1.0 * ray.origin, 1.0 * ray.at(a))) for a in (9, 128)]
        fast = jk.ladder(ray, name, [9, 128], network=TINY_NETWORK)[name]
        np.testing.assert_allclose(plain, fast, rtol=1e-4 if "dnn" in name else 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "change", "factor"),
    [
        # No sample of ordinary values would show this edit: it bites only at one distance.
        ("linf", ("np.abs(x - x0).max()", "(d := np.abs(x - x0).max()) + (d == 50)"), 1.02),
        ("l1", ("ravel(), 1)", "ravel(), 1) / 2"), 0.5),
        ("dnn_l2", ("(batch).double()", "(batch).double() * 3"), 3),
    ],
)
def test_an_edited_distance_is_never_replaced_by_the_fast_path(folder, name, change, factor):
    def scored(edit=None):
        names = run(3, edit, stop_at="plots.ladders", measures=name)
        assert ("own code" in said(names)) == bool(edit)
        return table(folder, "distances").set_index(["participant", "direction"])

    before, after = scored(), scored(change)
    ratio = after[name] / before[name]
    assert ratio["p001", "S_Red_Box"] == pytest.approx(factor, rel=1e-3)
    assert list(after.columns) == list(before.columns)  # the network is still named


def test_what_a_distance_calls_is_part_of_its_definition():
    cell = next(cell.source for cell in code_cells(3) if "def ssim" in cell.source)
    imported = "from skimage.metrics import structural_similarity"
    variants = {
        f"{imported}\n{cell}  # a comment": "ssim",
        f"from skimage.metrics import mean_squared_error as structural_similarity\n{cell}": None,
        f"def structural_similarity(*pair, **options): return 0\n{cell}": None,
        f"import functools\n{imported}\n{cell}\nssim = functools.wraps(ssim)(lambda a, b: 0)": None,
    }
    for source, expected in variants.items():
        names = {"__name__": "__main__"}
        execute(source, names)
        assert unedited.built_in_name(names["ssim"]) == expected


AWKWARD = {
    "a ray on which all gave up": answers(
        S_Red_Box=[None] * 3, X_RGB_Box=[4, 6, 5], blur=[1, 2, 2]
    ),
    "everybody gave up": answers(S_Red_Box=[None, None], X_RGB_Box=[None, None]),
    "most gave up, and a false alarm": answers(
        S_Red_Box=[9, None, None, None, None], halves=[0, 3, 4, 9, 2.5], attack=[5, 6, 140, 7, 8]
    ),
    "one participant": answers(S_Red_Box=[40], X_RGB_Box=[4]),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_unedited_cells_equal_the_package_on_awkward_answers(folder, case):
    AWKWARD[case].to_csv("a.csv", index=False)
    for stage in (2, 4):
        run(stage, responses="a.csv", measures="l1,emd")
    result = jk.evaluate("my study", "a.csv", "l1,emd")
    expected = {
        "censoring": result.censoring,
        "table2": kappa_table(result.kappa, "uncensored_median"),
        "table3": kappa_table(result.kappa, "first_quartile"),
    }
    for name, by_package in expected.items():
        pd.testing.assert_frame_equal(table(folder, name), by_package, check_dtype=False)


@pytest.mark.slow
def test_unedited_cells_equal_the_package_on_a_frozen_forced_choice(folder, own_study, rng):
    edit(own_study, task="forced-choice")
    rows = []
    for person, lapses in {"keen": 0, "asleep": 1}.items():
        trials = jk.load_study(own_study).trials().query("direction in ['guard', 'blur', 'halves']")
        scale = trials.scale.fillna(pd.Series(rng.choice([1, 2, 4, 8], len(trials)), trials.index))
        seen = rng.random(len(trials)) < 1 - 0.5 * 2 ** -((scale / 3) ** 3)
        correct = seen & ~((trials.direction == "guard") & bool(lapses))
        rows.append(trials.assign(participant=person, scale=scale, correct=correct))
    pd.concat(rows).to_csv(own_study / "responses.csv", index=False)
    freeze(own_study)

    [chain] = pipeline.plan("my study", folder.parent, {})
    for step in chain[:-1]:
        assert "afresh" not in said(run(step.notebook.partition("_")[0]))
    study = jk.load_study("my study")
    assert table(folder, "table1").astype(str).equals(direction_table(study))
    assert table(folder, "exclusions").equals(clean(study).exclusions)
    assert table(folder, "exclusions").participant.tolist() == ["asleep"]
    expected = jk.evaluate(study, measures="l1,linf").kappa
    assert expected.ci_high.notna().all()  # one person's interval rests on the standard errors
    pd.testing.assert_frame_equal(table(folder, "kappa"), expected, rtol=1e-9)
    assert (folder / "figures" / "psychometric.png").exists()


@pytest.mark.slow
def test_any_cell_can_be_run_twice(folder):
    def written(times):
        for stage in range(1, 6):
            run(stage, times=times)
        files = [*folder.glob("tables/*"), *folder.glob("figures/*.png"), folder / "report.html"]
        return {file.name: file.read_bytes() for file in files}

    once = written(1)
    assert len(once) > 30 and written(2) == once
