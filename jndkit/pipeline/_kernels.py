"""A kernel for each notebook: this interpreter, whatever kernels the user has registered."""

import logging
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any, cast

import papermill
from jupyter_client import AsyncKernelClient, KernelManager
from jupyter_client.kernelspec import KernelSpec
from nbclient.exceptions import DeadKernelError

from ..core import InputError
from ..core.processors import RAYS_AT_ONCE
from ..core.progress import PROGRESS_FILE
from ..reporting.locks import IN_BATCH
from ._plan import Step

_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# Importing torch makes very many objects that never become garbage. Left alone, Python searches
# them again and again during the imports, and once more at the exit. `make bench ARGS=garbage`
# shows what that costs each kernel.
COLLECT_LESS = (
    "import atexit, gc; gc.set_threshold(50_000); atexit.register(gc.freeze); del atexit, gc"
)
# What a kernel imports while it waits for its notebook's turn.
_IMPORTS = ("jndkit.reporting", "jndkit.plots")
_MORE_IMPORTS = {
    "03_distances": ("ot", "skimage.metrics"),
    "04_censored_analysis": ("lifelines",),
    "05_figures": ("seaborn", "lifelines", "timm"),
}
_START_SECONDS = 600  # a first import of torch from a slow disk takes minutes
_SHUTDOWN_SECONDS = 1.0  # ipykernel 7 often hangs as it exits, and is then killed
_LONGEST_SOCKET_FOLDER = 80  # characters; a socket's whole path may have about 100
_USERS_ERRORS = ("InputError", "WeightsUnavailable")  # these need no traceback

# A kernel that `stop` ends is no news, and any other death is raised as an error too.
logging.getLogger("papermill").addFilter(lambda record: "Kernel died" not in record.getMessage())


class Kernel(KernelManager):
    """A process that runs one notebook. `first_code` is Python that it runs as it starts."""

    def __init__(self, variables: dict[str, str], first_code: str) -> None:
        self._private = tempfile.TemporaryDirectory(prefix="jndkit-")
        self.progress_file = Path(self._private.name) / "progress.json"
        self._variables = variables | {PROGRESS_FILE: str(self.progress_file)}
        self._first_code = first_code
        self._clients: list[AsyncKernelClient] = []
        self._ending = threading.Lock()
        super().__init__(client_factory=AsyncKernelClient, shutdown_wait_time=_SHUTDOWN_SECONDS)
        # A socket in a private folder keeps the kernel off the network, if it can be had.
        if sys.platform != "win32" and len(self._private.name) < _LONGEST_SOCKET_FOLDER:
            self.transport = "ipc"
            self.ip = f"{self._private.name}/kernel"
        self.start_kernel()

    @property
    def kernel_spec(self) -> KernelSpec:
        command = [
            sys.executable,
            "-m",
            "ipykernel_launcher",
            "-f",
            "{connection_file}",
            "--HistoryManager.enabled=False",
            # On a busy machine the kernel logs the interrupt of its own shutdown as an error.
            "--log-level=CRITICAL",
            f"--IPKernelApp.code_to_run={self._first_code}",
        ]
        return KernelSpec(argv=command, language="python", env=self._variables)

    def client(self, **options: Any) -> AsyncKernelClient:  # type: ignore[override]
        """papermill leaves its connection to a kernel open, unless it started the kernel itself."""
        client = cast(AsyncKernelClient, super().client(**options))
        self._clients.append(client)
        return client

    def execute(self, step: Step) -> None:
        """Run the step's notebook, and end the kernel."""
        step.executed.parent.mkdir(parents=True, exist_ok=True)
        try:
            papermill.execute_notebook(
                _for_papermill(step.source),
                _for_papermill(step.executed),
                parameters=step.parameters,
                progress_bar=False,
                request_save_on_cell_execute=False,
                start_timeout=_START_SECONDS,
                km=self,
            )
        except papermill.PapermillExecutionError as error:
            if error.ename in _USERS_ERRORS:
                raise InputError(error.evalue) from None
            raise RuntimeError(
                f"{step.notebook} failed ({error.ename}: {error.evalue}). See {step.executed}"
            ) from None
        except DeadKernelError:
            raise InputError(
                f"The kernel of {step.notebook} died. The usual cause is too little memory: try "
                "--jobs 1, or --quick."
            ) from None
        finally:
            self.end()
            for client in self._clients:
                client.stop_channels()

    def end(self) -> None:
        with self._ending:
            if self.has_kernel:
                self.shutdown_kernel()
            self._private.cleanup()

    def kill(self) -> None:
        """From any thread. A notebook that is running then fails."""
        process = getattr(self.provisioner, "process", None)
        if process:
            process.kill()


def _for_papermill(path: Path) -> str:
    """papermill formats its paths, so a brace in a folder's name must be doubled."""
    return str(path).replace("{", "{{").replace("}", "}}")


class Kernels:
    """`jobs` kernels share the `cpus`.

    Each gets its share of torch's threads, since torch crawls when it has to wait for a processor.
    """

    def __init__(self, jobs: int, cpus: int) -> None:
        self._variables = {
            IN_BATCH: "1",
            "PYDEVD_DISABLE_FILE_VALIDATION": "1",  # or ipykernel 6 prints a warning
        }
        if jobs > 1:
            for name in _THREADS:
                self._variables[name] = str(max(cpus // jobs, 1))
            self._variables[RAYS_AT_ONCE] = str(min(jobs, cpus))
        self._started: list[Kernel] = []
        self._starting = threading.Lock()
        self._stopped = False

    def start(self, step: Step, ahead: bool = False) -> Kernel:
        """A kernel that is started `ahead` of its turn spends the wait on slow imports."""
        statements = [COLLECT_LESS]
        if ahead:
            for module in (*_IMPORTS, *_MORE_IMPORTS.get(step.notebook, ())):
                statements.append(f"__import__({module!r})")  # which leaves no name behind
            statements.append("pass")  # or the kernel would show the last module as a result
        with self._starting:
            if self._stopped:
                raise InterruptedError
            kernel = Kernel(self._variables, "; ".join(statements))
            self._started.append(kernel)
            return kernel

    def stop(self) -> None:
        """End the kernels that are running, and start no more."""
        with self._starting:
            self._stopped = True
        for kernel in self._started:
            kernel.kill()
