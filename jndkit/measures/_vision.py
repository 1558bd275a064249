"""Models of early vision: jndkit's `visibility`, and Standard A as a control."""

import functools
from typing import Any

import numpy as np
from scipy import fft

from ..core import Viewing, as_rgb
from ..core.applications import provided
from ..core.pixels import to_linear

# Standard A's fit to the ModelFest thresholds.
_GAIN, _F0, _F1, _A, _P, _BETA, _APERTURE = 373.08, 4.1726, 1.3625, 0.8493, 0.7786, 2.4081, 0.6273
_LUMINANCE = (0.2126, 0.7152, 0.0722)


def visibility(
    reference: np.ndarray, image: np.ndarray, viewing: Viewing, parameters: Any
) -> float:
    return provided("visibility")(reference, image, viewing, parameters)


def standard_a(reference: np.ndarray, image: np.ndarray, viewing: Viewing) -> float:
    """Watson and Ahumada (2005): luminance only, no masking, a central gaze. 1 at threshold."""
    before, after = (to_linear(as_rgb(one)) @ _LUMINANCE for one in (reference, image))
    contrast = (after - before) / max(before.mean(), 1e-3)
    sensitivity, aperture = _weights(*contrast.shape, viewing.pixels_per_degree)
    response = fft.irfft2(fft.rfft2(contrast) * sensitivity, contrast.shape) * aperture
    return float((np.sum(np.abs(response) ** _BETA) / viewing.pixels_per_degree**2) ** (1 / _BETA))


@functools.lru_cache(maxsize=4)
def _weights(height: int, width: int, ppd: float) -> tuple[np.ndarray, np.ndarray]:
    fy, fx = fft.fftfreq(height, 1 / ppd)[:, None], fft.rfftfreq(width, 1 / ppd)
    f, angle = np.hypot(fx, fy), np.arctan2(fy, fx)
    with np.errstate(over="ignore"):
        sensitivity = _GAIN * (1 / np.cosh((f / _F0) ** _P) - _A / np.cosh(f / _F1))
    oblique = 1 - (1 - np.exp(-np.maximum(f - 3.48, 0) / 13.57)) * np.sin(2 * angle) ** 2
    y, x = ((np.arange(side) - side // 2) / ppd for side in (height, width))
    return sensitivity * oblique, np.exp(-(x**2 + y[:, None] ** 2) / (2 * _APERTURE**2))
