"""Tallies, as psignifit takes them: a row for each scale, with `n_correct` of `n_total` trials."""

import numpy as np
import pandas as pd

from ..core import InputError, listing, warn
from ..responses import cells
from ..responses.answers import SHOWN
from ..responses.either import psychopy_scores
from ..responses.tables import plain, rows_at, trial_rows

MOST_TRIALS = 1_000_000  # each becomes a row
# Other names for `n_total`, as `plain` spells them.
_NAMES_A_COUNT = {"ntotal", "ntrials", "numtrials", "trials", "total", "n", "count", "frequency"}


def holds_tallies(table: pd.DataFrame) -> bool:
    """Whether the rows count trials. Beside an outcome, `n_correct` is only a running score."""
    if "correct" in table:
        above_one = pd.to_numeric(table["correct"], errors="coerce") > 1
        return bool(_count_columns(table)) and above_one.any() and not psychopy_scores(table)
    has_outcome = {"present", "response"} <= set(table.columns) or psychopy_scores(table)
    return "n_correct" in table and not has_outcome


def as_trials(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each trial that the tallies count, with a column `correct`."""
    hits_name = "correct" if "correct" in table else "n_correct"
    candidates = _count_columns(table)
    if len(candidates) != 1:
        could_be = f" It could be: {listing(candidates)}." if candidates else ""
        raise InputError(
            f"The tallies in {hits_name} need a column n_total, with the number of trials in each "
            f"row.{could_be} Rename the column, or pass a column mapping."
        )
    [total_name] = candidates
    table = trial_rows(table, names=["image", "direction"], answer=[hits_name])
    hits = _whole_numbers(table, hits_name)
    total = _whole_numbers(table, total_name)
    cells.check(table, hits > total, hits_name, f"Expected at most {total_name}.")
    if not 0 < total.sum() <= MOST_TRIALS:
        raise InputError(
            f"The tallies count {total.sum():,.0f} trials. Expected 1 to {MOST_TRIALS:,}."
        )

    row_of_trial = np.repeat(np.arange(len(table)), total.astype(int))
    number_in_row = np.concatenate([np.arange(count) for count in total])
    trials = rows_at(table.drop(columns=[hits_name, total_name]), row_of_trial)
    trials["correct"] = number_in_row < hits[row_of_trial]
    return trials


def warn_of_counts(table: pd.DataFrame, outcome: str) -> None:
    """Warn if the rows look like a table of frequencies, with one row for each outcome."""
    for name in _count_columns(table):
        varies = pd.to_numeric(table[name], errors="coerce").nunique() > 1
        if varies and not table.filter([*SHOWN, "present", outcome]).duplicated().any():
            warn(
                f"Each row is read as one trial, though the column {name} may count several. If it "
                "does, give tallies: a row for each scale, with n_correct and n_total."
            )


def _count_columns(table: pd.DataFrame) -> list[str]:
    if "n_total" in table:
        return ["n_total"]
    return [name for name in table.columns if plain(name) in _NAMES_A_COUNT]


def _whole_numbers(table: pd.DataFrame, column: str) -> np.ndarray:
    values = cells.numbers(table, column)
    valid = np.isfinite(values) & (values >= 0) & (values == values.round())
    cells.check(table, ~valid, column, "Expected a number of trials, and no share or percentage.")
    return values.to_numpy()
