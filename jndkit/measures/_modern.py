"""Modern measures, from their own packages, each turned into a distance.

All get floats in 0-1 and are never rounded to 8 bits. Only the packages that offer nothing else
compute in float32.
"""

import contextlib
import functools
import importlib.metadata
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError, first_line
from .._pixels import as_rgb
from ..study import Viewing
from ._measure import require_size


class Unavailable(InputError):
    """The measure's package or weights are missing. `status` says which, for a table's row."""

    def __init__(self, message: str, status: str) -> None:
        super().__init__(message)
        self.status = status


def _tensor(image: np.ndarray, dtype: Any = np.float64) -> Any:
    import torch

    return (
        torch.from_numpy((np.atleast_3d(image) / 255).astype(dtype))
        .permute(2, 0, 1)[None]
        .contiguous()
    )


def _one_channel_if_grey(reference: np.ndarray, image: np.ndarray) -> list[Any]:
    """For measures that average over channels, this gives the same value at a third of the cost."""
    pair = np.stack([np.atleast_3d(reference), np.atleast_3d(image)])
    return [_tensor(one) for one in (pair[..., :1] if (pair == pair[..., :1]).all() else pair)]


def _ms_ssim(reference: np.ndarray, image: np.ndarray, viewing: Viewing) -> float:
    import piq

    # In float32 the result is over 10% off near threshold.
    return 1 - float(piq.multi_scale_ssim(*_one_channel_if_grey(reference, image)))


def _gmsd(reference: np.ndarray, image: np.ndarray, viewing: Viewing) -> float:
    import piq

    return float(piq.gmsd(_tensor(reference), _tensor(image)))


def _haarpsi(reference: np.ndarray, image: np.ndarray, viewing: Viewing) -> float:
    import piq

    return max(1 - float(piq.haarpsi(_tensor(reference), _tensor(image))), 0)


def _nlpd(reference: np.ndarray, image: np.ndarray, viewing: Viewing) -> float:
    import plenoptic

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "NLPD was designed for grayscale")
        # The default epsilon puts identical images 1e-5 apart.
        return float(
            plenoptic.metric.nlpd(*_one_channel_if_grey(reference, image), epsilon=0).mean()
        )


def _ciede2000(reference: np.ndarray, image: np.ndarray, viewing: Viewing) -> float:
    from skimage.color import deltaE_ciede2000, rgb2lab

    first, second = as_rgb(reference), as_rgb(image)
    changed = (first != second).any(axis=2)
    differences = deltaE_ciede2000(rgb2lab(first[changed] / 255), rgb2lab(second[changed] / 255))
    return float(differences.sum() / changed.size)


def _flip(reference: np.ndarray, image: np.ndarray, viewing: Viewing) -> float:
    import flip_evaluator

    pair = [np.ascontiguousarray(as_rgb(one) / 255, np.float32) for one in (reference, image)]
    settings = {"ppd": float(viewing.pixels_per_degree)}
    return float(flip_evaluator.evaluate(*pair, "LDR", applyMagma=False, parameters=settings)[1])


def _cvvdp(reference: np.ndarray, image: np.ndarray, viewing: Viewing) -> float:
    pair = [_tensor(as_rgb(one), np.float32) for one in (image, reference)]
    return 10 - float(_cvvdp_model(viewing).predict(*pair, dim_order="BCHW")[0])


@functools.cache
def _cvvdp_model(viewing: Viewing) -> Any:
    import pycvvdp
    import torch

    return pycvvdp.cvvdp(
        display_photometry=pycvvdp.vvdp_display_photo_eotf(
            viewing.peak_luminance, E_ambient=viewing.ambient_lux
        ),
        display_geometry=pycvvdp.vvdp_display_geometry((1920, 1080), ppd=viewing.pixels_per_degree),
        device=torch.device("cpu"),
        quiet=True,
    )


def _learned(name: str, reference: np.ndarray, image: np.ndarray, viewing: Viewing) -> float:
    import torch

    with torch.inference_mode():
        value = backbone(name)(*(_tensor(as_rgb(one), np.float32) for one in (reference, image)))
    return max(float(value), 0)


@functools.cache
def backbone(name: str) -> Any:
    import piq

    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")  # piq calls torchvision in a way that it has deprecated
            return getattr(piq, name.upper())().eval()
    except (OSError, RuntimeError) as error:
        raise Unavailable(
            f"{name} needs VGG-16 weights, which did not download ({first_line(error)}). "
            "Check the connection.",
            "weights unavailable",
        ) from error


def backbone_is_downloaded() -> bool:
    import torch

    return any((Path(torch.hub.get_dir()) / "checkpoints").glob("vgg16-*.pth"))


@dataclass(frozen=True)
class Modern:
    function: Callable[[np.ndarray, np.ndarray, Viewing], float]
    package: str
    smallest: int = 1

    def version(self, name: str) -> str:
        try:
            return importlib.metadata.version(self.package)
        except importlib.metadata.PackageNotFoundError:
            raise Unavailable(
                f"{name} needs a package that is not installed. Run: pip install {self.package}",
                f"not installed: pip install {self.package}",
            ) from None

    def __call__(
        self, name: str, viewing: Viewing, reference: np.ndarray, image: np.ndarray
    ) -> float:
        require_size(name, reference, self.smallest)
        return self.function(reference, image, viewing)


LEARNED = ("lpips", "dists")
MODERN = {
    "ms_ssim": Modern(_ms_ssim, "piq", 161),
    "ciede2000": Modern(_ciede2000, "scikit-image"),
    "gmsd": Modern(_gmsd, "piq", 4),
    "haarpsi": Modern(_haarpsi, "piq", 16),
    "nlpd": Modern(_nlpd, "plenoptic", 65),
    "flip": Modern(_flip, "flip-evaluator"),
    "cvvdp": Modern(_cvvdp, "cvvdp", 8),
    **{name: Modern(functools.partial(_learned, name), "piq", 32) for name in LEARNED},
}
