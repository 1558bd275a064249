"""Running the notebooks with papermill, in jndkit's own environment."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..core import InputError, PathLike
from ..core.processors import usable_cpus
from ..reporting import locks
from ._kernels import Kernels
from ._plan import check_parameters, parameter_names, plan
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
    """Run a study's five stages, or with no study everything, as `jndkit reproduce` does.

    A notebook whose inputs, settings, code and results are all as they were is not run again. A
    study of fixed pairs has no thresholds, and gets notebook 12 in the place of the five stages.

    Parameters
    ----------
    study : str or path, optional
        `"sen2020"`, the name of a data set, or a study folder.
    out : str or path
        The folder for the results. Each study or application gets a folder inside it.
    jobs : int, optional
        How many notebooks may run side by side. By default there is one for each processor.
    paper : bool
        Make only the tables and figures of the two papers: the five stages of `sen2020`, and
        Kamberov's examples and figures.
    **parameters
        Notebook parameters, such as `measures="l2,ssim"` or `quick=True`. Each goes to every
        notebook that has it, and one that none has is an error. With no study, `responses` are
        taken as answers to `sen2020`.

    Returns
    -------
    list of Path
        The `report.html` of each results folder.
    """
    if jobs is not None and not (isinstance(jobs, int) and jobs > 0):
        raise InputError(f"jobs is {jobs!r}. Expected a whole number that is 1 or more.")
    if jobs is None:
        jobs = usable_cpus()
    chains = plan(study, Path(out).expanduser().resolve(), parameters, paper)
    # Whatever can be checked in a moment is checked before the slow work.
    unchanged = Unchanged(check_parameters(str(study or "sen2020"), parameters))
    kernels = Kernels(min(jobs, len(chains)), usable_cpus())

    with ExitStack() as stack:
        for chain in chains:
            stack.enter_context(locks.for_batch(chain[0].folder))
        steps = [step for chain in chains for step in chain]
        progress = stack.enter_context(Progress(steps))
        Schedule(chains, jobs, kernels, unchanged, progress).run()
    return [chain[0].folder / "report.html" for chain in chains]
