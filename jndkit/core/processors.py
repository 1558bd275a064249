"""Using the processors that there really are, which may be fewer than the machine has."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator

RAYS_AT_ONCE = "JNDKIT_RAYS_AT_ONCE"  # the variable that the pipeline sets for its kernels


@functools.cache
def usable_cpus() -> int:
    """With any limit by affinity or cgroup. On Binder that is 1, whatever the host has."""
    import joblib

    return joblib.cpu_count()


def rays_at_once() -> int:
    """How many rays may be scored side by side, each in a thread.

    Kernels that run side by side get one share of torch's threads each, and never more. Scoring
    several rays at once lets a kernel use the processors that the others leave idle.
    """
    return int(os.environ.get(RAYS_AT_ONCE, 1))


@contextlib.contextmanager
def usable_threads() -> Iterator[None]:
    """Hold torch, if it is loaded, to the usable processors for the length of a call.

    torch sizes its pool of threads to the host, and crawls if it then gets fewer processors.
    """
    torch = sys.modules.get("torch")
    if torch is None or torch.get_num_threads() <= usable_cpus():
        yield
        return
    before = torch.get_num_threads()
    torch.set_num_threads(usable_cpus())
    try:
        yield
    finally:
        torch.set_num_threads(before)
