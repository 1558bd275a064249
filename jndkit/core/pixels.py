"""Images as arrays: the checks at the boundary, and the conversions that every part needs."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from PIL import Image

from .errors import InputError, first_line, warn

if TYPE_CHECKING:
    import torch

# What a user may pass as an image: H x W x 3 or H x W, in 0-255. `as_image` checks it.
ImageLike: TypeAlias = ArrayLike | Image.Image

# From linear sRGB to the L, M and S cones, each 1 at white: CIE 2006, by castleCSF's matrix.
CONES = ((0.27392, 0.65662, 0.06946), (0.10074, 0.77914, 0.12012), (0.01728, 0.09663, 0.88609))
_ROUNDING = 1e-3  # how far float32 arithmetic may take a value past either end of 0-255
_UNIT_RANGE = 1.25  # floats that stay under this look like 0-1; an attack may overshoot 1


def to_png(image: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "PNG")
    return buffer.getvalue()


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    """A uint8 image, made smaller if it has a side of more than `longest` pixels."""
    picture = Image.fromarray(image)
    picture.thumbnail((longest, longest), Image.Resampling.LANCZOS, reducing_gap=None)
    return np.array(picture)


def as_numbers(value: object, what: str) -> np.ndarray:
    """`value` as a finite, real array. An error calls it `what`."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{what} is not an array of numbers ({first_line(error)}).") from None
    if array.dtype.kind not in "biuf":  # booleans, integers, unsigned integers and floats
        raise InputError(
            f"{what} is a {type(value).__name__} of {array.dtype}, not an array of numbers. "
            "To use a file, read it with jndkit.read_image."
        )
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError(f"{what} holds NaN or infinity. Expected finite numbers.")
    return array


def as_image(value: object, what: str) -> np.ndarray:
    """`value` as an image: H x W x 3 or H x W, in 0-255, uint8 or float64."""
    if isinstance(value, Image.Image):
        value = _with_plain_colours(value, what)
    image = as_numbers(value, what)
    has_one_channel = image.ndim == 2
    has_three = image.ndim == 3 and image.shape[2] == 3
    if image.size == 0 or not (has_one_channel or has_three):
        raise InputError(
            f"{what} has shape {image.shape}. Expected H x W x 3 or H x W: put the channels last "
            "and drop any alpha channel."
        )
    if image.dtype == np.uint8:
        return image
    if image.min() < -_ROUNDING or image.max() > 255 + _ROUNDING:
        raise InputError(
            f"{what} runs from {image.min():.7g} to {image.max():.7g}. Expected values in 0-255: "
            "rescale or clip it."
        )
    if image.dtype.kind in "fb" and 0 < image.max() <= _UNIT_RANGE:
        warn(f"{what} lies in 0-1, but jndkit expects the 0-255 range. Multiply it by 255.")
    return image.astype(np.float64, copy=False).clip(0, 255)


def _with_plain_colours(picture: Image.Image, what: str) -> Image.Image:
    """In most modes, a PIL picture's array holds a palette's indices, inks or another depth."""
    if picture.mode in ("RGB", "L", "F"):
        return picture
    if picture.mode.startswith("I") or picture.has_transparency_data:
        raise InputError(
            f"{what} is a PIL picture in mode {picture.mode}, deep or with transparency. "
            "Read its file with jndkit.read_image."
        )
    return picture.convert("RGB")


def as_pair(reference: object, image: object) -> tuple[np.ndarray, np.ndarray]:
    """Two images of the same shape."""
    first = as_image(reference, "The reference")
    second = as_image(image, "The image")
    if first.shape != second.shape:
        raise InputError(
            f"The reference has shape {first.shape} and the image {second.shape}. They must be "
            "the same."
        )
    return first, second


def as_rgb(image: np.ndarray) -> np.ndarray:
    """H x W x 3. A grey image is repeated in each channel."""
    if image.ndim == 3:
        return image
    return np.repeat(image[..., None], 3, axis=2)


def is_grey(image: np.ndarray) -> bool:
    """Whether an image is H x W, or has the same values in all its channels."""
    return image.ndim == 2 or bool((image == image[..., :1]).all())


def as_tensor(image: np.ndarray, dtype: DTypeLike = np.float32) -> torch.Tensor:
    """A 0-255 array as a torch tensor in 0-1: 1 x 3 x H x W, or 1 x 1 x H x W if it is H x W."""
    import torch

    planes = np.atleast_3d(image).transpose(2, 0, 1)[None] / 255
    return torch.from_numpy(np.ascontiguousarray(planes, dtype))


def to_linear(srgb: ArrayLike) -> np.ndarray:
    """sRGB in 0-255 to linear light in 0-1 (IEC 61966-2-1)."""
    value = np.asarray(srgb, dtype=float) / 255
    return np.where(value <= 0.04045, value / 12.92, ((value + 0.055) / 1.055) ** 2.4)


def from_linear(light: np.ndarray) -> np.ndarray:
    """Linear light, clipped to 0-1, to sRGB in 0-255. The result is not rounded."""
    light = np.clip(light, 0, 1)
    return 255 * np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
