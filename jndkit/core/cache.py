"""A disk cache of arrays, keyed by content. It is only ever a shortcut: any fault means a miss."""

import contextlib
import functools
import hashlib
import io
import os
import sqlite3
import zlib
from collections.abc import Callable
from pathlib import Path

import diskcache
import numpy as np
import platformdirs

from .freshness import computing_code

MAX_BYTES = 2_000_000_000
_FAULTS = (OSError, sqlite3.Error, diskcache.Timeout, zlib.error)


def digest(*parts: object) -> str:
    """A hash of arrays (type, shape and values) and of anything with a stable `repr`."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(f"{part.dtype.str}{part.shape}".encode())
            total.update(np.ascontiguousarray(part).data)
        else:
            total.update(repr(part).encode() + b"\0")
    return total.hexdigest()


def load(key: str | None) -> np.ndarray | None:
    """What is stored under `key`. The key None stands for a value that may not be cached."""
    with contextlib.suppress(*_FAULTS):
        if key and (opened := _cache()) is not None and (raw := opened.get(_full(key))):
            return np.load(io.BytesIO(zlib.decompress(raw)))  # zlib's checksum catches damage
    return None


def store(key: str | None, values: np.ndarray) -> None:
    with contextlib.suppress(*_FAULTS):
        if key and (opened := _cache()) is not None:
            np.save(buffer := io.BytesIO(), values)
            opened.set(_full(key), zlib.compress(buffer.getvalue(), 1))


def remember(key: str | None, compute: Callable[[], np.ndarray]) -> np.ndarray:
    if (values := load(key)) is None:
        store(key, values := compute())
    return values


def _full(key: str) -> str:
    """With the code in every key, an edit to it retires every entry."""
    return computing_code() + key


def _cache() -> diskcache.Cache | None:
    chosen = os.environ.get("JNDKIT_CACHE") or platformdirs.user_cache_dir("jndkit")
    return None if chosen == "off" else _opened(Path(chosen).expanduser().absolute() / "arrays")


@functools.lru_cache(maxsize=4)
def _opened(folder: Path) -> diskcache.Cache:
    return diskcache.Cache(folder, size_limit=MAX_BYTES)
