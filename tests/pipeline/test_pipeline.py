"""The pipeline around the notebooks: what runs again, side by side, and what stops it."""

import contextlib
import itertools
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
run.table("answers", run.setup.read_thresholds(), "As given.")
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
    """Returns the list of the stand-ins that are started."""
    started = []

    def start(_, step, ahead=False):
        kernel = MagicMock(progress_file=step.folder / "none")
        kernel.execute.side_effect = execute
        started.append(kernel)
        return kernel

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


@pytest.fixture
def run_in_place_of_kernels(monkeypatch):
    """Plans and schedules the real notebooks, but calls a function in the place of each."""
    monkeypatch.setattr(pipeline.Unchanged, "note", lambda *_: None)
    monkeypatch.setattr(_schedule, "records", lambda _: MagicMock())

    def run(execute, *arguments, **options):
        use_in_place_of_kernels(monkeypatch, execute)
        return pipeline.reproduce(*arguments, **options)

    return run


@pytest.mark.parametrize("jobs", [1, 2, 5])
def test_each_notebook_runs_once_after_those_it_reads_and_within_the_jobs(
    jobs, tmp_path, run_in_place_of_kernels, rng
):
    spans = {}
    seconds = list(rng.uniform(0.001, 0.02, 100))

    def execute(step):
        assert (step.folder.name, step.notebook[:2]) not in spans
        start = time.perf_counter()
        time.sleep(seconds.pop())
        spans[step.folder.name, step.notebook[:2]] = start, time.perf_counter()

    run_in_place_of_kernels(execute, out=tmp_path, jobs=jobs)
    stages = ["01", "02", "03", "04", "05"]
    in_order = [
        [("sen2020", number) for number in [*stages, "06"]],
        [("modelfest", number) for number in stages],
        [("sen2020", "03"), ("doppelgangers", "08")],
    ]
    alone = [("leaderboard", "07"), ("visibility", "10")]
    assert spans.keys() == set(itertools.chain(*in_order, alone))
    for steps in in_order:
        for earlier, later in itertools.pairwise(steps):
            assert spans[earlier][1] <= spans[later][0]
    for moment, _ in spans.values():
        assert sum(start <= moment < end for start, end in spans.values()) <= jobs


def test_the_paper_makes_two_reports_and_answers_reach_only_their_study(
    tmp_path, run_in_place_of_kernels
):
    reports = run_in_place_of_kernels(lambda step: None, out=tmp_path, paper=True)
    assert reports == [tmp_path / name / "report.html" for name in ("sen2020", "doppelgangers")]

    file = str(tmp_path / "real.csv")
    answers(S_Red_Box=[40, 50]).assign(image="cat").to_csv(file, index=False)
    ran = []
    run_in_place_of_kernels(ran.append, out=tmp_path, responses=file)
    given_them = {step.folder.name for step in ran if step.parameters.get("responses") == file}
    assert given_them == {"sen2020", "doppelgangers"}


@pytest.mark.parametrize("fails", [False, True])
def test_no_kernel_is_left_waiting_for_its_notebook(fails, tmp_path, monkeypatch):
    """With a job to spare, the kernels of later stages are started ahead of their turn."""

    def execute(step):
        if fails and step.notebook == "02_cleaning":
            raise jk.InputError("No answers.")

    kernels = use_in_place_of_kernels(monkeypatch, execute)
    monkeypatch.setattr(pipeline.Unchanged, "note", lambda *_: None)
    monkeypatch.setattr(_schedule, "records", lambda _: MagicMock())
    with pytest.raises(jk.InputError) if fails else contextlib.nullcontext():
        pipeline.reproduce("modelfest", tmp_path, jobs=2)
    assert len(kernels) >= 3
    assert all(kernel.execute.called or kernel.end.called for kernel in kernels)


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


def test_progress_shows_the_count_within_a_stage(tmp_path, monkeypatch, capsys):
    from jndkit.core.progress import PROGRESS_FILE, counted

    step = _plan.Step("03_distances", tmp_path / "mine", {}, 1)
    clock = time.monotonic()
    file = tmp_path / "progress.json"
    with _progress.Progress([step]) as progress, progress.running(step, file):
        monkeypatch.setenv(PROGRESS_FILE, str(file))
        for done in counted(range(1, 8), "Scoring", 7, "ray", True):
            if done == 5:
                monkeypatch.setattr(time, "monotonic", lambda: clock + 600)
                progress.show()
        monkeypatch.setattr(time, "monotonic", lambda: clock + 700)
        progress.show()
    lines = capsys.readouterr().err.splitlines()
    assert lines[1:3] == ["mine: 03_distances (Scoring, ray 5 of 7)", "mine: 03_distances"]


def test_progress_passes_over_a_count_that_is_half_written(tmp_path, monkeypatch, capsys):
    step = _plan.Step("03_distances", tmp_path / "mine", {}, 1)
    file = tmp_path / "progress.json"
    file.write_text('["Scor')
    monkeypatch.setattr(_progress, "_SECONDS_BETWEEN_LINES", -1)
    with _progress.Progress([step]) as progress, progress.running(step, file):
        progress.show()
    assert capsys.readouterr().err.splitlines()[1] == "mine: 03_distances"
