"""Matching an attack's pictures with the clean ones."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from ..core import InputError, as_rgb, listing
from ._arrays import is_array_file
from .picture_sets import Pictures, PictureSet

IN_YOUR_ORDER = "Pass a list of the files in the order that you mean, or pad their numbers with 0."

# For each EXIF orientation, what undoes it: quarter turns anticlockwise, and then a mirroring.
_UNDOING = {
    2: (0, True),
    3: (2, False),
    4: (2, True),
    5: (3, True),
    6: (1, False),
    7: (1, True),
    8: (3, False),
}


class Pair(NamedTuple):
    """Two pictures of H x W x 3, in 0-255."""

    clean: np.ndarray
    attacked: np.ndarray
    one_channel: bool  # both were given as grey, so a norm counts each pixel once
    as_stored: bool  # they match only without the EXIF orientation of one of them


class Attack:
    """One attack's pictures, each matched with its clean one."""

    def __init__(self, name: object, source: Pictures, clean: PictureSet) -> None:
        self._clean = clean
        self._pictures = PictureSet(source, f"The attack {name}")
        self._places = _partners(self._pictures, clean)

    def pair(self, index: int) -> Pair:
        """The clean picture at this place, and the attack on it."""
        clean = _read(self._clean, index)
        attacked = _read(self._pictures, self._places[index])
        one_channel = clean.one_channel and attacked.one_channel
        pair = Pair(clean.upright, attacked.upright, one_channel, as_stored=False)
        if clean.orientation != attacked.orientation:
            # Most libraries ignore the tag as they load a picture, and drop it as they save one.
            stored = Pair(clean.stored, attacked.stored, one_channel, as_stored=True)
            pair = min(pair, stored, key=_mismatch)
        if pair.clean.shape != pair.attacked.shape:
            raise InputError(
                f"{self._pictures.what}: {self._clean.names[index]} is {_size(pair.attacked)}, and "
                f"its clean partner {_size(pair.clean)}. Save both at one size."
            )
        return pair


def by_name(attacks: Mapping[str, Pictures] | Pictures, unnamed: str) -> dict[str, Pictures]:
    return dict(attacks) if isinstance(attacks, Mapping) else {unnamed: attacks}


def is_norm(request: object) -> bool:
    """Whether a requested measure is a pixel norm, whose value depends on the channels."""
    return isinstance(request, str) and re.fullmatch(r"l(inf|[\d.]+)", request) is not None


class _Read(NamedTuple):
    upright: np.ndarray
    orientation: int
    one_channel: bool

    @property
    def stored(self) -> np.ndarray:
        turns, mirrored = _UNDOING.get(self.orientation, (0, False))
        turned = np.rot90(self.upright, turns)
        return np.ascontiguousarray(np.fliplr(turned) if mirrored else turned)


def _read(pictures: PictureSet, index: int) -> _Read:
    picture = pictures[index]
    if pictures.files is None or is_array_file(pictures.files[index]):
        return _Read(as_rgb(picture), orientation=1, one_channel=picture.ndim == 2)
    with Image.open(pictures.files[index]) as file:
        orientation = file.getexif().get(ExifTags.Base.Orientation, 1)
        one_channel = file.mode != "P" and Image.getmodebase(file.mode) == "L"
    return _Read(picture, orientation, one_channel)


def _mismatch(pair: Pair) -> float:
    if pair.clean.shape != pair.attacked.shape:
        return np.inf
    return float(np.abs(pair.attacked - pair.clean.astype(float)).mean())


def _size(picture: np.ndarray) -> str:
    return f"{picture.shape[1]} x {picture.shape[0]}"


def _partners(attack: PictureSet, clean: PictureSet) -> list[int]:
    """For each clean picture, the place of its partner: by name in two folders, else in order."""
    if attack.folder is None or clean.folder is None:
        if len(attack) != len(clean):
            raise InputError(
                f"{attack.what} has {len(attack)} pictures, for {len(clean)} clean ones."
            )
        clean.check_order(attack.what, IN_YOUR_ORDER)
        attack.check_order(clean.what, IN_YOUR_ORDER)
        return list(range(len(attack)))
    for has, lacks in ((clean, attack), (attack, clean)):
        alone = sorted(map(str, set(has.names) - set(lacks.names)))
        if alone:
            raise InputError(f"{lacks.folder} has no partner for {listing(alone)} of {has.folder}.")
    places = {name: place for place, name in enumerate(attack.names)}
    return [places[name] for name in clean.names]
