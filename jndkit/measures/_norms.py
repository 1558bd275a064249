"""Pixel p-norms, in 0-255 units."""

from functools import partial

import numpy as np

from ..stimuli._rays import FrameRay, Ray
from ._measure import frame_by_frame


def p_norm(p: float, reference: np.ndarray, image: np.ndarray) -> float:
    """(sum |x - x0|^p)^(1/p). p = 0 counts the changed values, and p = inf takes the largest."""
    return _norm(p, np.abs(image - reference).ravel(), 1)


def p_norm_ladder(p: float, ray: Ray, scales: np.ndarray) -> np.ndarray:
    """The same along a ray, from the few distinct values on its support."""
    if isinstance(ray, FrameRay):
        return frame_by_frame(partial(p_norm, p))(ray, scales)
    origin, direction, counts = ray._tally
    start = origin.astype(float)
    return np.array(
        [_norm(p, np.abs(ray._mix(start, direction, a) - start), counts) for a in scales]
    )


def _norm(p: float, sizes: np.ndarray, counts: np.ndarray | int) -> float:
    largest = sizes.max()
    if p == np.inf or largest == 0:
        return float(largest)
    if p == 0:
        return float(np.sum(counts * (sizes > 0)))
    # Low powers of whole numbers are exact as they are; high ones would overflow.
    unit = 1.0 if p <= 4 else largest
    with np.errstate(over="ignore"):
        return float(unit * np.sum(counts * (sizes / unit) ** p) ** (1 / p))
