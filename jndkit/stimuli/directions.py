"""The paper's eight +-1 directions (its Table 1), and its scaling of adversarial ones."""

import zlib
from collections.abc import Sequence

import numpy as np

from ..core import InputError, as_image, as_pair, choices
from .rays import Ray

CRAFTED = {
    "S_Red_Box": "The red channel of the centre pixel",
    "S_Red_Dot": "The red channel of one random pixel",
    "M_Red_Dot": "The red channel of 288 random pixels",
    "M_RGB_Dot": "All channels of 96 random pixels",
    "M_Red_Eye": "The red channel of the 288 pixels nearest the eyes",
    "M_RGB_Box": "All channels of a centred 8 x 12 box",
    "L_RGB_Box": "All channels of a centred 101 x 101 box",
    "X_RGB_Box": "All channels of every pixel",
}
ADVERSARIAL = {
    "FGSM": "Untargeted fast gradient sign attack",
    "PGD": "Targeted projected gradient descent attack",
}
PAPER_DIRECTIONS = CRAFTED | ADVERSARIAL

_BOXES = {"S_Red_Box": (1, 1), "M_RGB_Box": (8, 12), "L_RGB_Box": (101, 101)}
_DOTS = {"S_Red_Dot": 1, "M_Red_Dot": 288, "M_RGB_Dot": 96}
_EYE_PIXELS = 288


def seeded(seed: int, *names: str) -> np.random.Generator:
    """A stream of its own for each name, so that adding one thing does not redraw the others."""
    return np.random.default_rng([seed, *(zlib.crc32(name.encode()) for name in names)])


def crafted_direction(
    origin: np.ndarray, name: str, seed: int = 0, eyes: Sequence[Sequence[int]] = ()
) -> np.ndarray:
    """One of the eight +-1 directions for an H x W x 3 picture: +1 below 128, else -1.

    `eyes` are (x, y) centres. A picture too small for a box or for the dots changes what it has.
    """
    if name not in CRAFTED:
        raise InputError(f"Unknown direction {name!r}. {choices(name, CRAFTED)}")
    origin = as_image(origin, "The picture")
    if np.ndim(origin) != 3:
        raise InputError(f"The picture has shape {np.shape(origin)}. Expected H x W x 3.")
    height, width = origin.shape[:2]
    chosen = np.zeros((height, width), bool)
    if name in _DOTS:
        count = min(_DOTS[name], chosen.size)
        chosen.flat[seeded(seed, name).choice(chosen.size, count, replace=False)] = True
    elif name == "M_Red_Eye":
        chosen = nearest_to_eyes((height, width), eyes, _EYE_PIXELS)
    else:
        rows, columns = np.minimum(_BOXES.get(name, chosen.shape), chosen.shape)
        top, left = (height - rows) // 2, (width - columns) // 2
        chosen[top : top + rows, left : left + columns] = True
    channels = [True, False, False] if "Red" in name else [True] * 3
    return np.where(chosen[..., None] & channels, np.where(origin < 128, 1.0, -1.0), 0.0)


def nearest_to_eyes(
    shape: tuple[int, int], eyes: Sequence[Sequence[int]], count: int
) -> np.ndarray:
    """A mask of the `count` pixels nearest to the (x, y) centres `eyes`, shared equally."""
    height, width = shape
    chosen = np.zeros(shape, bool)
    if not len(eyes) or not all(0 <= x < width and 0 <= y < height for x, y in eyes):
        raise InputError(
            f"A direction on the eyes got {list(eyes)}. Expected (x, y) centres inside the "
            f"{width} x {height} picture."
        )
    rows, columns = np.indices(chosen.shape)
    for index, (x, y) in enumerate(eyes):
        share = len(range(index, count, len(eyes)))
        away = np.where(chosen, np.inf, (columns - x) ** 2 + (rows - y) ** 2)
        chosen.flat[np.argsort(away, axis=None, kind="stable")[:share]] = True
    return chosen


def adversarial_ray(origin: np.ndarray, adversarial: np.ndarray) -> Ray:
    """The ray toward an adversarial image. Its direction has 2-norm 127.5, and it has no end."""
    origin, adversarial = as_pair(origin, adversarial)
    change = adversarial.astype(float) - origin
    if not change.any():
        raise InputError("The adversarial image equals its original, so it gives no direction.")
    return Ray(origin, 127.5 * change / np.sqrt(np.sum(change**2)), open_ended=True)
