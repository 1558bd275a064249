"""Keeping two runs out of one results folder.

A lock is a file that the system releases when its process ends, so a crash leaves none behind.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from ..core import InputError

IN_BATCH = "JNDKIT_IN_BATCH"  # set in the pipeline's kernels, which work under its lock
_BATCH = "jndkit reproduce"
_held: dict[Path, BaseFileLock] = {}  # by notebooks in this process


@contextlib.contextmanager
def for_batch(folder: Path) -> Iterator[None]:
    """Hold a folder from the pipeline's first notebook to its last."""
    lock = _acquired(folder, _BATCH)
    try:
        yield
    finally:
        lock.release()


def hold(folder: Path, notebook: str) -> None:
    """From a notebook's first result until `release`."""
    if not os.environ.get(IN_BATCH):
        _refuse_if_held(folder, _BATCH)
    file = _file(folder, notebook)
    if file not in _held:
        _held[file] = _acquired(folder, notebook)


def release(folder: Path, notebook: str) -> None:
    lock = _held.pop(_file(folder, notebook), None)
    if lock is not None:
        lock.release()


def refuse_if_running(folder: Path, notebook: str) -> None:
    """Before a notebook's results are taken out: another process may still be writing them."""
    if _file(folder, notebook) not in _held:
        _refuse_if_held(folder, notebook)


def _refuse_if_held(folder: Path, holder: str) -> None:
    """The only way to see whether a lock is free is to take it."""
    _acquired(folder, holder).release()


def _file(folder: Path, holder: str) -> Path:
    return folder.parent / ".locks" / folder.name / holder


def _acquired(folder: Path, holder: str) -> BaseFileLock:
    file = _file(folder, holder)
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file, timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"{folder} is in use by {holder}, which has not finished. Let it finish or stop it, "
            "or give this run another out."
        ) from None
    return lock
