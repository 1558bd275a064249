"""Giving notebooks to free jobs. A chain is the steps of one results folder, in their order."""

from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from ..core import warn
from ..reporting.record import records
from ._kernels import Kernel, Kernels
from ._plan import Chain, Step
from ._progress import Progress
from ._unchanged import Unchanged

_STEPS_AHEAD = 2  # one is too few, since cleaning ends before the next kernel has imported torch
_SECONDS_BETWEEN_LOOKS = 1  # at the progress of the running notebooks


class Schedule:
    """Runs the chains side by side, at most `jobs` steps at a time."""

    def __init__(
        self,
        chains: list[Chain],
        jobs: int,
        kernels: Kernels,
        unchanged: Unchanged,
        progress: Progress,
    ) -> None:
        self._jobs = jobs
        self._kernels = kernels
        self._unchanged = unchanged
        self._progress = progress
        # A chain loses each step as it is done, so its first step is the one whose turn it is.
        self._ready = list(chains)
        self._running: dict[Future[None], Chain] = {}
        self._done: list[Step] = []
        self._warm: dict[Step, Kernel] = {}  # kernels that were started ahead of their turn
        self._warned: set[str] = set()

    def run(self) -> None:
        with ThreadPoolExecutor(self._jobs) as pool:
            try:
                while self._ready or self._running:
                    self._fill_jobs(pool)
                    self._warm_up()
                    done, _ = wait(
                        self._running, timeout=_SECONDS_BETWEEN_LOOKS, return_when=FIRST_COMPLETED
                    )
                    for future in done:
                        self._finish(future)
                    self._progress.show()
            finally:  # after an error or an interrupt, some are still running
                self._kernels.stop()
                for kernel in self._warm.values():
                    kernel.end()

    def _fill_jobs(self, pool: ThreadPoolExecutor) -> None:
        if self._jobs > 1:  # the folder with most left to do goes first, so that all end together
            self._ready.sort(key=_work_left, reverse=True)
        can_start = [chain for chain in self._ready if self._can_start(chain[0])]
        free_jobs = self._jobs - len(self._running)
        for chain in can_start[:free_jobs]:
            self._ready.remove(chain)
            kernel = self._warm.pop(chain[0], None)
            self._running[pool.submit(self._make, chain[0], kernel)] = chain

    def _can_start(self, step: Step) -> bool:
        return step.waits_for is None or step.waits_for in self._done

    def _warm_up(self) -> None:
        """While a job has nothing to do, start the kernels of the notebooks that come next."""
        if len(self._running) == self._jobs:
            return
        for chain in self._running.values():
            for step in chain[1 : 1 + _STEPS_AHEAD]:
                if step not in self._warm and not self._is_made(step):
                    self._warm[step] = self._kernels.start(step, ahead=True)

    def _is_made(self, step: Step) -> bool:
        if self._unchanged.holds(step):
            return True
        return step.part_of is not None and self._unchanged.holds(step.part_of)

    def _make(self, step: Step, kernel: Kernel | None) -> None:
        if self._is_made(step):
            if kernel:
                kernel.end()
            self._progress.skip(step)
            return
        if kernel is None:
            kernel = self._kernels.start(step)
        with self._progress.running(step, kernel.progress_file):
            kernel.execute(step)
        self._unchanged.note(step)

    def _finish(self, future: Future[None]) -> None:
        future.result()  # raises the notebook's error, if it had one
        step, *rest = self._running.pop(future)
        self._done.append(step)
        if rest:
            self._ready.insert(0, rest)
        self._repeat_warnings(step)

    def _repeat_warnings(self, step: Step) -> None:
        """Each once. This runs in the main thread, where the caller's filters of warnings hold."""
        for message in records(step.folder)[step.notebook].warnings():
            if message not in self._warned:
                self._warned.add(message)
                with self._progress.aside():
                    warn(message)


def _work_left(chain: Chain) -> float:
    return sum(step.weight for step in chain)
