"""Finding the pictures in a folder, and the classes that its subfolders stand for."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..core import InputError, listing, warn
from ._arrays import ARRAY_SUFFIXES

# Those that jndkit cannot read are here too, so that they are refused and not passed over.
PICTURE_SUFFIXES = frozenset(
    """.png .apng .jpg .jpeg .jpe .jfif .webp .tif .tiff .bmp .gif .ppm .pgm .pbm .pnm .avif .jp2
    .j2k .heic .heif .jxl .tga .exr .dcm""".split()  # noqa: SIM905
)


def picture_files(folder: Path) -> dict[str, Path]:
    """Each picture, by its path within the folder without the extension. Links are followed.

    In a folder with no picture file, each saved array is a picture.
    """
    if not folder.is_dir():
        raise InputError(
            f"{folder} is neither a folder nor a batch that was saved as .npy, .npz or .pt. "
            "Check the path."
        )
    files = list(_files_under(folder, above=[]))
    pictures = [file for file in files if file.suffix.lower() in PICTURE_SUFFIXES]
    arrays = [file for file in files if file.suffix.lower() in ARRAY_SUFFIXES]

    found: dict[str, Path] = {}
    for file in pictures or arrays:
        name = _name(file, folder)
        if name in found:
            raise InputError(f"{found[name]} and {file} have one name. Keep one of them.")
        found[name] = file
    passed_over = [file.name for file in arrays if _name(file, folder) not in found]
    if passed_over:
        warn(f"{folder} holds picture files, so these are passed over: {listing(passed_over)}.")
    return found


def subfolders(folder: Path) -> list[str]:
    """Sorted as text, as torchvision's `ImageFolder` sorts them."""
    return sorted(entry.name for entry in _entries(folder) if entry.is_dir())


def by_number(name: str) -> list[str | int]:
    """A key that sorts names as file managers do: 2 before 10, and a before B."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if part.isdecimal() else part for part in parts]


def _name(file: Path, folder: Path) -> str:
    return file.relative_to(folder).with_suffix("").as_posix()


def _entries(folder: Path) -> list[Path]:
    """Without hidden ones, and the folder that macOS puts into archives."""
    entries = sorted(folder.iterdir())
    return [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]


def _files_under(folder: Path, above: list[Path]) -> Iterator[Path]:
    if folder.resolve() in above:
        raise InputError(f"{folder} is a link to a folder that holds it. Remove the link.")
    for entry in _entries(folder):
        if not entry.exists():
            raise InputError(f"{entry} is a link to something that is missing. Mend or remove it.")
        if entry.is_dir():
            yield from _files_under(entry, [*above, folder.resolve()])
        else:
            yield entry
