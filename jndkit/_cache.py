"""A disk cache of arrays, keyed by content. It is only ever a shortcut: any fault means a miss."""

import contextlib
import functools
import hashlib
import io
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import platformdirs

from ._files import write_atomic
from ._version import __version__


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


@functools.cache
def code_version(*files: str) -> str:
    """A hash of source files, so that an edit or an upgrade retires a measure's entries."""
    return digest(__version__, *(Path(file).read_bytes() for file in files))


def folder() -> Path | None:
    """`JNDKIT_CACHE`, by default the user's cache folder. The value `off` disables the cache."""
    chosen = os.environ.get("JNDKIT_CACHE") or platformdirs.user_cache_dir("jndkit")
    return None if chosen == "off" else Path(chosen).expanduser()


def load(root: Path | None, key: str) -> np.ndarray | None:
    if root is None:
        return None
    try:
        raw = (root / key[:2] / key).read_bytes()
    except OSError:
        return None
    checksum, body = raw[:32], raw[32:]
    return np.load(io.BytesIO(body)) if checksum == _checksum(key, body) else None


def store(root: Path | None, key: str, values: np.ndarray) -> None:
    if root is None:
        return
    buffer = io.BytesIO()
    np.save(buffer, values)
    body = buffer.getvalue()
    with contextlib.suppress(OSError):
        write_atomic(root / key[:2] / key, _checksum(key, body) + body)


def remember(key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    values = load(folder(), key)
    if values is None:
        values = compute()
        store(folder(), key, values)
    return values


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).digest()
