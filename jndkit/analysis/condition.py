"""The condition number kappa (the paper's equation 4), its noise floor and its interval.

At people's threshold a measure has one value for each direction. Kappa is the largest of these
over the smallest, so it is 1 for a measure that agrees with people. Noisy thresholds give a kappa
above 1 even then. The noise floor F says how far above, and the interval is [kappa / F, kappa F].
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core import InputError, choices, listing, warn
from ..scoring import Distances
from ..scoring.curve import Curve
from .estimators import widening
from .rays import (
    ESTIMATORS,
    ON_SCALES,
    RESAMPLES,
    RayAnswers,
    answers_by_image,
    at_threshold,
    kind,
)

_LEVEL = 0.95
_ROUNDING = 1e-12  # a shift in log distance that is no larger is no noise
_LOG_OF_ZERO = -1e3  # finite, so that it can be squared and subtracted
_LARGEST_LOG = 500  # a floor beyond e to this power can only come from a distance of 0
_TINY = 1e-300  # keeps a distance of 0 out of a logarithm


class Kappa(NamedTuple):
    """The columns of the kappa table that follow `image`, `measure` and `estimator`."""

    kappa: float
    ci_low: float
    ci_high: float
    bound: str
    noise_floor: float
    direction_max: str
    direction_min: str


def kappa(
    distances: Distances,
    estimators: str | tuple[str, ...] | list[str] = ESTIMATORS,
    resamples: int = RESAMPLES,
    seed: int | None = None,
) -> pd.DataFrame:
    """Compute kappa, with a 95% interval, for each image, measure and estimator.

    Kappa is the largest of all estimates and lower bounds, over the smallest estimate that is no
    bound. Thresholds that were fitted to trials bring their standard errors, so there even one
    participant gets an interval.

    Parameters
    ----------
    distances : Distances
        Scored answers, from `jndkit.scoring.score`.
    estimators : str or list of str
        Any of "uncensored_median", "first_quartile", "kaplan_meier" and "lognormal".
    resamples : int
        How often the participants are resampled.
    seed : int, optional
        The seed of the resampling. By default it is the study's.

    Returns
    -------
    pandas.DataFrame
        A row for each `image`, `measure` and `estimator`, with these columns:

        - `kappa`, a ratio of 1 or more, and its interval from `ci_low` to `ci_high`.
        - `bound`, which is "lower" if any direction's threshold is only a lower bound. Kappa is
          then a lower bound too, and `ci_high` is empty.
        - `noise_floor`, which a perfect measure would stay under in 95% of such cohorts. Where the
          answers show nothing of their noise, it is empty and `ci_low` is 1.
        - `direction_max` and `direction_min`, the two directions in the ratio.
    """
    names = [estimators] if isinstance(estimators, str) else list(estimators)
    for name in names:
        if name not in ESTIMATORS:
            raise InputError(f"Unknown estimator {name!r}. {choices(name, ESTIMATORS)}")
    table = kappa_rows(distances, names, resamples, seed)
    _warn_of_missing_intervals(table, distances)
    _warn_of_falling_measures(table, distances)
    _warn_of_zeros(table)
    return distances.marked(table)


def kappa_rows(
    distances: Distances, names: list[str], resamples: int = RESAMPLES, seed: int | None = None
) -> pd.DataFrame:
    """The table of `kappa` for the estimators in `names`, without its warnings."""
    if not isinstance(resamples, int | np.integer) or resamples < 1:
        raise InputError(
            f"resamples is {resamples!r}. Expected a whole number such as {RESAMPLES}."
        )
    if seed is None:
        seed = distances.study.seed
    alone = len(distances.cohort.participants) == 1
    cohort_resamples = 0 if alone else resamples

    rows = []
    for image, groups in answers_by_image(distances.cohort, cohort_resamples, seed):
        directions = [group.direction for group in groups]
        # In a cohort, one person's errors say nothing of how people would differ on a direction.
        errors_apply = alone or all(len(group.scale) > 1 for group in groups)
        for measure in distances.measures:
            curves = [distances.curves[image, direction, measure] for direction in directions]
            fitted = fit_shifts(groups, curves, resamples, seed) if errors_apply else None
            for estimator in names:
                found = [
                    at_threshold(distances, image, group, measure, estimator) for group in groups
                ]
                result = condition_number(
                    values=np.array([estimate.value for estimate in found]),
                    bound=np.array([estimate.is_bound[0] for estimate in found]),
                    names=directions,
                    counts=np.array([group.count(estimator) for group in groups]),
                    fitted=fitted,
                )
                rows.append((image, measure, estimator, *result))
    return pd.DataFrame(rows, columns=["image", "measure", "estimator", *Kappa._fields])


def condition_number(
    values: np.ndarray,
    bound: np.ndarray,
    names: Sequence[str],
    counts: np.ndarray,
    fitted: np.ndarray | None = None,
) -> Kappa:
    """Kappa for one image, measure and estimator. Each argument has a row for each direction.

    `values` and `counts` are as in `noise_floor`, `bound` marks the estimates that are only lower
    bounds, and `fitted` is what `fit_shifts` gives.
    """
    estimate = values[:, 0]
    top = int(estimate.argmax())
    points = np.flatnonzero(~bound)
    if len(points) == 0 or estimate[top] == 0:
        # There is nothing to divide by, and all that is known is that kappa is at least 1.
        return Kappa(
            kappa=1.0,
            ci_low=1.0,
            ci_high=np.nan,
            bound="lower",
            noise_floor=np.nan,
            direction_max=names[top],
            direction_min="",
        )
    bottom = points[estimate[points].argmin()]
    ratio = estimate[top] / estimate[bottom] if estimate[bottom] > 0 else np.inf

    floor = np.nan
    if len(values) > 1:
        # Noise in these directions can move kappa.
        noisy = np.union1d(points[estimate[points] > 0], [top])
        floor = noise_floor(values[noisy], counts[noisy])
        if fitted is not None:
            # The larger of the two, and not their sum: people's fitted thresholds already differ
            # by their errors, so the bootstrap has seen those.
            floor = np.fmax(floor, _rarely_exceeded(np.ptp(fitted[noisy], axis=0)))

    return Kappa(
        kappa=ratio,
        ci_low=max(1.0, ratio / floor) if np.isfinite(floor) else 1.0,
        ci_high=np.nan if bound.any() else ratio * floor,
        bound=kind(bound.any()),
        noise_floor=floor,
        direction_max=names[top],
        direction_min=names[bottom],
    )


def noise_floor(values: np.ndarray, counts: np.ndarray) -> float:
    """The kappa that noise alone stays under in 95% of cohorts, even for a perfect measure.

    `values` has a row for each direction. Column 0 holds the estimates, and the others their
    resamples. `counts` are the numbers of answers behind the estimates. The result is NaN where
    they show nothing of the noise.
    """
    with np.errstate(divide="ignore"):
        shifts = np.log(values[:, 1:] / values[:, :1])
    drew_anybody = ~np.isnan(shifts).all(axis=0)
    shifts = shifts[:, drew_anybody]
    if counts.min() < 2 or not (np.abs(shifts) > _ROUNDING).any():
        return np.nan
    shifts = np.maximum(shifts, _LOG_OF_ZERO)  # a measure may be 0 in a resample

    # A bootstrap of few people understates the noise. Directions that are about as noisy pool
    # what they say about it, and then need less widening.
    variances = pd.DataFrame(shifts).pow(2).mean(axis=1).fillna(0).to_numpy()
    alike = min(_effective_number(variances), _effective_number(1 / counts))
    shifts *= widening(counts, pooled=max(alike - 1, 1))[:, None]

    # Were the measure perfect, this would be log kappa in each resample.
    return _rarely_exceeded(np.nanmax(shifts, axis=0) - np.nanmin(shifts, axis=0))


def fit_shifts(
    groups: Sequence[RayAnswers], curves: Sequence[Curve], resamples: int, seed: int
) -> np.ndarray | None:
    """Draws of how far the fits' standard errors alone move each log distance.

    There is a row for each direction. The result is None unless every threshold has such an error.
    """
    if _lack_errors(groups):
        return None
    draws = np.random.default_rng(seed).normal(size=(len(groups), resamples))
    shifts = []
    for group, curve, scores in zip(groups, curves, draws, strict=True):
        median = group.kaplan_meier.value[0]
        error_of_mean = np.linalg.norm(group.error) / len(group.error)
        scales = median * np.exp(error_of_mean * np.append(0, scores))  # the first is not moved
        log_distances = np.log(np.maximum(curve.through(scales), _TINY))
        shifts.append(log_distances[1:] - log_distances[0])
    return np.array(shifts)


def _lack_errors(groups: Sequence[RayAnswers]) -> bool:
    return any(np.isnan(group.error).any() for group in groups)


def _effective_number(variances: np.ndarray) -> float:
    """How many equal variances these are worth (Satterthwaite). It is 1 if one of them rules."""
    return variances.sum() ** 2 / (variances**2).sum()


def _rarely_exceeded(log_kappas: np.ndarray) -> float:
    log_floor = np.quantile(log_kappas, _LEVEL, method="higher")
    return float(np.exp(log_floor)) if log_floor < _LARGEST_LOG else np.inf


def _warn_of_missing_intervals(table: pd.DataFrame, distances: Distances) -> None:
    cohort = distances.cohort
    directions = cohort.answers.groupby("image", sort=False)["direction"].nunique()
    with_one_direction = list(directions.index[directions == 1])
    if with_one_direction:
        images = listing(with_one_direction)
        warn(f"Kappa compares directions, and only one was answered for {images}.")

    if len(cohort.participants) == 1:
        if any(_lack_errors(groups) for _, groups in answers_by_image(cohort)):
            warn("One participant gives no noise floor, so kappa has no interval.")
        return

    explained = (table["direction_min"] == "") | table["image"].isin(with_one_direction)
    bare = table[table["noise_floor"].isna() & ~explained]
    if not bare.empty:
        where = (bare["image"] + " by " + bare["estimator"]).unique()
        warn(
            f"Kappa has no interval for {listing(where)}: a direction rests on one answer, or the "
            "answers do not vary."
        )


def _warn_of_falling_measures(table: pd.DataFrame, distances: Distances) -> None:
    """Name the cases in which kappa would differ if the measure were read as it is."""
    groups_by_image = dict(answers_by_image(distances.cohort))
    on_scales = table[table["estimator"].isin(ON_SCALES) & (table["direction_min"] != "")]
    changed = []
    for row in on_scales.itertuples():
        groups = groups_by_image[row.image]
        curves = [distances.curves[row.image, group.direction, row.measure] for group in groups]
        if all(curve.monotone for curve in curves):
            continue
        thresholds = [group.threshold(row.estimator) for group in groups]
        is_bound = np.concatenate([threshold.is_bound for threshold in thresholds])
        as_it_is = np.concatenate(
            [curve.at(threshold.value) for curve, threshold in zip(curves, thresholds, strict=True)]
        )
        # Written without a division by the smallest, which may be 0.
        smallest = as_it_is[~is_bound].min()
        if not np.isclose(as_it_is.max() / row.kappa, smallest, rtol=1e-3, atol=0):
            changed.append(f"{row.measure} on {row.image}")
    if changed:
        where = listing(dict.fromkeys(changed))
        warn(
            f"The running maximum changes kappa for {where}: the measure falls before people's "
            "threshold, and its largest value so far stands in. See the table `falling`."
        )


def _warn_of_zeros(table: pd.DataFrame) -> None:
    blind = table[np.isinf(table["kappa"])]
    if not blind.empty:
        where = (blind["measure"] + " on " + blind["image"] + " " + blind["direction_min"]).unique()
        warn(f"Kappa is infinite where a measure is 0 at people's threshold: {listing(where)}.")
    unknown = table[table["direction_min"] == ""]
    if not unknown.empty:
        where = (unknown["image"] + " by " + unknown["estimator"]).unique()
        warn(f"With no point estimate above 0, kappa is only 'at least 1': {listing(where)}.")
