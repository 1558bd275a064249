"""Running the notebooks with papermill, in jndkit's own environment."""

import contextlib
import logging
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpec
from tqdm import tqdm

from ._errors import InputError, choices, warn
from ._files import NOTEBOOKS, PathLike
from ._sweeping import RUN_CACHE
from .measures._registry import requested
from .reporting import _parameters
from .responses._cleaning import matched
from .study import load_study

__all__ = ["reproduce"]

_STAGES = ("01_stimuli", "02_cleaning", "03_distances", "04_censored_analysis", "05_figures")
_PAPER_CHECK = "06_paper_check"
_BEYOND = {  # a notebook's study, and the folder that it writes
    "07_leaderboard": ("modelfest", "leaderboard"),
    "08_doppelgangers": ("sen2020", "doppelgangers"),
}


class _OwnKernel(AsyncKernelManager):
    """This interpreter, whatever kernels the user has registered."""

    def __init__(self, **options: Any) -> None:
        # A socket in a private folder keeps the kernel off the network, where the system has them.
        socket = str(Path(os.environ[RUN_CACHE]) / "kernel")
        local = (
            {"transport": "ipc", "ip": socket} if os.name == "posix" and len(socket) < 90 else {}
        )
        super().__init__(**options | local)

    @property
    def kernel_spec(self) -> KernelSpec:
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        # On a busy machine the kernel logs the interrupt of its own shutdown as an error.
        options = ["--HistoryManager.enabled=False", "--log-level=CRITICAL"]
        return KernelSpec(argv=[*command, *options], language="python")


def reproduce(
    study: PathLike | None = None, out: PathLike = "results", **parameters: Any
) -> list[Path]:
    """Run a study's five stages, or with no study everything, and return the reports' paths.

    `parameters` go to each notebook that has them; one that none has is an error. With no study,
    `responses` are taken as answers to sen2020.
    """
    first = "sen2020" if study is None else str(study)
    loaded = load_study(first)
    plan = [(notebook, first, loaded.name) for notebook in _STAGES]
    if loaded._folder == load_study("sen2020")._folder:
        plan.append((_PAPER_CHECK, first, loaded.name))
    if study is None:
        plan += [(notebook, "modelfest", "modelfest") for notebook in _STAGES]
        plan += [(notebook, *where) for notebook, where in _BEYOND.items()]

    # Whatever can be checked in a moment is checked before the slow work.
    accepted = {notebook: parameter_names(notebook) for notebook, _, _ in plan}
    known = set().union(*accepted.values())
    for name in parameters.keys() - known:
        raise InputError(f"No notebook has the parameter {name!r}. {choices(name, sorted(known))}")
    if parameters.get("measures"):
        requested(_parameters.names(parameters["measures"]))
    quick = _parameters.flag("quick", parameters.get("quick"))
    matched(loaded, _parameters.text(parameters.get("responses")))
    if not quick and (parameters.get("network") or loaded.network) == "auto":
        settled = {"network": _settle_network(parameters.get("device", "auto"))}
        # Kamberov's figures prefer a network of their own.
        settled["figure_network"] = parameters.get("figure_network", "auto")
    else:
        settled = {}

    root, warned = Path(out).expanduser().resolve(), set[str]()
    with _run_cache():
        for number, (notebook, subject, folder) in enumerate(plan, start=1):
            values = parameters | settled | {"study": subject, "out": str(root)}
            if subject != first:
                values.pop("responses", None)
            target = root / folder / "notebooks" / f"{notebook}.ipynb"
            label = f"[{number}/{len(plan)}] {folder}: {notebook}"
            _execute(
                notebook, target, {k: values[k] for k in accepted[notebook] & values.keys()}, label
            )
            for message in _warnings(target):
                if message not in warned:
                    warned.add(message)
                    warn(message)
    return [root / folder / "report.html" for folder in dict.fromkeys(step[2] for step in plan)]


def parameter_names(notebook: str) -> set[str]:
    return set(papermill.inspect_notebook(str(NOTEBOOKS / f"{notebook}.ipynb")))


def _settle_network(device: str) -> str:
    """Decide `auto` once for all notebooks, in a process whose memory is then given back."""
    command = [sys.executable, "-m", "jndkit", "fetch", "--device", device]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(done.stderr.strip().splitlines()[-1].removeprefix("Error: "))
    for message in re.findall(r"^Warning: (The weights.*)$", done.stderr, re.MULTILINE):
        warn(message)
    return done.stdout.split()[-1]


@contextlib.contextmanager
def _run_cache() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="jndkit-") as folder:
        os.environ[RUN_CACHE] = folder
        try:
            yield
        finally:
            del os.environ[RUN_CACHE]


def _execute(notebook: str, target: Path, parameters: Mapping[str, Any], label: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    logging.getLogger("papermill").setLevel(logging.ERROR)
    logging.getLogger("papermill.translators").setLevel(logging.ERROR)
    interactive, start = sys.stderr.isatty(), time.monotonic()
    if not interactive:
        tqdm.write(f"{label} ...", sys.stderr)
    try:
        papermill.execute_notebook(
            # papermill formats its paths, so a brace in a folder's name must be doubled.
            *(
                re.sub("([{}])", r"\1\1", str(path))
                for path in (NOTEBOOKS / f"{notebook}.ipynb", target)
            ),
            parameters=dict(sorted(parameters.items())),
            progress_bar={"desc": label, "leave": False} if interactive else False,
            request_save_on_cell_execute=False,
            kernel_manager_class=_OwnKernel,
        )
    except papermill.PapermillExecutionError as error:
        if error.ename in ("InputError", "Unavailable", "WeightsUnavailable"):
            raise InputError(error.evalue) from None
        raise RuntimeError(
            f"{notebook} failed ({error.ename}: {error.evalue}). See {target}"
        ) from None
    tqdm.write(f"{label} took {time.monotonic() - start:.0f} s", sys.stderr)


def _warnings(executed: Path) -> list[str]:
    cells = nbformat.read(executed, as_version=4).cells
    streams = [
        o.text for cell in cells for o in cell.get("outputs", []) if o.get("name") == "stderr"
    ]
    found = re.findall(r"^Warning: (.*)$", "\n".join(streams), re.MULTILINE)
    return [message for message in found if "unauthenticated requests" not in message]
