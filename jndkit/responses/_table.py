"""The responses table, format 1: `participant, image, direction, scale, gave_up`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from .._errors import InputError
from .._files import PathLike
from ..stimuli._protocol import GUARD
from . import _cells
from ._sheets import Header

COLUMNS = ["participant", "image", "direction", "scale", "gave_up"]
SIMULATED = "simulated cohort"


def read_responses(
    source: PathLike | pd.DataFrame, columns: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Read answers: `participant, image, direction, scale, gave_up`, one row a trial.

    Parameters
    ----------
    source : a CSV, TSV, xlsx or JSON-lines file of up to 200 MB, a folder of such files, or a
        DataFrame. In a folder, a file with no participant column is named after its participant.
    columns : what the file calls our columns, such as `{"participant": "WorkerId"}`

    Other columns are kept. For a give-up, `scale` is the largest one shown, and NaN means the
    ray's limit. A scale of `inf` is a give-up.
    """
    folder = isinstance(source, str | Path) and Path(source).expanduser().is_dir()
    optional = ["gave_up", "participant"] if folder else ["gave_up"]
    header = Header([name for name in COLUMNS if name not in optional], optional, columns)
    table = _cells.read_cells(source, header)

    direction = _cells.names(table, "direction")
    guard = direction.str.casefold() == GUARD
    scale = _cells.numbers(table, "scale")
    gave_up = scale == np.inf
    if "gave_up" in table:
        gave_up |= _cells.flags(table, "gave_up", empty_is_no=True)
    elif like := [name for name in table if name.casefold().startswith(("gave", "give", "censor"))]:
        raise InputError(
            f"The responses have a column {like[0]!r} but no gave_up. If it marks give-ups, rename "
            "or map it; if not, add an empty gave_up column."
        )
    if (bad := scale < 0).any():
        _cells.refuse(table, bad, "scale", "A scale cannot be negative.")
    if (bad := scale.isna() & ~gave_up).any():
        _cells.refuse(table, bad, "scale", "Give the scale, or mark the trial in gave_up.")

    tidy = table.assign(
        participant=_cells.names(table, "participant"),
        image=_cells.names(table, "image", optional=guard),
        direction=direction.mask(guard, GUARD),
        scale=scale.mask(scale == np.inf),
        gave_up=gave_up,
    )
    refuse_repeats(tidy)
    return tidy[COLUMNS + [name for name in tidy.columns if name not in COLUMNS]]


def refuse_repeats(table: pd.DataFrame) -> None:
    trials = table.loc[table["direction"] != GUARD, COLUMNS[:3]]
    repeated = trials[trials.duplicated()]
    if len(repeated):
        who, image, direction = repeated.iloc[0]
        first = trials.index[(trials == repeated.iloc[0]).all(axis=1)][0]
        raise InputError(
            f"{_cells.place(table, repeated.index[0])}: participant {who!r} answers {image}, "
            f"{direction} a second time (first in {_cells.place(table, first)}). Keep one answer."
        )


def stamped(table: pd.DataFrame, simulated: bool, network: str | None = None) -> pd.DataFrame:
    """A table that rests on simulated answers or on a network says so in every row."""
    marks = {"responses": simulated and SIMULATED, "network": network}
    return table.assign(**{name: mark for name, mark in marks.items() if mark})


def is_simulated(table: pd.DataFrame) -> bool:
    """The mark is a column, so that it survives export and import."""
    return "responses" in table and bool((table["responses"] == SIMULATED).any())
