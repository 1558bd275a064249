"""The notebooks' cells, run in this process: edits, reruns, and studies they were not made for."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from cells import run_cells, said
from conftest import ROOT, TINY_NETWORK, answers

import jndkit as jk
from jndkit import pipeline
from jndkit.core import freshness
from jndkit.reporting import Run, locks

pytestmark = pytest.mark.filterwarnings("ignore::jndkit.JndkitWarning")
THREE = answers(S_Red_Box=[40, 50, 66], X_RGB_Box=[4, 6, 5])


@pytest.fixture
def folder(own_study, monkeypatch):
    """The results of `own_study`, which three people have answered."""
    monkeypatch.chdir(own_study.parent)
    THREE.to_csv(own_study / "responses.csv", index=False)
    return own_study.parent / "results" / "my study"


def run(number, edit=None, **parameters):
    """Run a notebook with one piece of text replaced, and return all that it said."""
    usual = {"study": "my study", "measures": "l1,linf", "network": TINY_NETWORK}
    return said(run_cells(number, edit, **usual | parameters))


def table(folder, name):
    return pd.read_csv(folder / "tables" / f"{name}.csv")


def linf_kappa(folder):
    return table(folder, "kappa").query("measure == 'linf'").kappa.iloc[0]


def provenance(folder):
    return json.loads((folder / "provenance.json").read_text())


@pytest.mark.slow
def test_a_participant_dropped_by_hand_stays_dropped(folder):
    assert "answers of 02_cleaning is missing, so it is made afresh" in run(3)
    assert "afresh" not in run(4) and linf_kappa(folder) == 10
    run(2, ("dropped_by_hand = {}", 'dropped_by_hand = {"p000": "asleep"}'))
    assert table(folder, "exclusions").to_numpy().tolist() == [["p000", "asleep"]]
    assert provenance(folder)["stages"] == ["02_cleaning"]  # 03 and 04 rested on other answers
    assert not (folder / "tables" / "kappa.csv").exists()
    assert "distances of 03_distances is missing" in run(4)
    assert linf_kappa(folder) == pytest.approx(58 / 5.5)
    run(3)
    assert "afresh" not in run(4) and linf_kappa(folder) == pytest.approx(58 / 5.5)


def test_a_table_edited_in_a_spreadsheet_is_used_and_never_deleted(folder):
    run(2)
    edited = table(folder, "answers").query("participant != 'p002'")
    edited.to_csv(folder / "tables" / "answers.csv", sep=";", index=False)
    assert "answers was edited" in run(4) and linf_kappa(folder) == 9
    run(2)
    [kept] = (folder / "replaced").iterdir()
    assert len(pd.read_csv(kept, sep=";")) == 4 and len(table(folder, "answers")) == 6


@pytest.mark.slow
def test_a_measure_added_in_03_reaches_the_figures_as_evaluate_gives_it(folder):
    added = 'setup.choose(functions) | {"=scale": mean_error, "007": "l2"}'
    run(3, ("setup.choose(functions)", added))
    run(4)
    assert "afresh" not in run(5)
    own = {"l1": "l1", "linf": "linf", "'=scale": lambda a, b: abs(a - b).mean(), "007": "l2"}
    expected = jk.evaluate("my study", measures=own)
    pd.testing.assert_frame_equal(table(folder, "kappa"), expected.kappa)
    pd.testing.assert_frame_equal(table(folder, "agreement"), expected.agreement, check_dtype=False)


@pytest.mark.slow
def test_a_report_holds_one_run_and_names_what_it_lacks(folder):
    for stage in (2, 3, 4):
        run(stage)
    run(2)  # the same again, so the later stages stand
    assert len(provenance(folder)["stages"]) == 3
    assert "01_stimuli, 05_figures." in (folder / "report.html").read_text()

    assert "other settings" in run(4, measures="l2")
    assert provenance(folder)["measures"] == ["l2"] and provenance(folder)["quick"] is False
    assert provenance(folder)["stages"] == ["02_cleaning", "04_censored_analysis"]
    assert not (folder / "tables" / "distances.csv").exists()

    run(4, measures="l3", stop_at="analysis.kappa(")  # interrupted
    report, index = (f.read_text() for f in (folder / "report.html", folder.parent / "index.html"))
    assert (
        provenance(folder)["measures"] == ["l3"] and not (folder / "tables" / "kappa.csv").exists()
    )
    for page in (report, index):
        assert "03_distances, 04_censored_analysis" in page and "smallest kappa" not in page
    assert 'href="my%20study/report.html"' in index and "Participants kept: 3 of 3" in index


@pytest.mark.slow
def test_an_edited_function_or_other_weights_are_other_settings(folder):
    code = "import torch\ndef f(a, b): return {0} * abs(a - b).max()\n"
    code += "def net():\n    torch.manual_seed({0})\n    n = torch.nn\n"
    code += "    return n.Sequential(n.AdaptiveAvgPool2d(1), n.Flatten(), n.Linear(3, 4))\n"
    for options in ({"measures": "mine.py:f"}, {"measures": "dnn_l2", "network": "mine.py:net"}):
        (folder.parents[1] / "mine.py").write_text(code.format(1))
        run(3, **options)
        assert "afresh" not in run(4, **options)
        (folder.parents[1] / "mine.py").write_text(code.format(22))
        assert "distances of 03_distances was made with other settings" in run(4, **options)


def test_a_page_of_the_users_own_is_never_overwritten(folder):
    (folder.parents[1] / "index.html").write_text("mine")
    Run("02_cleaning", "my study", ".").finish()
    assert (folder.parents[1] / "index.html").read_text() == "mine"
    assert "index.html" not in (folder.parents[1] / "my study" / "report.html").read_text()


@pytest.mark.slow
def test_one_participant_gets_no_verdict(folder):
    THREE.query("participant == 'p000'").to_csv("my study/responses.csv", index=False)
    assert "kept: 1 of 1" in run(2)
    assert "no kappa in Table 2 has a noise floor, so noise may explain any" in run(4)
    assert "0 have a noise floor" in run(5)
    assert "There is no plan" in run(9)


def test_a_perfect_measure_is_not_called_imperfect(folder):
    answers(S_Red_Box=[20, 26, 31, 24], X_RGB_Box=[27, 21, 23, 30]).to_csv("a.csv", index=False)
    assert "noise alone could explain every kappa" in run(4, measures="linf", responses="a.csv")
    assert "1 of the 2 kappas" in run(4, responses="a.csv")


def test_a_study_without_answers(folder):
    (folder.parents[1] / "my study" / "responses.csv").unlink()
    assert "would show 10 trials" in run(1)
    assert "has no answers yet" in run(9)
    with pytest.raises(jk.InputError, match="has no answers yet") as caught:
        run(2)
    assert len(caught.value._render_traceback_()) == 1


@pytest.mark.slow
def test_a_plan_from_a_real_pilot_is_not_marked_simulated(folder):
    assert "By a forecast from a pilot of 3" in run(9)
    assert "responses" not in table(folder.with_name("experiment"), "plan")


def test_long_paths_stay_out_of_the_pages(folder):
    THREE.assign(path=json.dumps(np.ones((3000, 2)).tolist())).to_csv("a.csv", index=False)
    run(2, responses="a.csv")
    assert (folder / "report.html").stat().st_size < 30_000
    assert len(table(folder, "answers").path[0]) > 30_000


def test_a_correction_to_any_column_of_the_answers_retires_the_tables(folder):
    THREE.assign(pixels_per_degree=20).to_csv("a.csv", index=False)
    assert "People had from 20 to 20 pixels" in run(2, responses="a.csv")
    THREE.assign(pixels_per_degree=60).to_csv("a.csv", index=False)
    later = Run("03_distances", "my study", responses="a.csv")
    assert set(later.earlier.cohort().answers.pixels_per_degree) == {60}
    assert "answers of 02_cleaning was made with other" in said({"run": later})


@pytest.mark.parametrize(
    "file", ["analysis/condition.py", "study/cleaning.py", "responses/cells.py"]
)
def test_an_edit_to_the_package_retires_the_tables_but_not_the_cache(folder, monkeypatch, file):
    def restart():
        freshness.software.cache_clear()
        freshness.computing_code.cache_clear()

    def is_made_afresh():
        later = Run("03_distances", "my study")
        later.earlier.cohort()
        return "afresh" in said({"run": later})

    restart()
    assert "no measurement of a screen" in run(2)
    arrays = freshness.computing_code()
    with monkeypatch.context() as patch:
        copy = shutil.copytree(ROOT / "jndkit", "copy", ignore=shutil.ignore_patterns("*.pyc"))
        patch.setattr(freshness, "PACKAGE", folder.parents[1] / copy)
        restart()
        assert not is_made_afresh()
        with (freshness.PACKAGE / file).open("a") as code:
            code.write("# an edit")
        restart()
        assert is_made_afresh()
        assert freshness.computing_code() == arrays
    restart()


def test_a_cell_that_rests_on_a_table_that_has_changed_since_says_so(folder):
    run(2)
    open_still = Run("03_distances", "my study")
    open_still.table("mine", open_still.earlier.cohort().answers, "From the first answers.")
    run(2, ("dropped_by_hand = {}", 'dropped_by_hand = {"p000": "asleep"}'))
    with pytest.raises(jk.InputError, match="Run all its cells again"):
        open_still.table("mine", open_still.earlier.cohort().answers, "From the first answers.")


def test_running_an_edited_cell_again_replaces_what_it_said(folder, monkeypatch):
    def in_cell(cell, execution, *texts):
        request = {"metadata": {"cellId": cell}, "msg_id": execution}  # as JupyterLab sends it
        monkeypatch.setattr("IPython.get_ipython", lambda: SimpleNamespace(parent_header=request))
        for text in texts:
            notebook.say(text)

    notebook = Run("02_cleaning", "my study")
    in_cell("first", "1", "Old.", "Older.")
    in_cell("second", "2", "Last.")
    notebook.finish()
    in_cell("first", "3", "New.", "Newer.")
    assert said({"run": notebook}) == "New. Newer. Last."
    assert "Newer." in (folder / "report.html").read_text()


@pytest.mark.slow
def test_a_folder_in_use_is_refused_and_loses_nothing(folder):
    code = """from jndkit.reporting import Run
run = Run("03_distances", "my study", measures="l2")
run.table("mine", run.setup.read_thresholds(), "Half done.")
print("begun", flush=True)
input()
run.finish()"""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **options) as first:
        assert "begun\n" in first.stdout
        for stage in (3, 4):
            with pytest.raises(jk.InputError, match="in use by 03_distances"):
                run(stage, measures="l1")
        first.communicate("\n")
    assert first.returncode == 0 and (folder / "tables" / "mine.csv").exists()

    with locks.for_batch(folder):
        for second in (lambda: pipeline.reproduce("my study"), lambda: run(2)):
            with pytest.raises(jk.InputError, match="in use by jndkit reproduce"):
                second()
    assert "kept: 3 of 3" in run(2)
