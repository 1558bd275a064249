"""From trials to thresholds: a responses table, which every analysis takes."""

from numbers import Real

import numpy as np
import pandas as pd

from ..core import InputError, PathLike, is_simulated, listing, marked, warn
from ..responses import cells
from ..responses.answers import COLUMNS
from ..stimuli.protocol import CATCH, GUARD
from . import psychometric
from .reading import read_trials

_KEY = COLUMNS[:3]
_FITTED = ["bound", "standard_error_db", "slope", "lapse", "chance", "trials"]


def fit_trials(trials: pd.DataFrame | PathLike, chance: float = 0.5) -> pd.DataFrame:
    """Fit a psychometric function for each participant and ray, and return a responses table.

    Parameters
    ----------
    trials : what `read_trials` takes or returns
    chance : the share correct by guessing, in a forced choice; a column `chance` overrides it

    `scale` is where the curve, without lapses, is halfway from chance to 1; for yes/no, where
    d' = 1. A threshold beyond the scales shown is set to the nearest of them. Its `bound` is then
    "upper", or "lower" with `gave_up` set. The other columns are `standard_error_db`, `slope`,
    `lapse`, `chance` (empty for yes/no) and `trials`. Each catch trial stays a row of its own, with
    the direction `guard`, the `bound` "catch", and `gave_up` if it was missed.

    >>> shown = pd.DataFrame({"scale": [4, 8, 16] * 100, "correct": [1, 1, 1, 0, 1, 1] * 50})
    >>> fit_trials(shown.assign(participant="a", image="cat", direction="blur")).bound[0]
    'point'
    """
    if not isinstance(chance, Real) or not 0 <= chance <= 0.5:
        raise InputError(f"chance is {chance!r}. Expected 1 over the number of alternatives.")
    table = read_trials(trials)
    table.attrs = {}
    table["chance"] = table["chance"].fillna(chance) if "chance" in table else float(chance)
    if "pixels_per_degree" in table:
        table["pixels_per_degree"] = cells.numbers(table, "pixels_per_degree")
    groups = table[table["direction"] != GUARD].groupby(_KEY, sort=False)
    if not groups.ngroups:
        raise InputError("All the trials are catch trials, so there is no threshold to fit.")
    rays = [_counts(key, rows) for key, rows in groups]
    answers = groups.size().rename("trials").reset_index()
    people = pd.factorize(answers["participant"])[0]
    threshold, error, slope, lapse = psychometric.fit(rays, people).T
    least, most = np.array([_range(counts) for counts in rays]).T
    answers = answers.assign(
        scale=np.clip(threshold, least, most),
        gave_up=threshold > most,
        bound=np.select([threshold > most, threshold < least], ["lower", "upper"], "point"),
        standard_error_db=error,
        slope=slope,
        lapse=lapse,
        chance=[counts.chance if counts.present is None else np.nan for counts in rays],
    )[COLUMNS + _FITTED]
    if len(keen := answers[answers["bound"] == "upper"]):
        warn(
            f"Thresholds below the smallest scale shown are set to that scale: {len(keen)}, on "
            f"{listing((keen.image + ' ' + keen.direction).unique())}."
        )
    for name, summary in {"pixels_per_degree": "median", "gamut": "first"}.items():
        if name in table:
            answers[name] = groups[name].agg(summary).to_numpy()
    if len(caught := catch_answers(table)):
        answers = pd.concat([answers, caught])
    if hashes := sorted(set(filter(None, table.get("stimuli_hash", pd.Series()).dropna()))):
        if len(hashes) > 1:
            raise InputError(f"The trials belong to several sets of stimuli: {listing(hashes)}.")
        answers["stimuli_hash"] = hashes[0]
    return marked(answers.reset_index(drop=True), is_simulated(table))


def catch_answers(trials: pd.DataFrame) -> pd.DataFrame:
    """Catch trials as rows of a responses table."""
    caught = trials[trials["direction"] == GUARD]
    return caught[COLUMNS[:4]].assign(gave_up=~caught["correct"].astype(bool), bound=CATCH)


def _counts(key: tuple[str, ...], rows: pd.DataFrame) -> psychometric.Counts:
    where = f"Participant {key[0]!r} on {key[1]}, {key[2]}"
    scale, chance = rows["scale"].to_numpy(), rows["chance"].unique()
    present = rows["present"].to_numpy() if "present" in rows else None
    if not (scale if present is None else scale[present]).any():
        raise InputError(f"{where} has no trial with a change. Remove those rows, or add some.")
    if len(chance) > 1:
        raise InputError(f"{where} has several values of chance. Fit each task by itself.")
    if present is None:
        return psychometric.counted(scale, rows["correct"].to_numpy(), chance[0])
    if (present & (scale > 0)).all():
        raise InputError(
            f"{where} has no trial without the change, so sight cannot be told from guessing. "
            "Give such trials the image and direction of their ray."
        )
    return psychometric.counted(scale, rows["response"].to_numpy(), present=present)


def _range(counts: psychometric.Counts) -> tuple[float, float]:
    shown = counts.scale if counts.present is None else counts.scale[counts.present]
    return shown[shown > 0].min(), shown.max()
