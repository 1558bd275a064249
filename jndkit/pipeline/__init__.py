"""Running the notebooks with papermill, in jndkit's own environment."""

from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from ..core import InputError, PathLike, warn
from ..core.processors import usable_cpus
from ..reporting.conditions import check_parameters
from ..reporting.folder import records
from ._kernels import Kernels
from ._plan import Step, parameter_names, plan
from ._progress import Progress
from ._unchanged import Unchanged

__all__ = ["parameter_names", "reproduce"]


def reproduce(
    study: PathLike | None = None,
    out: PathLike = "results",
    *,
    jobs: int | None = None,
    paper: bool = False,
    **parameters: Any,
) -> list[Path]:
    """Run a study's five stages, or with no study everything, and return the reports' paths.

    A study of fixed pairs has no thresholds, and gets notebook 12 in their place.
    `parameters` go to each notebook that has them; one that none has is an error. With no study,
    `responses` are taken as answers to sen2020.

    With `paper`, only the tables and figures of the two papers are made: the five stages of
    sen2020, and Kamberov's examples and figures.

    `jobs` results folders are made side by side: by default one for each processor. A notebook
    whose inputs, settings, code and results are all as they were is not run again.
    """
    if jobs is not None and not (isinstance(jobs, int) and jobs > 0):
        raise InputError(f"jobs is {jobs!r}. Expected a whole number that is 1 or more.")
    root = Path(out).expanduser().resolve()
    chains = plan(study, root, parameters, paper)
    steps = [step for chain in chains for step in chain]
    # Whatever can be checked in a moment is checked before the slow work.
    unchanged = Unchanged(check_parameters(str(study or "sen2020"), parameters))
    jobs = min(jobs or usable_cpus(), len(chains))
    kernels = Kernels(jobs, usable_cpus())
    warned: set[str] = set()

    with Progress(steps) as progress, ThreadPoolExecutor(jobs) as pool:

        def run(step: Step) -> None:
            if unchanged.holds(step) or (step.part_of and unchanged.holds(step.part_of)):
                progress.skip(step)
                return
            with progress.running(step) as file:
                kernels.execute(step, file)
            unchanged.note(step)

        ready, running = list(chains), dict[Future[None], list[Step]]()
        done: list[Step] = []
        try:
            while ready or running:
                if jobs > 1:  # the folder with most left to do, so that all end together
                    ready.sort(key=lambda chain: -sum(step.weight for step in chain))
                free = [chain for chain in ready if chain[0].waits_for in (None, *done)]
                for chain in free[: jobs - len(running)]:
                    ready.remove(chain)
                    running[pool.submit(run, chain[0])] = chain
                for future in wait(running, 1, FIRST_COMPLETED).done:
                    future.result()
                    step, *rest = running.pop(future)
                    done.append(step)
                    if rest:
                        ready.insert(0, rest)
                    # Here and not in the threads, since the filters of warnings are not theirs.
                    for message in records(step.folder)[step.notebook].texts("kind", "warning"):
                        if message not in warned:
                            warned.add(message)
                            with progress.aside():
                                warn(message)
                progress.show()
        finally:
            while wait(running, 0.2).not_done:  # after an error or an interrupt
                kernels.stop()
    return [chain[0].folder / "report.html" for chain in chains]
