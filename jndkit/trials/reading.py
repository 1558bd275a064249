"""The trials table, format 1: `participant, image, direction, scale`, and what was answered."""

import numpy as np
import pandas as pd

from ..core import InputError, warn
from ..responses import cells
from ..responses.answers import SHOWN
from ..responses.either import TRIAL_COLUMNS, saved_once
from ..responses.tables import (
    ColumnMapping,
    Source,
    columns_first,
    kept_rows,
    ours_to_theirs,
    place,
    read_table,
    trial_rows,
)
from ..stimuli.protocol import GUARD
from . import exports, tallies


def read_trials(source: Source, columns: ColumnMapping = None) -> pd.DataFrame:
    """Read forced-choice or yes/no trials, one row for each trial.

    The outcome is `correct` for a forced choice, or `present` and `response` for yes/no.
    PsychoPy's `<component>.corr` stands in for `correct`, and tallies of `n_correct` in `n_total`
    become the trials that they count. Time-outs and rows without an outcome are left out, with a
    warning. A trial without the change may have an empty `scale`.

    Parameters
    ----------
    source : path or DataFrame
        A file, folder or table, as for `read_responses`. A participant may have several files.
    columns : dict, optional
        What the file calls jndkit's columns, such as `{"scale": "stairs.intensity"}`.

    Returns
    -------
    DataFrame
        `participant`, `image`, `direction`, `scale` in steps of the ray, the outcome as booleans,
        and then the file's other columns. Yes/no trials get a column `correct` too.

    Examples
    --------
    >>> saved = pd.DataFrame({"level": [4, 8], "key_resp.corr": [0, 1]})
    >>> saved = saved.assign(participant="a", image="cat", direction="blur")
    >>> read_trials(saved, columns={"scale": "level"})
      participant image direction  scale  correct
    0           a   cat      blur    4.0    False
    1           a   cat      blur    8.0     True
    """
    table = read_table(source, required=SHOWN, optional=TRIAL_COLUMNS, columns=columns)
    mapping = ours_to_theirs(columns, [*SHOWN, *TRIAL_COLUMNS])
    if tallies.holds_tallies(table):
        table = tallies.as_trials(table)
    elif "correct" not in mapping and "response" not in mapping:
        score = exports.psychopy_outcome(table)
        if score:
            table = table.rename(columns={"correct": "correct_original", score: "correct"})
            mapping["correct"] = score
    if "correct" not in table and not {"present", "response"} <= set(table.columns):
        raise InputError(
            "The trials have no column correct, nor both present and response, nor tallies in "
            "n_correct and n_total. Rename the column, or pass a column mapping."
        )
    outcome = "correct" if "correct" in table else "response"
    their_outcome = mapping.get(outcome, outcome)
    table = saved_once(_answered_trials(table, outcome))
    exports.refuse_button_places(table, outcome, their_outcome)
    exports.refuse_right_keys(table)
    if outcome == "correct":
        table = exports.without_timeouts(table, _correct(table), their_outcome)
    tallies.warn_of_counts(table, outcome)

    direction = cells.in_one_spelling(cells.names(table, "direction"))
    is_catch = direction.str.casefold() == GUARD
    outcomes = _outcomes(table)
    tidy = table.drop(columns="gave_up", errors="ignore").assign(
        scale=_scales(table, outcomes, is_catch),
        participant=cells.participants(table),
        image=cells.in_one_spelling(cells.names(table, "image", optional=is_catch)),
        direction=direction.mask(is_catch, GUARD),
    )
    tidy[outcomes.columns] = outcomes
    if "chance" in table:
        chance = cells.numbers(table, "chance")
        remedy = "Expected 1 over the number of alternatives."
        cells.check(table, (chance < 0) | (chance > 0.5), "chance", remedy)
        tidy["chance"] = chance
    return columns_first(tidy, [*SHOWN, *outcomes.columns])


def _answered_trials(table: pd.DataFrame, outcome: str) -> pd.DataFrame:
    table = trial_rows(table, names=["image", "direction"], answer=[outcome])
    blank = cells.is_empty(table[outcome])
    if blank.all():
        raise InputError(f"The trials' column {outcome} is empty. Map the one that holds answers.")
    if blank.any():
        first = place(table, table.index[blank][0])
        warn(f"Rows with nothing under {outcome} are left out: {blank.sum()}. The first: {first}.")
    return kept_rows(table, ~blank)


def _outcomes(table: pd.DataFrame) -> pd.DataFrame:
    """`correct` for a forced choice, and `present, response, correct` for yes/no."""
    if "present" not in table:
        return pd.DataFrame({"correct": _correct(table)})
    present = _presence(table, "present")
    if "correct" in table:  # then `response` may well hold the names of keys
        correct = _correct(table)
        response = present == correct
    else:
        response = _presence(table, "response")
        correct = present == response
    return pd.DataFrame({"present": present, "response": response, "correct": correct})


def _correct(table: pd.DataFrame) -> pd.Series:
    return cells.flags(table, "correct", correct=True, incorrect=False)


def _presence(table: pd.DataFrame, column: str) -> pd.Series:
    return cells.flags(table, column, present=True, absent=False, different=True, same=False)


def _scales(table: pd.DataFrame, outcomes: pd.DataFrame, is_catch: pd.Series) -> pd.Series:
    """The scale is 0 where a catch trial, or a trial without the change, leaves it empty."""
    scale = cells.numbers(table, "scale")
    may_be_empty = is_catch
    if "present" in outcomes:
        may_be_empty = is_catch | ~outcomes["present"]
    scale = scale.mask(scale.isna() & may_be_empty, 0)
    valid = np.isfinite(scale) & (scale >= 0)
    cells.check(table, ~valid, "scale", "Expected the scale shown: 0 or more, and no logarithm.")
    return scale
