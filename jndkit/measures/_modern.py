"""Modern measures, from their own packages, each turned into a distance.

All get floats in 0-1 and are never rounded to 8 bits. They compute in float64, but for the
packages that offer nothing else.
"""

from __future__ import annotations

import functools
import logging
import threading
import warnings
from typing import TYPE_CHECKING

import numpy as np

from ..core import Viewing, as_rgb
from ..core.pixels import as_tensor, is_grey

if TYPE_CHECKING:
    import pycvvdp

_CVVDP_IN_USE = threading.Lock()  # its model keeps a picture's pyramid in itself
_FILTERS_IN_USE = threading.Lock()  # the filters of warnings belong to the whole process
_BEST_QUALITY = 10  # on ColorVideoVDP's scale of just-objectionable differences


def gmsd(reference: np.ndarray, image: np.ndarray) -> float:
    """The gradient magnitude similarity deviation."""
    import piq

    return float(piq.gmsd(as_tensor(reference, float), as_tensor(image, float)))


def haarpsi(reference: np.ndarray, image: np.ndarray) -> float:
    """1 minus the Haar wavelet perceptual similarity, which rounding may take past 1."""
    import piq

    similarity = float(piq.haarpsi(as_tensor(reference, float), as_tensor(image, float)))
    return max(1 - similarity, 0)


def nlpd(reference: np.ndarray, image: np.ndarray) -> float:
    """The normalised Laplacian pyramid distance, averaged over the channels."""
    import plenoptic

    first = as_tensor(reference, float)
    second = as_tensor(image, float)
    if is_grey(reference) and is_grey(image):  # one channel gives the same, at a third of the cost
        first = first[:, :1]
        second = second[:, :1]
    with _FILTERS_IN_USE, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "NLPD was designed for grayscale")
        # The default epsilon puts identical images 1e-5 apart.
        return float(plenoptic.metric.nlpd(first, second, epsilon=0).mean())


def ciede2000(reference: np.ndarray, image: np.ndarray) -> float:
    """The mean colour difference. The pixels that did not change count as 0 without being read."""
    from skimage.color import deltaE_ciede2000, rgb2lab

    first = as_rgb(reference)
    second = as_rgb(image)
    changed = (first != second).any(axis=2)
    differences = deltaE_ciede2000(rgb2lab(first[changed] / 255), rgb2lab(second[changed] / 255))
    return float(differences.sum() / changed.size)


def flip(reference: np.ndarray, image: np.ndarray, viewing: Viewing) -> float:
    """The mean error of FLIP, for pictures of low dynamic range."""
    import flip_evaluator

    first = np.ascontiguousarray(as_rgb(reference) / 255, np.float32)
    second = np.ascontiguousarray(as_rgb(image) / 255, np.float32)
    parameters = {"ppd": float(viewing.pixels_per_degree)}
    _, mean_error, _ = flip_evaluator.evaluate(
        first, second, "LDR", applyMagma=False, parameters=parameters
    )
    return float(mean_error)


def cvvdp(reference: np.ndarray, image: np.ndarray, viewing: Viewing) -> float:
    """How far the image's quality, by ColorVideoVDP, falls short of the best."""
    tested = as_tensor(as_rgb(image))
    original = as_tensor(as_rgb(reference))
    with _CVVDP_IN_USE:
        quality, _ = _cvvdp_model(viewing).predict(tested, original, dim_order="BCHW")
    return _BEST_QUALITY - float(quality)


def _not_about_units(record: logging.LogRecord) -> bool:
    """cvvdp takes any picture under 1 cd/m2 for one in the wrong units, and says so each time."""
    return "mean color value is less" not in str(record.msg)


@functools.cache
def _cvvdp_model(viewing: Viewing) -> pycvvdp.cvvdp:
    import pycvvdp
    import torch

    logging.root.addFilter(_not_about_units)
    return pycvvdp.cvvdp(
        display_photometry=pycvvdp.vvdp_display_photo_eotf(
            viewing.peak_luminance, E_ambient=viewing.ambient_lux
        ),
        display_geometry=pycvvdp.vvdp_display_geometry((1920, 1080), ppd=viewing.pixels_per_degree),
        device=torch.device("cpu"),
        quiet=True,
    )
