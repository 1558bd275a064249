"""The responses table, format 1: `participant, image, direction, scale, gave_up`."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..core import InputError, PathLike
from ..stimuli.protocol import GUARD
from . import cells
from .tables import place, plain, read_table, trial_rows

COLUMNS = ["participant", "image", "direction", "scale", "gave_up"]
DB = 20 / np.log(10)  # decibels in one natural logarithm, as in `standard_error_db`
_GIVING_UP = r"g[ai]v(e|es|en|ing)?up|censor|surrender|^gave$"


def read_responses(
    source: PathLike | pd.DataFrame, columns: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Read answers: `participant, image, direction, scale, gave_up`, one row a trial.

    Parameters
    ----------
    source : a CSV, TSV, xlsx or JSON file of up to 200 MB, a folder of such files, or a
        DataFrame. In a folder, a file with no participant column is named after its participant.
    columns : what the file calls our columns, such as `{"participant": "WorkerId"}`

    Rows that are no trials, such as PsychoPy's and jsPsych's instruction screens, are skipped.
    Other columns are kept. For a give-up, `scale` is the largest one shown, and NaN means the
    ray's limit. A scale of `inf` is a give-up.
    """
    table = read_table(source, COLUMNS[:4], ["gave_up"], columns)
    table = trial_rows(table, ["image", "direction"], ["scale"])

    direction = cells.names(table, "direction")
    guard = direction.str.casefold() == GUARD
    scale = cells.numbers(table, "scale")
    gave_up = scale == np.inf
    if "gave_up" in table:
        gave_up |= cells.flags(table, "gave_up", empty_is_no=True)
    elif like := [name for name in table if re.search(_GIVING_UP, plain(name))]:
        raise InputError(
            f"The responses have a column {like[0]!r} but no gave_up. If it marks give-ups, rename "
            "or map it; if not, add an empty gave_up column."
        )
    if (bad := scale < 0).any():
        cells.refuse(table, bad, "scale", "A scale cannot be negative.")
    if (bad := scale.isna() & ~gave_up).any():
        cells.refuse(table, bad, "scale", "Give the scale, or mark the trial in gave_up.")

    tidy = table.assign(
        participant=cells.names(table, "participant"),
        image=cells.names(table, "image", optional=guard),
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
            f"{place(table, repeated.index[0])}: participant {who!r} answers {image}, "
            f"{direction} a second time (first in {place(table, first)}). Keep one answer."
        )
