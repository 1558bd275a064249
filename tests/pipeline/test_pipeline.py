"""The pipeline around the notebooks: what runs again, side by side, and what stops it."""

import threading
import time
from unittest.mock import MagicMock

import nbformat
import pytest
from conftest import answers

import jndkit as jk
from jndkit import pipeline
from jndkit.pipeline import _plan, _progress, _schedule
from jndkit.reporting.locks import IN_BATCH

SOURCE = """from pathlib import Path
from jndkit.reporting import Run
with open({log!r}, "a") as log:
    print({name!r}, file=log)
{more}
run = Run({name!r}, study, out, measures=measures, folder={name!r})
run.table("answers", run.responses, "As given.")
run.finish()"""


@pytest.fixture
def stand_ins(tmp_path, monkeypatch, own_study):
    """Makes the pipeline run small notebooks, each into a folder of its own. Gives what ran."""
    answers(S_Red_Box=[40, 50]).to_csv(own_study / "responses.csv", index=False)
    monkeypatch.setattr(_plan, "NOTEBOOKS", tmp_path)

    def run(bodies, measures="l1", **options):
        (log := tmp_path / "log").write_text("")
        for name, more in bodies.items():
            new, code = nbformat.v4.new_code_cell, SOURCE.format(log=str(log), name=name, more=more)
            cells = [new("", id="a", metadata={"tags": ["parameters"]}), new(code, id="b")]
            about = {"kernelspec": {"name": "jndkit", "display_name": "j", "language": "python"}}
            notebook = nbformat.v4.new_notebook(cells=cells, metadata=about)
            nbformat.write(notebook, tmp_path / f"{name}.ipynb")
        values = {"study": str(own_study), "out": str(tmp_path / "out"), "measures": measures}
        chains = [[_plan.Step(name, tmp_path / "out" / name, values, 1)] for name in bodies]
        monkeypatch.setattr(pipeline, "plan", lambda *_: chains)
        pipeline.reproduce(own_study, tmp_path / "out", **options)
        return sorted(log.read_text().split())

    return run


def use_in_place_of_kernels(monkeypatch, execute):
    """Returns the list of kernels started: a notebook's name, and whether it was ahead of time."""
    started = []

    def start(_, step, ahead=False):
        started.append((step.notebook, ahead))
        return MagicMock(execute=execute, progress_file=step.folder / "none")

    monkeypatch.setattr(pipeline.Kernels, "start", start)
    return started


def test_only_what_has_changed_runs_again(stand_ins, own_study, tmp_path, monkeypatch):
    def runs(body="", **options):
        return bool(stand_ins({"01_a": body}, **options))

    def without_a_kernel(step):  # test_notebooks.py has a second run with real ones
        exec(nbformat.read(step.source, 4).cells[1].source, dict(step.parameters))
        step.executed.parent.mkdir(exist_ok=True)
        step.executed.touch()

    monkeypatch.setenv(IN_BATCH, "1")
    use_in_place_of_kernels(monkeypatch, without_a_kernel)
    assert runs() and not runs()
    table = tmp_path / "out" / "01_a" / "tables" / "answers.csv"
    table.write_text("edited")
    assert runs() and "S_Red_Box" in table.read_text()
    answers(S_Red_Box=[40, 51]).to_csv(own_study / "responses.csv", index=False)
    assert runs() and "51" in table.read_text()
    assert runs("# an edit") and runs("# an edit", measures="l2")
    assert not runs("# an edit", measures="l2")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("def f(a, b): return abs(a - b).max()")
    assert runs(measures="mine.py:f") and runs(measures="mine.py:f")  # no hash sees what it calls


@pytest.mark.slow
def test_jobs_run_side_by_side_with_their_share_of_threads(stand_ins, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "usable_cpus", lambda: 6)
    meet = f"""import os, time
assert os.environ["OMP_NUM_THREADS"] == "3"
for _ in range(600):
    if len(Path({str(tmp_path / "log")!r}).read_text().split()) == 2:
        break
    time.sleep(0.1)
else:
    raise TimeoutError"""
    assert stand_ins({"01_a": meet, "02_b": meet}, jobs=2) == ["01_a", "02_b"]
    index = (tmp_path / "out" / "index.html").read_text()
    assert "01_a/report.html" in index and "02_b/report.html" in index


