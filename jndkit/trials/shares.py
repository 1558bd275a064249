"""Testing a share correct against guessing, when both people and pictures are samples."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ..analysis.estimators import wilson

CHANCE = 0.5
MARGIN = 0.1  # a share correct within this of chance counts as invisible
_LEVEL = 0.05  # of the tests

_COHORTS = 300  # simulated for each size of a plan
_MOST_PLANNED_PICTURES = 200  # more would add time, and no power
_AMPLE_POWER = 0.95


@dataclass(frozen=True)
class ShareTest:
    """The share correct, its 95% interval, the p of the equivalence test, and the verdict."""

    correct: float
    ci_low: float
    ci_high: float
    p_equivalent: float
    verdict: str


def share_test(trials: pd.DataFrame, margin: float) -> ShareTest:
    """Test one attack's trials: `participant, image, correct`."""
    people, _ = pd.factorize(trials["participant"])
    pictures, _ = pd.factorize(trials["image"])
    return _share_test(trials["correct"].to_numpy(float), people, pictures, margin)


def _share_test(
    correct: np.ndarray, people: np.ndarray, pictures: np.ndarray, margin: float
) -> ShareTest:
    """`people` and `pictures` number each trial's participant and picture, from 0."""
    share = correct.mean()
    effective_trials = _effective_trials(correct, people, pictures)
    freedom = _degrees_of_freedom(people, pictures)
    low, high = wilson(share, effective_trials, stdtrit(freedom, 1 - _LEVEL / 2))

    # Two one-sided tests. The nearer edge of the margin gives the larger p, so it decides.
    edge = CHANCE + margin
    error_at_edge = np.sqrt(edge * (1 - edge) / effective_trials)
    p_equivalent = float(stdtr(freedom, (abs(share - CHANCE) - margin) / error_at_edge))

    if p_equivalent < _LEVEL:
        verdict = "invisible"
    elif low <= CHANCE <= high:
        verdict = "undecided"
    else:
        verdict = "visible"
    return ShareTest(share, low, high, p_equivalent, verdict)


def _effective_trials(correct: np.ndarray, people: np.ndarray, pictures: np.ndarray) -> float:
    """The number of independent trials whose share would vary as much as this one.

    Trials of one person resemble each other, and so do those of one picture. The variance is
    therefore clustered both ways: that by people, plus that by pictures, less that by the cells
    which both have counted. It is never taken as smaller than any simpler estimate.
    """
    share = correct.mean()
    if share in (0, 1):  # no trial differs from another, so nothing shows how they cluster
        return len(correct)
    by_people = _clustered_variance(correct, people)
    by_pictures = _clustered_variance(correct, pictures)
    by_cells = _clustered_variance(correct, people * (pictures.max() + 1) + pictures)
    by_trials = _clustered_variance(correct, np.arange(len(correct)))
    two_way = by_people + by_pictures - by_cells
    variance = max(two_way, by_people, by_pictures, by_cells, by_trials, 1e-300)
    return share * (1 - share) / variance


def _clustered_variance(correct: np.ndarray, cluster: np.ndarray) -> float:
    """The variance of the mean, if clusters are independent and their trials need not be."""
    clusters = len(np.unique(cluster))
    if clusters == 1:
        return 0
    residuals = np.bincount(cluster, weights=correct - correct.mean())
    return float(residuals @ residuals / len(correct) ** 2 * clusters / (clusters - 1))


def _degrees_of_freedom(people: np.ndarray, pictures: np.ndarray) -> int:
    """One less than the number of people or of pictures, whichever is smaller and not 1."""
    sizes = [size for size in (people.max() + 1, pictures.max() + 1) if size > 1]
    if not sizes:
        return max(len(people) - 1, 1)
    return min(sizes) - 1


def people_needed(
    pictures: int, repeats: int, margin: float, sizes: Iterable[int] = (3, 5, 8, 12, 20, 40, 80)
) -> pd.DataFrame:
    """`participants, power`: how often cohorts who only guess get the verdict "invisible"."""
    rng = np.random.default_rng(0)
    rows = []
    for size in sizes:
        design = (size, min(pictures, _MOST_PLANNED_PICTURES), repeats)
        person, picture, _ = np.indices(design).reshape(3, -1)
        verdicts = []
        for _ in range(_COHORTS):
            guesses = rng.integers(2, size=len(person))
            verdicts.append(_share_test(guesses, person, picture, margin).verdict)
        power = verdicts.count("invisible") / _COHORTS
        rows.append({"participants": size, "power": power})
        if power > _AMPLE_POWER:
            break
    return pd.DataFrame(rows)
