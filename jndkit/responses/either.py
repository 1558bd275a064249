"""Telling a table of single trials from a table of thresholds."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..core import PathLike, warn
from ..core.applications import provided
from ..stimuli.protocol import GUARD
from .answers import COLUMNS, read_responses
from .tables import read_table

SHOWN = COLUMNS[:4]
OUTCOMES = ["correct", "present", "response"]


def read_either(
    source: PathLike | pd.DataFrame, columns: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """A trials table or a responses table, whichever the source holds. `holds_trials` tells."""
    mapping = dict(columns or {})
    ours = mapping if set(mapping) <= {*COLUMNS, *OUTCOMES, "chance"} else mapping.values()
    if {*OUTCOMES, "chance"} & set(ours):
        return provided("read_trials")(source, columns)
    table = read_table(source, SHOWN, ["gave_up"], columns)
    names = {name.casefold() for name in table}
    scored = "correct" in names or {"present", "response"} <= names or psychopy_scores(table)
    if scored and "gave_up" not in table:
        real = ~table["direction"].fillna("").astype(str).str.casefold().isin([GUARD, ""])
        if "chosen" in table or table[real].duplicated(COLUMNS[:3]).any():
            return provided("read_trials")(table)
        warn(
            "The responses say what was correct, but hold one row for each participant and ray. "
            "They are read as thresholds. If they are trials, use jk.fit_trials."
        )
    return read_responses(saved_once(table))


def holds_trials(table: pd.DataFrame) -> bool:
    """Of a table that `read_either` returned."""
    return "gave_up" not in table


def psychopy_scores(table: pd.DataFrame) -> list[str]:
    """Recent versions write each score twice: as `keys.corr`, and as `loop.keys.corr`."""
    names = [name for name in table if name.endswith(".corr")]
    return [name for name in names if not any(name.endswith(f".{other}") for other in names)]


def saved_once(table: pd.DataFrame) -> pd.DataFrame:
    """The stand-alone page saves a run that was stopped, and later the whole of it."""
    if not {"trial", "answered_at", "stimuli_hash"} <= set(table):
        return table
    stamped = table["answered_at"].notna() & (table["answered_at"] != "")
    return kept_rows(table, ~(stamped & table.duplicated([*SHOWN, "trial", "answered_at"])))


def kept_rows(table: pd.DataFrame, kept: pd.Series) -> pd.DataFrame:
    """Some of the rows, which still know where in their files they stand."""
    if kept.all():
        return table
    part = table[kept].reset_index(drop=True)
    if places := table.attrs.get("places"):
        left = np.array(places.split("\0"))[kept.to_numpy()]
        part.attrs = table.attrs | {"rows": len(part), "places": "\0".join(left)}
    return part