def test_a_free_job_goes_to_the_folder_with_most_left_to_do(tmp_path, monkeypatch):
    def chain(name, *weights):
        return [_plan.Step(f"{name}{n}", tmp_path / name, {}, w) for n, w in enumerate(weights)]

    order, others_done = [], threading.Event()

    def execute(step):
        if step.notebook == "long0":  # holds one of the two jobs throughout
            assert others_done.wait(60)
            return
        order.append(step.notebook)
        if len(order) == 5:
            others_done.set()

    chains = [chain("a", 1, 9, 1), chain("b", 6, 2), chain("long", 99)]
    monkeypatch.setattr(pipeline, "plan", lambda *_: chains)
    use_in_place_of_kernels(monkeypatch, execute)
    monkeypatch.setattr(pipeline.Unchanged, "note", lambda *_: None)
    monkeypatch.setattr(_schedule, "records", lambda _: MagicMock())
    pipeline.reproduce("modelfest", tmp_path, jobs=2)
    assert order == ["a0", "a1", "b0", "b1", "a2"]


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_papers_are_six_notebooks_and_only_an_idle_job_starts_a_kernel_early(
    jobs, tmp_path, monkeypatch
):
    ran = []
    started = use_in_place_of_kernels(monkeypatch, ran.append)
    monkeypatch.setattr(pipeline.Unchanged, "note", lambda *_: None)
    monkeypatch.setattr(_schedule, "records", lambda _: MagicMock())
    pipeline.reproduce(out=tmp_path, paper=True, jobs=jobs)
    steps = {step.notebook[:2]: step for step in ran}
    assert sorted(steps) == ["01", "02", "03", "04", "05", "08"] and len(started) == 6
    assert steps["08"].parameters["on_rays"] is False

    started.clear()
    pipeline.reproduce("modelfest", tmp_path, jobs=jobs)
    assert [ahead for _, ahead in sorted(started)] == [False] + [jobs == 2] * 4


@pytest.mark.slow
def test_a_kernel_that_dies_is_named(stand_ins):
    with pytest.raises(jk.InputError, match=r"kernel of 01_a died.*memory"):
        stand_ins({"01_a": "import os; os._exit(137)"})


@pytest.mark.slow
def test_an_error_in_one_job_ends_the_others(stand_ins, tmp_path, caplog):
    bad = "import jndkit; raise jndkit.InputError('No such thing.')"
    with pytest.raises(jk.InputError, match="No such thing"):
        stand_ins({"01_a": "import time; time.sleep(200)", "02_b": bad}, jobs=2)
    assert not (tmp_path / "out" / "01_a" / "report.html").exists()
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
    with pytest.raises(jk.InputError, match="jobs is 0"):
        pipeline.reproduce("modelfest", jobs=0)


def test_progress_shows_the_count_within_a_stage_and_the_time_left(tmp_path, monkeypatch, capsys):
    from jndkit.core.progress import PROGRESS_FILE, counted

    step, clock = _plan.Step("03_distances", tmp_path / "mine", {}, 1), time.monotonic()
    file = tmp_path / "progress.json"
    with _progress.Progress([step]) as progress, progress.running(step, file):
        monkeypatch.setenv(PROGRESS_FILE, str(file))
        for done in counted(range(1, 8), "Scoring", 7, "ray", True):
            if done == 5:  # of the counted part, which is taken as 70% of the stage
                monkeypatch.setattr(time, "monotonic", lambda: clock + 600)
                progress.show()
        monkeypatch.setattr(time, "monotonic", lambda: clock + 700)
        progress.show()
    lines = capsys.readouterr().err.splitlines()
    assert "About 10 min left | mine: 03_distances (Scoring, ray 5 of 7)" in lines
    assert "About 5 min left | mine: 03_distances" in lines  # a finished count is gone
