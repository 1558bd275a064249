"""Running torch at full precision, for the length of one call."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch

from ..core.processors import usable_threads


@contextlib.contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """No autocast, and on CUDA no TF32: ten bits of mantissa are too few for a one-pixel change."""
    without_tf32 = _WITHOUT_TF32 if device.type == "cuda" else contextlib.nullcontext()
    with without_tf32, usable_threads(), torch.autocast(device.type, enabled=False):
        yield


class _Switch(NamedTuple):
    """One of torch's settings."""

    set: Callable[[Any], None]
    before: str | bool
    off: str | bool  # the value that turns TF32 off


class _WithoutTF32:
    """The switches belong to the process: the first thread in sets them, and the last restores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._switches: list[_Switch] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._callers == 0:
                # An older switch writes over the newer ones, so it goes first, both ways.
                self._switches = _older_switches() + _newer_switches()
                for switch in self._switches:
                    switch.set(switch.off)
            self._callers += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                for switch in self._switches:
                    switch.set(switch.before)


def _older_switches() -> list[_Switch]:
    """torch has two sets of switches, and refuses to read the older while the two disagree.

    A user's model may read them, as `torch.backends.cudnn.flags` does, so both sets are turned
    off. One that cannot be read now is left alone: the user has chosen the newer set.
    """
    cudnn = torch.backends.cudnn
    switches = []
    with contextlib.suppress(RuntimeError):
        allowed = cudnn.allow_tf32
        switches.append(_Switch(partial(setattr, cudnn, "allow_tf32"), allowed, off=False))
    with contextlib.suppress(RuntimeError):
        precision = torch.get_float32_matmul_precision()
        switches.append(_Switch(torch.set_float32_matmul_precision, precision, off="highest"))
    return switches


def _newer_switches() -> list[_Switch]:
    backends: Any = torch.backends  # its attributes are made at run time
    if not hasattr(backends.cudnn, "conv"):  # a torch from before they were added
        return []
    parts = [backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul]
    return [
        _Switch(partial(setattr, part, "fp32_precision"), part.fp32_precision, off="ieee")
        for part in parts
    ]


_WITHOUT_TF32 = _WithoutTF32()
