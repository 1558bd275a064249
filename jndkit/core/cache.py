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
    """What is stored under `key`, or None. The key None is for a value that may not be cached."""
    folder = _folder()
    if not key or folder is None:
        return None
    try:
        compressed = _opened(folder).get(_with_code(key))
        if not compressed:
            return None
        return np.load(io.BytesIO(zlib.decompress(compressed)))  # zlib's checksum catches damage
    except _FAULTS:
        return None


def store(key: str | None, values: np.ndarray) -> None:
    folder = _folder()
    if not key or folder is None:
        return
    buffer = io.BytesIO()
    np.save(buffer, values)
    with contextlib.suppress(*_FAULTS):
        _opened(folder).set(_with_code(key), zlib.compress(buffer.getvalue(), level=1))


def remember(key: str | None, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """What is stored under `key`. If nothing is, it is computed and stored."""
    values = load(key)
    if values is None:
        values = compute()
        store(key, values)
    return values


def _with_code(key: str) -> str:
    """With a hash of jndkit's code in every key, an edit to the code retires every entry."""
    return computing_code() + key


def _folder() -> Path | None:
    """Where the arrays are kept, or None if the cache is switched off."""
    chosen = os.environ.get("JNDKIT_CACHE") or platformdirs.user_cache_dir("jndkit")
    if chosen == "off":
        return None
    return Path(chosen).expanduser().absolute() / "arrays"


@functools.lru_cache(maxsize=4)
def _opened(folder: Path) -> diskcache.Cache:
    return diskcache.Cache(folder, size_limit=MAX_BYTES)
