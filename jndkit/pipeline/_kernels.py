"""A kernel for each notebook: this interpreter, whatever kernels the user has registered."""

import logging
import re
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any

import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpec

from ..core import InputError
from ..core.processors import RAYS_AT_ONCE
from ..core.progress import PROGRESS_FILE
from ._plan import Step

_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# Searching torch's many objects for garbage slows a kernel's imports, its figures and its exit.
_COLLECT_LESS = (
    "import atexit, gc; gc.set_threshold(50_000); atexit.register(gc.freeze); del atexit, gc"
)
# A kernel that `stop` ends is no news, and any other death is raised as an error too.
logging.getLogger("papermill").addFilter(lambda record: "Kernel died" not in record.getMessage())


class Kernels:
    """`jobs` kernels share the `cpus`. Each gets its share of torch's threads, since torch crawls
    when it has to wait for a processor."""

    def __init__(self, jobs: int, cpus: int) -> None:
        self._variables: dict[str, str] = {}
        if jobs > 1:
            self._variables = dict.fromkeys(_THREADS, str(max(cpus // jobs, 1)))
            self._variables[RAYS_AT_ONCE] = str(min(jobs, cpus))
        self._variables["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # or ipykernel 6 prints a warning
        self._managers: weakref.WeakSet[Any] = weakref.WeakSet()
        self._stopped = False

    def execute(self, step: Step, progress_file: Path) -> None:
        if self._stopped:
            raise InterruptedError
        step.executed.parent.mkdir(parents=True, exist_ok=True)
        try:
            papermill.execute_notebook(
                # papermill formats its paths, so a brace in a folder's name must be doubled.
                *(re.sub("([{}])", r"\1\1", str(path)) for path in (step.source, step.executed)),
                parameters=step.parameters,
                progress_bar=False,
                request_save_on_cell_execute=False,
                kernel_manager_class=self._manager({PROGRESS_FILE: str(progress_file)}),
            )
        except papermill.PapermillExecutionError as error:
            if error.ename in ("InputError", "WeightsUnavailable"):
                raise InputError(error.evalue) from None
            raise RuntimeError(
                f"{step.notebook} failed ({error.ename}: {error.evalue}). See {step.executed}"
            ) from None

    def stop(self) -> None:
        """End the kernels that are running, and start no more."""
        self._stopped = True
        for manager in list(self._managers):
            if process := getattr(manager.provisioner, "process", None):
                process.kill()

    def _manager(self, more: dict[str, str]) -> type:
        variables, managers = self._variables | more, self._managers

        class OwnKernel(AsyncKernelManager):
            def __init__(self, **options: Any) -> None:
                # A socket in a private folder keeps the kernel off the network, if it can be had.
                self._private = tempfile.TemporaryDirectory(prefix="jndkit-")
                if sys.platform != "win32" and len(self._private.name) < 80:
                    options |= {"transport": "ipc", "ip": f"{self._private.name}/kernel"}
                super().__init__(**options)
                managers.add(self)

            @property
            def kernel_spec(self) -> KernelSpec:
                command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
                # On a busy machine the kernel logs the interrupt of its own shutdown as an error.
                options = ["--HistoryManager.enabled=False", "--log-level=CRITICAL"]
                options += [f"--IPKernelApp.code_to_run={_COLLECT_LESS}"]
                return KernelSpec(argv=[*command, *options], language="python", env=variables)

        return OwnKernel
