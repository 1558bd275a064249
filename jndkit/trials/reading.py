"""The trials table, format 1: `participant, image, direction, scale`, and what was answered."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..core import InputError, PathLike, listing, warn
from ..responses import cells
from ..responses.either import OUTCOMES, SHOWN, kept_rows, psychopy_scores, saved_once
from ..responses.tables import place, read_table, trial_rows
from ..stimuli.protocol import GUARD

_PRESENCE = {"present": True, "absent": False, "different": True, "same": False}


def read_trials(
    source: PathLike | pd.DataFrame, columns: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Read trials: `participant, image, direction, scale`, and the outcome, one row a trial.

    The outcome is `correct` for a forced choice, or `present` and `response` for yes/no. It takes
    the files and the `columns` of `read_responses`; a participant may have several files.

    PsychoPy's `<component>.corr` stands in for `correct`. Rows without an outcome are left out,
    with a warning. A trial without the change may have an empty `scale`.
    """
    return _trials(read_table(source, SHOWN, [*OUTCOMES, "chance"], columns))


def _trials(table: pd.DataFrame) -> pd.DataFrame:
    if "correct" not in table and not {"present", "response"} <= set(table):
        if len(scores := psychopy_scores(table)) != 1:
            found = f"Several columns could hold it: {listing(scores)}. " if scores else ""
            raise InputError(
                f"The trials have no column correct, nor both present and response. {found}"
                "Rename the column, or pass a column mapping."
            )
        table = table.rename(columns={scores[0]: "correct"})
    outcome = "correct" if "correct" in table else "response"
    table = trial_rows(table, ["image", "direction"], [outcome])
    blank = table[outcome].isna() | table[outcome].astype(str).str.fullmatch(r"(?i)|none|null|nan?")
    if blank.all():
        raise InputError(f"The trials' column {outcome} is empty. Map the one that holds answers.")
    if blank.any():
        first = place(table, table.index[blank][0])
        warn(f"Rows with nothing under {outcome} are left out: {blank.sum()}. The first: {first}.")
    table = saved_once(kept_rows(table, ~blank))

    direction = cells.names(table, "direction")
    guard = direction.str.casefold() == GUARD
    scale, found_outcome = cells.numbers(table, "scale"), _outcome(table)
    if "present" in found_outcome:
        scale = scale.mask(scale.isna() & ~found_outcome["present"], 0)
    if (bad := ~(np.isfinite(scale) & (scale >= 0)) & ~(guard & scale.isna())).any():
        cells.refuse(table, bad, "scale", "Expected the scale shown: 0 or more, and no logarithm.")
    tidy = table.drop(columns="gave_up", errors="ignore").assign(
        participant=cells.names(table, "participant"),
        image=cells.names(table, "image", optional=guard),
        direction=direction.mask(guard, GUARD),
        scale=scale.fillna(0),
        **found_outcome,
    )
    if "chance" in table:
        tidy["chance"] = chance = cells.numbers(table, "chance")
        if (bad := (chance < 0) | (chance > 0.5)).any():
            cells.refuse(table, bad, "chance", "Expected 1 over the number of alternatives.")
    first_columns = [*SHOWN, *found_outcome]
    return tidy[first_columns + [name for name in tidy if name not in first_columns]]


def _outcome(table: pd.DataFrame) -> dict[str, pd.Series]:
    if "present" not in table:
        return {"correct": cells.flags(table, "correct", False, correct=True, incorrect=False)}
    present = cells.flags(table, "present", False, **_PRESENCE)
    if "correct" in table:  # then `response` may well hold the names of keys
        response = present == cells.flags(table, "correct", False, correct=True, incorrect=False)
    else:
        response = cells.flags(table, "response", False, **_PRESENCE)
    return {"present": present, "response": response, "correct": present == response}
