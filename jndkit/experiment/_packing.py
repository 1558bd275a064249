"""Stimuli as the bytes that `static/pictures.js` unpacks.

Each is deflated, and holds the length of a JSON header in four bytes, the header, and raw arrays.
"""

import hashlib
import json
import struct
import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from ..core import InputError, as_rgb
from ..stimuli import Ray
from ..stimuli.rays import MAX_STEPS, FrameRay

_FASTEST = 1  # zlib's level for what is packed anew in every trial
_USUAL = 6


def last_scale(ray: Ray) -> int:
    """The largest scale that a participant can reach."""
    return MAX_STEPS if ray.open_ended else int(ray.limit)


def pack_ray(ray: Ray) -> bytes:
    """A whole ray: its origin and direction, or else its frames."""
    if not ray.quantize:
        raise InputError("A screen shows 8-bit images, so people cannot answer a float ray.")
    if not ray.follows_rule and type(ray) is not FrameRay:  # the browser knows only those two
        frames = [as_rgb(ray.at(scale)) for scale in range(int(ray.limit) + 1)]
        ray = FrameRay(np.stack(frames))
    height, width = ray.origin.shape[:2]
    header: dict[str, object] = {"width": width, "height": height, "limit": last_scale(ray)}
    if isinstance(ray, FrameRay):
        header["steps"] = ray.steps.tolist()
        return _deflated(header, [ray.frames])
    return _deflated(header, [as_rgb(ray.origin), as_rgb(ray.direction).astype("<f8")])


def pack_original(ray: Ray) -> bytes:
    return _deflated({}, [as_rgb(ray.origin)])


def pack_choice(ray: Ray, scale: int, changed: str) -> bytes:
    """The left and the right picture less the original, modulo 256, which deflates well."""
    origin = as_rgb(ray.origin)
    change = as_rgb(ray.at(scale)) - origin
    no_change = np.zeros_like(change)
    sides = [change, no_change] if changed == "left" else [no_change, change]
    # The browser fetches each original once, and keeps it under this name.
    name = hashlib.sha256(origin.tobytes()).hexdigest()[:16] + str(origin.shape)
    header = {"width": origin.shape[1], "height": origin.shape[0], "original": name}
    return _deflated(header, sides, level=_FASTEST)


def _deflated(
    header: Mapping[str, object], arrays: Sequence[np.ndarray], level: int = _USUAL
) -> bytes:
    text = json.dumps(header).encode()
    values = b"".join(array.tobytes() for array in arrays)
    return zlib.compress(struct.pack("<I", len(text)) + text + values, level)
