"""Giving notebooks to free jobs. A chain is the steps of one results folder, in their order."""

from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from ..core import warn
from ..reporting.folder import records
from ._kernels import Kernel, Kernels
from ._plan import Step
from ._progress import Progress
from ._unchanged import Unchanged

_STEPS_AHEAD = 2  # one is too few, since cleaning ends before the next kernel has imported torch


class Schedule:
    def __init__(
        self,
        chains: list[list[Step]],
        jobs: int,
        kernels: Kernels,
        unchanged: Unchanged,
        progress: Progress,
    ) -> None:
        self._jobs = jobs
        self._kernels = kernels
        self._unchanged = unchanged
        self._progress = progress
        self._ready = list(chains)
        self._running: dict[Future[None], list[Step]] = {}
        self._done: list[Step] = []
        self._warm: dict[Step, Kernel] = {}
        self._warned: set[str] = set()

    def run(self) -> None:
        with ThreadPoolExecutor(self._jobs) as pool:
            try:
                while self._ready or self._running:
                    self._fill_jobs(pool)
                    self._warm_up()
                    for future in wait(self._running, 1, FIRST_COMPLETED).done:
                        self._finish(future)
                    self._progress.show()
            finally:  # after an error or an interrupt, some are still running
                self._kernels.stop()
                for kernel in self._warm.values():
                    kernel.end()

    def _fill_jobs(self, pool: ThreadPoolExecutor) -> None:
        if self._jobs > 1:  # the folder with most left to do goes first, so that all end together
            self._ready.sort(key=lambda chain: -sum(step.weight for step in chain))
        free = [chain for chain in self._ready if chain[0].waits_for in (None, *self._done)]
        for chain in free[: self._jobs - len(self._running)]:
            self._ready.remove(chain)
            kernel = self._warm.pop(chain[0], None)
            self._running[pool.submit(self._make, chain[0], kernel)] = chain

    def _warm_up(self) -> None:
        """While a job has nothing to do, start the kernels of the notebooks that come next."""
        if len(self._running) == self._jobs:
            return
        for chain in self._running.values():
            for step in chain[1 : 1 + _STEPS_AHEAD]:
                if step not in self._warm and not self._is_made(step):
                    self._warm[step] = self._kernels.start(step, ahead=True)

    def _is_made(self, step: Step) -> bool:
        return any(self._unchanged.holds(one) for one in (step, step.part_of) if one)

    def _make(self, step: Step, kernel: Kernel | None) -> None:
        if self._is_made(step):
            if kernel:
                kernel.end()
            self._progress.skip(step)
            return
        kernel = kernel or self._kernels.start(step)
        with self._progress.running(step, kernel.progress_file):
            kernel.execute(step)
        self._unchanged.note(step)

    def _finish(self, future: Future[None]) -> None:
        future.result()
        step, *rest = self._running.pop(future)
        self._done.append(step)
        if rest:
            self._ready.insert(0, rest)
        # Here and not in the threads, since the filters of warnings are not theirs.
        for message in records(step.folder)[step.notebook].texts("kind", "warning"):
            if message not in self._warned:
                self._warned.add(message)
                with self._progress.aside():
                    warn(message)
