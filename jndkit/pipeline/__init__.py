"""Running the notebooks with papermill, in jndkit's own environment."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..core import InputError, PathLike
from ..core.processors import usable_cpus
from ..reporting import locks
from ..reporting.conditions import check_parameters
from ._kernels import Kernels
from ._plan import parameter_names, plan
from ._progress import Progress
from ._schedule import Schedule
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
    jobs = jobs or usable_cpus()
    chains = plan(study, Path(out).expanduser().resolve(), parameters, paper)
    # Whatever can be checked in a moment is checked before the slow work.
    unchanged = Unchanged(check_parameters(str(study or "sen2020"), parameters))
    kernels = Kernels(min(jobs, len(chains)), usable_cpus())

    with ExitStack() as stack:
        for chain in chains:
            stack.enter_context(locks.for_batch(chain[0].folder))
        progress = stack.enter_context(Progress([step for chain in chains for step in chain]))
        Schedule(chains, jobs, kernels, unchanged, progress).run()
    return [chain[0].folder / "report.html" for chain in chains]
