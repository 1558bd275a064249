"""Many pictures, as people hold them: a folder, a batch or a list. Each is read when asked for."""

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image

from ..core import InputError, PathLike, as_image, as_numbers, read_image
from ._arrays import is_array_file, read_array, without_torch
from ._folders import by_number, picture_files

# A folder, a saved batch, an array, a tensor, or a list of pictures or of files.
Pictures: TypeAlias = PathLike | Iterable[object]

_OVERSHOOT = 0.13  # beyond 0-1: an attack of 32 levels that was not clipped
_FLOAT_ERROR = 1e-3  # levels: how far float32 may take a whole level that was divided by 255


class PictureSet:
    """Pictures in 0-255: H x W x 3, or H x W where an array has one channel.

    Attributes
    ----------
    what : str
        What messages call the set.
    names : list
        In a folder, each picture's path without the extension. Otherwise its place, from 0.
    folder : Path or None
        The folder, if the pictures come from one.
    files : list of Path or None
        Each picture's file, if each has one.
    """

    def __init__(self, source: Pictures, what: str) -> None:
        self.what = what
        self.folder: Path | None = None
        self.files: list[Path] | None = None
        self.names: Sequence[str | int]
        self._items: Sequence[object] | np.ndarray
        self._in_0_to_1 = False

        if not isinstance(source, str | os.PathLike):
            self._items = _held(source, what)
            self.names = list(range(len(self._items)))
            paths = [item for item in self._items if isinstance(item, str | os.PathLike)]
            if len(paths) == len(self._items):
                self.files = [Path(path).expanduser() for path in paths]
        elif is_array_file(Path(source)):
            batch = read_array(Path(source).expanduser(), "pictures", dimensions=(3, 4))
            self._items = _held(batch, what)
            self.names = list(range(len(batch)))
            self._in_0_to_1 = _lies_in_0_to_1(batch)
        else:
            self.folder = Path(source).expanduser()
            found = picture_files(self.folder)
            self.files = list(found.values())
            self._items = self.files
            self.names = list(found)
        if not self.names:
            raise InputError(f"{what}: there is no picture in {self.folder or 'it'}.")

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> np.ndarray:
        what = f"{self.what}, picture {self.names[index]}"
        return as_picture(self._items[index], what, in_0_to_1=self._in_0_to_1)

    def check_order(self, partners: str, remedy: str) -> None:
        """Refuse to match a folder with something by order, if it has two plausible orders."""
        if self.folder is None:
            return
        as_text = [str(name) for name in self.names]
        for first, second in zip(as_text, sorted(as_text, key=by_number), strict=True):
            if first != second:
                raise InputError(
                    f"{partners} would be matched with {self.folder} by order, which is ambiguous: "
                    f"Python sorts {first} before {second}, and a file manager after it. {remedy}"
                )


def as_picture(item: object, what: str, *, in_0_to_1: bool = False) -> np.ndarray:
    """A file or an array, in 0-255. One channel comes back as H x W.

    With channels first, an array is bytes or lies in 0-1. With channels last it lies in 0-255,
    unless the caller knows that it is `in_0_to_1`.
    """
    if isinstance(item, str | os.PathLike):
        file = Path(item).expanduser()
        if not is_array_file(file):
            return read_image(item)
        array = read_array(file, "a picture", dimensions=(2, 3, 4))
        return as_picture(array, what, in_0_to_1=_lies_in_0_to_1(array))
    if isinstance(item, Image.Image):
        return as_image(item, what)

    picture = as_numbers(without_torch(item), what)
    if picture.ndim == 4 and len(picture) == 1:  # a batch of one
        picture = picture[0]
    if picture.ndim == 3 and picture.shape[0] in (1, 3) and picture.shape[2] != 3:
        picture = picture.transpose(1, 2, 0)
        in_0_to_1 = picture.dtype != np.uint8
    if picture.ndim == 3 and picture.shape[2] == 1:
        picture = picture[..., 0]
    return _as_levels(picture, what) if in_0_to_1 else as_image(picture, what)


def is_eight_bit(picture: np.ndarray) -> bool:
    return picture.dtype == np.uint8 or not (picture % 1).any()


def _held(source: Iterable[object], what: str) -> Sequence[object] | np.ndarray:
    """The pictures of a batch or a list, so that each can be asked for."""
    unordered = isinstance(source, Mapping | Set)
    if unordered or not isinstance(source, Iterable) or getattr(source, "ndim", 4) not in (3, 4):
        raise InputError(
            f"{what}: expected a folder, N x 3 x H x W in 0-1, or a list of H x W x 3."
        )
    shape = getattr(source, "shape", None)
    if shape is None:
        return list(source)
    if len(shape) == 3 and 3 in (shape[0], shape[2]):
        raise InputError(f"{what} is one picture. Put it in a list.")
    return source  # type: ignore[return-value]  # an array or a tensor, which is not copied


def _lies_in_0_to_1(saved: np.ndarray) -> bool:
    """Saved floats that never rise far above 1 would be black if they were levels."""
    return saved.dtype.kind == "f" and saved.size > 0 and bool(saved.max() <= 1 + _OVERSHOOT)


def _as_levels(picture: np.ndarray, what: str) -> np.ndarray:
    if picture.min() < -_OVERSHOOT or picture.max() > 1 + _OVERSHOOT:
        raise InputError(
            f"{what} runs from {picture.min():.3g} to {picture.max():.3g}. Expected 0-1: divide "
            "levels by 255, or undo any normalisation and leave it to the model."
        )
    levels = 255 * picture.astype(float).clip(0, 1)
    whole = np.rint(levels)
    if np.abs(levels - whole).max() < _FLOAT_ERROR:
        return as_image(whole.astype(np.uint8), what)
    return as_image(levels, what)
