"""Modern measures, from their own packages, each turned into a distance.

All get floats in 0-1 and are never rounded to 8 bits. They compute in float64, but for
LPIPS and the packages that offer nothing else.
"""

import contextlib
import functools
import io
import logging
import threading
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from ..core import InputError, Viewing, as_rgb, first_line
from ..core.pixels import as_tensor

_CVVDP_IN_USE = threading.Lock()  # its model keeps a picture's pyramid in itself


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

    with warnings.catch_warnings():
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


def learned(name: str, reference: np.ndarray, image: np.ndarray) -> float:
    import torch

    # Near threshold DISTS is a difference of nearly equal sums, which in float32 is only noise.
    pair = [
        as_tensor(as_rgb(one), float if name == "dists" else "f4") for one in (reference, image)
    ]
    with torch.no_grad():
        value = backbone(name).to(pair[0].dtype)(*pair)
    return max(float(value), 0)


@functools.cache
def backbone(name: str) -> Any:
    import piq

    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")  # piq calls torchvision in a way that it has deprecated
            return getattr(piq, name.upper())().eval()
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"{name} needs VGG-16 weights, which did not download ({first_line(error)}). "
            "Check the connection."
        ) from error


def backbone_is_downloaded() -> bool:
    import torch

    return any((Path(torch.hub.get_dir()) / "checkpoints").glob("vgg16-*.pth"))
