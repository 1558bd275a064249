"""Many pictures, as people hold them: a folder, a batch or a list. Each is read when asked for."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError, listing
from ..core.pictures import read_image
from ..core.pixels import as_image, as_numbers

_SUFFIXES = ".png .jpg .jpeg .webp .tif .tiff .bmp .gif .ppm .pgm .avif .jp2 .heic"


class PictureSet:
    """`names`, and for each an image in 0-255. Pictures from a folder are named by their files."""

    def __init__(self, source: Any, what: str) -> None:
        self.what, self.folder = what, None
        if isinstance(source, str | os.PathLike):
            self.folder = Path(source).expanduser()
            self._items: Any = list((found := _files(self.folder)).values())
            self.names: list[Any] = list(found)
        else:
            if not isinstance(source, Iterable) or getattr(source, "ndim", 4) not in (3, 4):
                raise InputError(
                    f"{what}: expected a folder, N x 3 x H x W in 0-1, or a list of H x W x 3."
                )
            self._items = source if hasattr(source, "shape") else list(source)
            if len(shape := getattr(source, "shape", ())) == 3 and 3 in shape[::2]:
                raise InputError(f"{what} is one picture. Put it in a list.")
            self.names = list(range(len(self._items)))
        if not self.names:
            raise InputError(f"{what}: there is no picture in {self.folder or 'it'}.")

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> np.ndarray:
        return as_picture(self._items[index], f"{self.what}, picture {self.names[index]}")

    def partners(self, clean: "PictureSet") -> list[int]:
        """For each of `clean`, the place of its partner here: by name in folders, else in order."""
        if not (self.folder and clean.folder):
            if len(self) != len(clean):
                raise InputError(
                    f"{self.what} has {len(self)} pictures, for {len(clean)} clean ones."
                )
            return list(range(len(self)))
        for has, lacks in ((clean, self), (self, clean)):
            if alone := sorted(set(has.names) - set(lacks.names)):
                raise InputError(
                    f"{lacks.folder} has no partner for {listing(alone)} of {has.folder}."
                )
        places = {name: place for place, name in enumerate(self.names)}
        return [places[name] for name in clean.names]


def as_picture(item: Any, what: str) -> np.ndarray:
    """A file; C x H x W in 0-1 or bytes; or H x W x 3 in 0-255. One channel comes back as H x W."""
    if isinstance(item, str | os.PathLike):
        return read_image(item)
    if hasattr(item, "detach"):  # NumPy has no bfloat16
        item = item.detach().cpu()
        item = (item.float() if item.element_size() == 2 else item).numpy()
    shape = np.shape(item)
    if len(shape) != 3 or shape[0] not in (1, 3) or shape[2] == 3:
        return as_image(item, what)
    image = as_numbers(item, what).transpose(1, 2, 0)
    image = image[..., 0] if shape[0] == 1 else image
    if image.dtype == np.uint8:
        return image
    if image.min() < -0.13 or image.max() > 1.13:  # an attack of 32 levels that was not clipped
        raise InputError(
            f"{what} runs from {image.min():.3g} to {image.max():.3g}. With channels first, "
            "expected 0-1: undo any normalisation, and leave it to the model."
        )
    levels = 255 * image.astype(float).clip(0, 1)
    whole = np.rint(levels)
    return whole.astype(np.uint8) if np.abs(levels - whole).max() < 1e-3 else levels


def _files(folder: Path) -> dict[str, Path]:
    """By their paths within the folder, without the extension."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Check the path.")
    found: dict[str, Path] = {}
    for file in sorted(folder.rglob("*")):
        inner = file.relative_to(folder)
        if file.suffix.lower() not in _SUFFIXES.split() or any(p[0] == "." for p in inner.parts):
            continue
        if (other := found.setdefault(inner.with_suffix("").as_posix(), file)) != file:
            raise InputError(f"{other} and {file} have one name. Keep one of them.")
    return found
