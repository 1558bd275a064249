"""Modern measures, from their own packages, each turned into a distance.

All get floats in 0-1 and are never rounded to 8 bits. They compute in float64, but for the
packages that offer nothing else.
"""

import functools
import logging
import threading
import warnings
from typing import Any

import numpy as np

from ..core import Viewing, as_rgb
from ..core.pixels import as_tensor

_CVVDP_IN_USE = threading.Lock()  # its model keeps a picture's pyramid in itself
_FILTERS_IN_USE = threading.Lock()  # the filters of warnings belong to the whole process


def _one_channel_if_grey(reference: np.ndarray, image: np.ndarray) -> list[Any]:
    """For measures that average over channels, this gives the same value at a third of the cost."""
    pair = np.stack([np.atleast_3d(reference), np.atleast_3d(image)])
    return [
        as_tensor(one, float) for one in (pair[..., :1] if (pair == pair[..., :1]).all() else pair)
    ]


def gmsd(reference: np.ndarray, image: np.ndarray) -> float:
    import piq

    return float(piq.gmsd(as_tensor(reference, float), as_tensor(image, float)))


def haarpsi(reference: np.ndarray, image: np.ndarray) -> float:
    import piq

    return max(1 - float(piq.haarpsi(as_tensor(reference, float), as_tensor(image, float))), 0)


def nlpd(reference: np.ndarray, image: np.ndarray) -> float:
    import plenoptic

    with _FILTERS_IN_USE, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "NLPD was designed for grayscale")
        # The default epsilon puts identical images 1e-5 apart.
        return float(
            plenoptic.metric.nlpd(*_one_channel_if_grey(reference, image), epsilon=0).mean()
        )


def ciede2000(reference: np.ndarray, image: np.ndarray) -> float:
    from skimage.color import deltaE_ciede2000, rgb2lab

    first, second = as_rgb(reference), as_rgb(image)
    changed = (first != second).any(axis=2)
    differences = deltaE_ciede2000(rgb2lab(first[changed] / 255), rgb2lab(second[changed] / 255))
    return float(differences.sum() / changed.size)


def flip(reference: np.ndarray, image: np.ndarray, viewing: Viewing) -> float:
    import flip_evaluator

    pair = [np.ascontiguousarray(as_rgb(one) / 255, np.float32) for one in (reference, image)]
    settings = {"ppd": float(viewing.pixels_per_degree)}
    return float(flip_evaluator.evaluate(*pair, "LDR", applyMagma=False, parameters=settings)[1])


def cvvdp(reference: np.ndarray, image: np.ndarray, viewing: Viewing) -> float:
    pair = [as_tensor(as_rgb(one)) for one in (image, reference)]
    with _CVVDP_IN_USE:
        return 10 - float(_cvvdp_model(viewing).predict(*pair, dim_order="BCHW")[0])


def _not_about_units(record: logging.LogRecord) -> bool:
    """cvvdp takes any picture under 1 cd/m2 for one in the wrong units, and says so each time."""
    return "mean color value is less" not in str(record.msg)


@functools.cache
def _cvvdp_model(viewing: Viewing) -> Any:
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
