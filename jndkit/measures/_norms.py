"""Pixel p-norms, in 0-255 units."""

import numpy as np

from ..stimuli.rays import Ray

_BLOCK = 32_768  # values that are worked on at once: few enough to stay in the processor's cache
_HIGHEST_PLAIN_POWER = 4  # up to this, the powers of whole levels and their sums lose no digit


def p_norm(p: float, reference: np.ndarray, image: np.ndarray) -> float:
    """(sum |x - x0|^p)^(1/p). p = 0 counts the changed values, and p = inf takes the largest."""
    changes = np.abs(image - reference).reshape(1, -1)
    return float(_norm_of_each_row(p, changes, counts=1)[0])


def p_norm_ladder(p: float, ray: Ray, scales: np.ndarray) -> np.ndarray:
    """The same along a ray, from the few distinct values on its support."""
    tally = ray.tally
    origin = tally.origin.astype(float)
    scales_at_once = max(_BLOCK // len(origin), 1)
    norms = []
    for first in range(0, len(scales), scales_at_once):
        some_scales = scales[first : first + scales_at_once, None]
        changes = np.abs(ray.mix(origin, tally.direction, some_scales) - origin)  # a row a scale
        norms.append(_norm_of_each_row(p, changes, tally.counts))
    return np.concatenate(norms)


def _norm_of_each_row(p: float, changes: np.ndarray, counts: np.ndarray | int) -> np.ndarray:
    """`changes` are absolute, and each column stands for `counts` values of the image."""
    if p == np.inf:
        return changes.max(axis=1)
    if p == 0:
        return (counts * (changes > 0)).sum(axis=1, dtype=float)
    if p <= _HIGHEST_PLAIN_POWER:
        unit = np.ones(len(changes))
    else:  # a high power would overflow, so each row is taken in units of its largest change
        unit = changes.max(axis=1, initial=1e-300)
    with np.errstate(over="ignore"):
        total = (counts * (changes / unit[:, None]) ** p).sum(axis=1)
        return unit * total ** (1 / p)
