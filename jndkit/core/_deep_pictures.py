"""Pictures with more or fewer than 8 bits a value, rounded to 8 bits."""

import contextlib
from collections.abc import Mapping
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

_WHITE_16 = 65535
_ZERO_IS_WHITE = 0  # a TIFF's photometric interpretation
_IN_PLANES = 2  # its planar configuration, if it stores one channel after another
_PREMULTIPLIED = 1  # its first extra sample, if the colours have been multiplied by alpha


def deep_grey(picture: Image.Image, bits: int, tiff_tags: Mapping[int, Any]) -> Image.Image:
    """Pillow decodes these in full. `bits` is 8 if the file's format has no such tag."""
    if picture.mode == "F":
        white = 1
    elif bits > 8:
        white = 2**bits - 1
    else:
        white = _WHITE_16
    values = np.asarray(picture)
    if tiff_tags.get(Tag.PhotometricInterpretation) == _ZERO_IS_WHITE:
        values = white - values
    transparent_value = picture.info.get("transparency")
    if transparent_value is not None:
        alpha = np.where(values == transparent_value, 0, _WHITE_16)
        values = np.dstack([values, alpha])
    # `_rounded` reads the orientation only now, since decoding may have applied it already.
    return _rounded(values, white, picture)


def deep_colour(picture: Image.Image, raw: bytes, tiff_tags: Mapping[int, Any]) -> Image.Image:
    """Pillow drops the lower 8 bits of a PNG or a TIFF in colour, so imagecodecs decodes them."""
    if picture.format == "PNG":
        return _rounded(imagecodecs.png_decode(raw), _WHITE_16, picture)

    values = imagecodecs.tiff_decode(raw)
    if tiff_tags.get(Tag.PlanarConfiguration) == _IN_PLANES:
        values = np.moveaxis(values, 0, -1)
    values = values[..., : len(picture.getbands())]  # a further channel is no alpha
    if _PREMULTIPLIED in np.ravel(tiff_tags.get(Tag.ExtraSamples, ())):
        alpha = values[..., 3:]
        colour = values[..., :3] / np.maximum(alpha, 1) * _WHITE_16
        values = np.dstack([colour.clip(max=_WHITE_16), alpha])
    return _rounded(values, _WHITE_16, picture)


def deep_jpeg2000(picture: Image.Image, raw: bytes, bits: int) -> Image.Image:
    """Pillow scales these by a shift of bits, in which white may wrap around to black."""
    if picture.mode == "CMYK":
        raise ValueError(f"it is CMYK with {bits} bits a value")
    return _rounded(imagecodecs.jpeg2k_decode(raw), 2**bits - 1, picture)


def _rounded(values: np.ndarray, white: int, source: Image.Image) -> Image.Image:
    """An 8-bit picture of `values`, with the orientation and the colours of their `source`."""
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its values lie outside 0-{white}")
    orientation = source.getexif().get(Tag.Orientation, 1)
    profile = source.info.get("icc_profile")
    values = values * np.float32(1 / white)
    if profile:
        # A profile that cannot be used stays on the picture, and is reported later.
        with contextlib.suppress(RuntimeError, ValueError):
            values = _to_srgb(values, profile)
            profile = None
    picture = Image.fromarray(np.rint(255 * values).astype(np.uint8))
    picture.getexif()[Tag.Orientation] = orientation
    picture.info["icc_profile"] = profile
    return picture


def _to_srgb(values: np.ndarray, profile: bytes) -> np.ndarray:
    """This comes before rounding, which would merge the shadows of a picture in linear light."""
    values = np.atleast_3d(values)
    if values.shape[2] < 3:
        space = "gray"
        colour = values[..., 0]
        alpha = values[..., 1:]
    else:
        space = "rgb"
        colour = values[..., :3]
        alpha = values[..., 3:]
    srgb = imagecodecs.cms_transform(
        np.ascontiguousarray(colour),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace=space,
        outcolorspace="rgb",
    )
    return np.dstack([srgb.clip(0, 1), alpha])
