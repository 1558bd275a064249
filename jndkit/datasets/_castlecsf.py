"""Gabors of grey and of colour, from the collection behind castleCSF (Ashraf et al. 2024).

The source's "D65" background is slightly blue in sRGB. Here the same cone contrasts are put on a
neutral grey. The scale is the RMS of the three cone contrasts.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ..core import Viewing
from ..core.pixels import CONES
from ..stimuli.rays import ContrastRay
from ..study.generated import Condition
from ._render import dark_room, degrees
from ._set import DataSet, Files

_TABLE = "data_individual_merged.csv"
_FILES = Files(
    "castlecsf",
    "gfxdisp/castleCSF/f4b0b722af83001d7af979281e06ca642d36e4e8/data",
    {_TABLE: "383c3ed7c297c5be2a57844212badf2d7023c0b57a9c6fefa5b760e330e0c2b9"},
)
_COLOURS = {2: "grey", 3: "red_green", 4: "violet", 9: "grey", 10: "red_green", 11: "violet"}
_STIMULUS = ["col_dir_id", "s_frequency", "ge_sigma", "luminance"]
_SIDE = 256


def gabors(study: str, rows: str, viewing: Viewing, fewest: int, folder: Path) -> list[Condition]:
    """The conditions of `study` that `rows` picks, and that `fewest` observers or more saw.

    One whose mean threshold sRGB cannot show is left out.
    """
    table = pd.read_csv(folder / _TABLE, low_memory=False).query(f"dataset == '{study}' and {rows}")
    conditions = []
    for (colour, frequency, sigma, luminance), group in table.groupby(_STIMULUS):
        first = group.iloc[0]
        cones = np.array([first[f"{cone}_delta"] / first[cone] for cone in "LMS"])
        primaries = np.linalg.solve(CONES, cones / np.sqrt(np.mean(cones**2)))
        limit = 1 / np.abs(primaries).max()  # where a primary reaches black
        logs = group.groupby("observer")["log_cone_contrast"].mean()
        if len(logs) < fewest or 10 ** logs.mean() > limit:
            continue
        own = dark_room(viewing.pixels_per_degree, luminance)
        name = _COLOURS.get(colour, f"mixture{colour}")
        conditions.append(
            Condition(
                "grey",
                f"{name}_{frequency:g}cpd_{sigma:.2g}deg_{luminance:g}nit",
                partial(_ray, primaries, frequency, sigma, limit, own, own != viewing),
                (10**logs).mask(10**logs > limit, np.inf).to_dict(),
                {"colour": name, "frequency": frequency, "sigma": sigma, "luminance": luminance},
            )
        )
    return conditions


def _ray(
    primaries: np.ndarray, frequency: float, sigma: float, limit: float, own: Viewing, apart: bool
) -> ContrastRay:
    x, y = degrees(_SIDE, own.pixels_per_degree)
    pattern = np.exp(-(x**2 + y**2) / (2 * sigma**2)) * np.sin(2 * np.pi * frequency * y[:, :1])
    origin, direction = np.full((_SIDE, _SIDE, 3), 128.0), pattern[..., None] * primaries
    return ContrastRay(origin, direction, False, limit=limit, viewing=own if apart else None)


_COLORFEST, _WUERGER = dark_room(120, 40), dark_room(40, 20)
_COLLECTED = "; collected by Ashraf et al. (2024)"
_wuerger = partial(
    DataSet,
    task="4AFC detection",
    viewing=_WUERGER,
    licence="MIT",
    citation="Wuerger et al. (2020), doi:10.1167/jov.20.4.23" + _COLLECTED,
    files=_FILES,
)
_LIGHT = "0.2 <= luminance <= 2000 and s_frequency in (1, 4) and s_frequency * ge_sigma == 0.5"

SETS = [
    DataSet(
        name="colorfest",
        place=2,
        title="ColorFest: Gabors in seven directions of colour",
        task="2AFC detection",
        observers=3,
        viewing=_COLORFEST,
        licence="MIT",
        citation="Wuerger, Watson and Ahumada (2002), doi:10.1117/12.469512" + _COLLECTED,
        files=_FILES,
        load=partial(gabors, "colorfest", "luminance == 40", _COLORFEST, 1),
    ),
    _wuerger(
        name="wuerger2020_colour",
        place=3,
        title="Wuerger et al.: Gabors of three colours and many sizes",
        observers=25,
        load=partial(gabors, "hdr_csf", "luminance == 20 and ge_sigma <= 1", _WUERGER, 9),
    ),
    _wuerger(
        name="wuerger2020_light",
        place=4,
        title="Wuerger et al.: Gabors from 0.2 to 2000 cd/m²",
        observers=27,
        load=partial(gabors, "hdr_csf", _LIGHT, _WUERGER, 1),
    ),
]
