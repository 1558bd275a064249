"""MS-SSIM (Wang, Simoncelli and Bovik 2003), with the values of piq's.

Float32 is over 10% off near threshold, and in float64 piq's two-dimensional window is slow.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

from ..core.pixels import is_grey

_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # of the five scales, from the finest
_C1 = 0.01**2  # SSIM's two constants, for values in 0-1
_C2 = 0.03**2
_SIGMA = 1.5  # of the Gaussian window, in pixels
_RADIUS = 5


def ms_ssim(reference: np.ndarray, image: np.ndarray) -> float:
    """1 minus the similarity, averaged over the channels."""
    x = _planes(reference)
    y = _planes(image)
    if is_grey(reference) and is_grey(image):  # one channel gives the same, at a third of the cost
        x = x[:1]
        y = y[:1]

    product = np.ones(len(x))
    for scale, weight in enumerate(_WEIGHTS, start=1):
        mean_x = _windowed(x)
        mean_y = _windowed(y)
        squared_means = mean_x**2 + mean_y**2
        product_of_means = mean_x * mean_y
        variances = _windowed(x * x + y * y) - squared_means  # that of x plus that of y
        covariance = _windowed(x * y) - product_of_means
        similarity = (2 * covariance + _C2) / (variances + _C2)
        if scale == len(_WEIGHTS):  # only the coarsest scale compares the means
            similarity *= (2 * product_of_means + _C1) / (squared_means + _C1)
        product *= np.maximum(similarity.mean(axis=(1, 2)), 0) ** weight
        x = _halved(x)
        y = _halved(y)
    return 1 - float(product.mean())


def _planes(image: np.ndarray) -> np.ndarray:
    """Channels x H x W, in 0-1."""
    return np.ascontiguousarray(np.atleast_3d(image).transpose(2, 0, 1) / 255)


def _windowed(planes: np.ndarray) -> np.ndarray:
    """The weighted mean under each window that lies wholly inside the picture."""
    inside = slice(_RADIUS, -_RADIUS)
    return gaussian_filter(planes, sigma=(0, _SIGMA, _SIGMA), radius=_RADIUS)[:, inside, inside]


def _halved(planes: np.ndarray) -> np.ndarray:
    """The means of 2 x 2 blocks. If either side is odd, both are padded first, as in piq."""
    _, height, width = planes.shape
    if height % 2 == 1 or width % 2 == 1:
        planes = np.pad(planes, [(0, 0), (1, 0), (1, 0)], mode="edge")
    rows = planes[:, :-1:2] + planes[:, 1::2]
    return (rows[..., :-1:2] + rows[..., 1::2]) / 4
