"""The built-in measures. Each fact about a measure stands in its row, and nowhere else."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from . import _emd, _learned, _modern, _ms_ssim, _norms, _ssim, _vision, dnn


@dataclass(frozen=True)
class Row:
    label: str
    function: Callable[..., float]  # of float64 arrays in 0-255, and of the keyword that it `needs`
    fast_ladder: Callable[..., np.ndarray] | None = None  # the same along a ray; without it, costly
    needs: str = ""  # "viewing" or "network"
    smallest: int = 1  # pixels a side
    package: str = ""  # one that may be missing, or whose version may change the values
    fitted_on: str = "nothing"
    fitted: tuple[
        str, ...
    ] = ()  # jndkit's data sets that it was fitted to, and cannot be ranked on
    seen: tuple[str, ...] = ()  # those that only went into a part of it, among much else
    weights: bool = False  # whether it must download VGG-16


def _norm(p: float) -> Row:
    label = f"pixel {p:g}-norm".replace("inf", "∞")
    return Row(label, partial(_norms.p_norm, p), partial(_norms.p_norm_ladder, p))


def _deep(label: str, p: float) -> Row:
    return Row(label, partial(dnn.distance, p), needs="network", fitted_on="class labels")


CASTLECSF = ("modelfest", "colorfest", "wuerger2020_colour", "wuerger2020_light")
_rated = partial(Row, fitted_on="other judgements")
_vgg = partial(_rated, smallest=32, weights=True)

TABLE = {
    **{f"l{p}": _norm(p) for p in (0, 1, 2, 3, np.inf)},
    "emd": Row("EMD", _emd.emd, _emd.emd_ladder),
    "ssim": Row("1 − SSIM", _ssim.ssim, _ssim.ssim_ladder, smallest=7),
    "dnn_l1": _deep("DNN 1-norm", 1),
    "dnn_l2": _deep("DNN 2-norm", 2),
    "dnn_linf": _deep("DNN ∞-norm", np.inf),
    "standard_a": Row(
        "Standard A",
        _vision.standard_a,
        needs="viewing",
        fitted_on="ModelFest",
        fitted=("modelfest",),
    ),
    "visibility": Row(
        "visibility", _vision.visibility, needs="viewing", fitted_on="what its fit names"
    ),
    "ms_ssim": _rated("1 − MS-SSIM", _ms_ssim.ms_ssim, smallest=161),
    "ciede2000": _rated("CIEDE2000", _modern.ciede2000, package="scikit-image"),
    "gmsd": _rated("GMSD", _modern.gmsd, smallest=4, package="piq"),
    "haarpsi": _rated("1 − HaarPSI", _modern.haarpsi, smallest=16, package="piq"),
    "nlpd": _rated("NLPD", _modern.nlpd, smallest=65, package="plenoptic"),
    "flip": _rated("FLIP", _modern.flip, needs="viewing", package="flip-evaluator"),
    "cvvdp": Row(
        "ColorVideoVDP",
        _modern.cvvdp,
        needs="viewing",
        smallest=8,
        package="cvvdp",
        fitted_on="quality ratings; its sensitivity is castleCSF",
        seen=CASTLECSF,
    ),
    "lpips": _vgg("LPIPS", _learned.lpips, package="lpips"),
    "dists": _vgg("DISTS", _learned.dists, package="DISTS-pytorch"),
}
CLASSICAL = ("l1", "l2", "l3", "linf", "emd", "ssim")
PAPER_MEASURES = (*CLASSICAL, *dnn.NORMS)


def norm_power(name: str) -> float | None:
    found = re.fullmatch(r"l(inf|\d+\.?\d*|\.\d+)", name)
    return float(found[1]) if found else None


def row(name: str) -> Row | None:
    """A built-in measure's row. Any pixel norm `l<p>` has one."""
    return TABLE.get(name) if (p := norm_power(name)) is None else _norm(p)


def label(name: str) -> str:
    return found.label if (found := row(name)) else name
