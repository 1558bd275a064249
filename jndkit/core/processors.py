"""Running torch on the processors that there really are, at full precision, for one call only."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

RAYS_AT_ONCE = "JNDKIT_RAYS_AT_ONCE"  # the variable that the pipeline sets for its kernels
_LOCK = threading.Lock()
_callers: list[list[Any]] = []  # for each caller inside `full_precision`, the flags as they were


@functools.cache
def usable_cpus() -> int:
    """With any limit by affinity or cgroup. On Binder that is 1, whatever the host has."""
    import joblib

    return joblib.cpu_count()


def rays_at_once() -> int:
    """Kernels that run side by side get one share of torch's threads each, and never more.

    Scoring several rays at once lets a kernel use the processors that the others leave idle.
    """
    return int(os.environ.get(RAYS_AT_ONCE, 1))


@contextlib.contextmanager
def usable_threads() -> Iterator[None]:
    """torch sizes its pool to the host, and crawls if it then gets fewer processors."""
    torch = sys.modules.get("torch")
    if not torch or (before := torch.get_num_threads()) <= usable_cpus():
        yield
        return
    torch.set_num_threads(usable_cpus())
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def full_precision(device: Any) -> Iterator[None]:
    """No autocast, and on CUDA no TF32: ten bits of mantissa are too few for a one-pixel change."""
    import torch

    flags: list[Any] = []
    if device.type == "cuda":
        cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
        # Where torch has the newer switches, it refuses to read the older ones after them.
        newer = [
            (part, "fp32_precision", "ieee") for part in (getattr(cudnn, "conv", None), matmul)
        ]
        flags = newer if newer[0][0] else [(part, "allow_tf32", False) for part in (cudnn, matmul)]
        with _LOCK:
            _callers.append(_callers[0] if _callers else [getattr(p, n) for p, n, _ in flags])
            for part, name, off in flags:
                setattr(part, name, off)
    try:
        with usable_threads(), torch.autocast(device.type, enabled=False):
            yield
    finally:
        with _LOCK:
            before = _callers.pop() if flags else []
            if not _callers:  # the flags belong to the process, so the last thread restores them
                for (part, name, _), value in zip(flags, before, strict=True):
                    setattr(part, name, value)
