"""Running torch at full precision, for the length of one call."""

import contextlib
import threading
from collections.abc import Iterator

import torch

from ..core.processors import usable_threads


@contextlib.contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """No autocast, and on CUDA no TF32: ten bits of mantissa are too few for a one-pixel change."""
    without_tf32 = _WITHOUT_TF32 if device.type == "cuda" else contextlib.nullcontext()
    with without_tf32, usable_threads(), torch.autocast(device.type, enabled=False):
        yield


class _WithoutTF32:
    """The switches belong to the process: the first thread in sets them, and the last restores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._before: list[tuple[object, str, object]] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._callers == 0:
                switches = _switches()
                self._before = [(part, name, getattr(part, name)) for part, name, _ in switches]
                for part, name, off in switches:
                    setattr(part, name, off)
            self._callers += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                for part, name, value in self._before:
                    setattr(part, name, value)


def _switches() -> list[tuple[object, str, object]]:
    """Where torch keeps each switch, its name, and the value that turns TF32 off."""
    cudnn = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    # Where torch has the newer switches, it refuses to read the older ones after them.
    if hasattr(cudnn, "conv"):
        return [(cudnn.conv, "fp32_precision", "ieee"), (matmul, "fp32_precision", "ieee")]
    return [(cudnn, "allow_tf32", False), (matmul, "allow_tf32", False)]


_WITHOUT_TF32 = _WithoutTF32()
