"""How often kappa's 95% interval holds the truth, for small simulated cohorts.

python scripts/interval_coverage.py [COHORTS]
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from jndkit.analysis import estimators
from jndkit.analysis.condition import condition_number
from jndkit.analysis.rays import ESTIMATORS, resampled
from jndkit.study.simulation import correlated_normals

LIMIT = 128
MEDIAN = 25  # the true threshold scale on every ray
PERSONAL_SHARE = 0.3  # of the variance of log thresholds
SIZES = (2, 3, 4, 5, 6, 10, 42)
ALL = max(SIZES)


class Case(NamedTuple):
    """Each list has an entry for each ray."""

    units: list[float]  # the measure's value for one step of scale
    spreads: list[float]  # the standard deviation of people's log thresholds
    answers: list[int]  # how many people answer at most


CASES = {
    "Two rays": Case([1, 1], [0.4] * 2, [ALL] * 2),
    "Ten rays": Case([1] * 10, [0.4] * 10, [ALL] * 10),
    "One noisy ray of six": Case([1] * 6, [0.8] + [0.1] * 5, [ALL] * 6),
    "Unequal answers: 2, 3, all, all": Case([1] * 4, [0.4] * 4, [2, 3, ALL, ALL]),
    "Kappa is 4": Case([1, 2, 4], [0.4] * 3, [ALL] * 3),
}


def estimate(estimator: str, thresholds: np.ndarray, weights: np.ndarray) -> estimators.Estimate:
    scale = np.minimum(thresholds, LIMIT)
    gave_up = thresholds > LIMIT
    if estimator == "lognormal":
        return estimators.lognormal(scale, gave_up, weights, LIMIT)
    return getattr(estimators, estimator)(scale, gave_up, weights)


def true_kappa(case: Case, estimator: str) -> float:
    share = 0.25 if estimator == "first_quartile" else 0.5
    distances = np.array(case.units) * np.exp(ndtri(share) * np.array(case.spreads))
    return distances.max() / distances.min()


def holds_truth(case: Case, estimator: str, answers: np.ndarray, weights: np.ndarray) -> float:
    """1 or 0 for one cohort, whose `answers` are people x rays. NaN if it gets no interval."""
    counts = np.minimum(case.answers, len(answers))
    found = [
        estimate(estimator, answers[:count, ray], weights[:, :count])
        for ray, count in enumerate(counts)
    ]
    row = condition_number(
        values=np.array([one.value for one in found]) * np.array(case.units)[:, None],
        bound=np.array([one.is_bound[0] for one in found]),
        names=[f"ray {ray}" for ray in range(len(counts))],
        counts=counts,
    )
    if np.isnan(row.noise_floor):
        return np.nan
    truth = true_kappa(case, estimator)
    return float(row.ci_low <= truth + 1e-9 and not row.ci_high < truth)


def coverage(name_of_case: str, people: int, cohorts: int) -> pd.Series:
    """For each estimator, the share of the intervals that hold the true kappa."""
    case = CASES[name_of_case]
    rng = np.random.default_rng(people)
    weights = resampled(people, 400, seed=0)
    rows = []
    for _ in range(cohorts):
        scores = correlated_normals(rng, people, len(case.units), PERSONAL_SHARE)
        thresholds = MEDIAN * np.exp(np.array(case.spreads) * scores)
        answers = np.maximum(np.rint(thresholds), 1)
        rows.append({name: holds_truth(case, name, answers, weights) for name in ESTIMATORS})
    return pd.DataFrame(rows).mean()


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    worst = pd.DataFrame(index=list(CASES), columns=SIZES, dtype=float)
    for name in CASES:
        for people in SIZES:
            worst.loc[name, people] = coverage(name, people, count).min()
    print(f"The least of the four estimators, over {count} cohorts of each size:\n")
    print((100 * worst).to_markdown(floatfmt=".1f"))
