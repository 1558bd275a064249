"""Where the bundled files are, and how any file is read and written safely."""

import hashlib
import os
import re
import uuid
from pathlib import Path

import chardet

from .errors import InputError

PathLike = str | os.PathLike[str]
MAX_FILE_BYTES = 200_000_000
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]

PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries the notebooks and data inside the package; a clone has them beside it.
_ROOT = PACKAGE / "_bundled" if (PACKAGE / "_bundled").is_dir() else PACKAGE.parent
DATA = _ROOT / "data"
NOTEBOOKS = _ROOT / "notebooks"


def read_bytes(path: PathLike, limit: int = MAX_FILE_BYTES) -> bytes:
    """A file's content. One of more than `limit` bytes is refused before it is read."""
    file = Path(path).expanduser()
    try:
        size = file.stat().st_size
        if size > limit:
            raise InputError(
                f"{path} is {size / 1e6:,.0f} MB, over the limit of {limit / 1e6:,.0f} MB. "
                "Use a smaller file."
            )
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_text(path: PathLike, limit: int = MAX_FILE_BYTES) -> str:
    """Text as editors and spreadsheets save it: UTF-8, UTF-16, UTF-32 or Windows-1252."""
    raw = read_bytes(path, limit).removesuffix(b"\x1a")  # the end-of-file mark of old programs
    found = chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=len(raw) + 1)
    try:
        text = raw.decode(found["encoding"] or "binary")  # no codec has that name
    except (LookupError, UnicodeError):
        raise InputError(f"{path} is not text that jndkit can decode. Save it as UTF-8.") from None
    text = re.sub(r"\r+\n?", "\n", text)
    return text.lstrip("\ufeff")  # the byte-order mark


def write_atomic(path: Path, content: bytes | str) -> None:
    """Readers see the old file or the new one, never half of one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def sha256(path: PathLike) -> str:
    return hashlib.sha256(read_bytes(path)).hexdigest()


def file_name(name: str) -> str:
    """A user's name for something, made fit to be part of a file's name."""
    return re.sub(r"[^\w.-]+", "_", name).strip("._") or "unnamed"


def unique_names(paths: list[Path]) -> list[str]:
    """Each file's stem, numbered where two would clash on a disk that ignores letter case."""
    names = []
    taken = set()
    for path in paths:
        stem = file_name(path.stem)
        name = stem
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{stem}_{number}"
        names.append(name)
        taken.add(name.casefold())
    return names
