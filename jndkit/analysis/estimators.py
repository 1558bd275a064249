"""Estimators for right-censored answers, each computed for many bootstrap resamples at once.

An answer is right-censored if the participant gave up: their threshold is then known only to lie
beyond the scale that they reached.

A resample draws people with replacement. It is given as `weights`, an array with a row for each
resample and a column for each answer, which says how often that answer was drawn. One row of ones
gives the ordinary estimate. The tests hold these functions equal to lifelines and NumPy, which
would take a thousand fits where these take one.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri, stdtrit

_ROUNDING = 1e-9  # a product of shares that is 1/2 on paper may be this far from it
_LOG_ROUNDING = 1e-12  # and a mean of equal logarithms this far from each of them
_NEWTON_STEPS = 100  # far more than a concave likelihood needs
_NEWTON_TOLERANCE = 1e-10


class Estimate(NamedTuple):
    """One number for each resample. It is NaN where a resample drew none of the answers."""

    value: np.ndarray
    is_bound: np.ndarray  # whether the truth is known only to be at least `value`


class LogNormal(NamedTuple):
    """The mean and the standard deviation of log scale, for each resample."""

    mu: np.ndarray
    sigma: np.ndarray


class Survival(NamedTuple):
    """A Kaplan-Meier curve. The last two have a row for each resample, and a column a scale."""

    scales: np.ndarray  # the distinct scales at which somebody answered or gave up
    unnoticed: np.ndarray  # the share who have noticed nothing, just after each scale
    at_risk: np.ndarray  # how many people got as far as each scale


class _Tally(NamedTuple):
    """How many noticed, and how many gave up, at each distinct scale; a row for each resample."""

    scales: np.ndarray
    noticed: np.ndarray
    gave_up: np.ndarray


def quantile(values: np.ndarray, weights: np.ndarray, q: float) -> np.ndarray:
    """NumPy's linear quantile of each resample. Unlike NumPy's, it is right beside an infinity."""
    if len(values) == 0:
        return np.full(len(weights), np.nan)
    order = np.argsort(values)
    ascending = values[order]
    drawn_so_far = np.cumsum(weights[:, order], axis=1)
    drawn = drawn_so_far[:, -1]

    def value_at(rank: np.ndarray) -> np.ndarray:
        return ascending[(drawn_so_far > rank[:, None]).argmax(axis=1)]

    position = q * (drawn - 1)
    below = value_at(np.floor(position))
    above = value_at(np.ceil(position))
    with np.errstate(invalid="ignore"):  # infinity minus infinity, in the branch that is not taken
        between = np.where(below == above, below, below + (position % 1) * (above - below))
    return np.where(drawn > 0, between, np.nan)


def uncensored_median(distance: np.ndarray, gave_up: np.ndarray, weights: np.ndarray) -> Estimate:
    """The median over the people who did not give up, as in the paper's Table 2.

    The `distance` of a give-up is the largest that was shown. If everybody gave up, the median of
    those is a lower bound.
    """
    median = quantile(distance[~gave_up], weights[:, ~gave_up], 0.5)
    nobody_noticed = np.isnan(median)
    lower_bound = quantile(distance, weights, 0.5)
    return Estimate(np.where(nobody_noticed, lower_bound, median), nobody_noticed)


def first_quartile(distance: np.ndarray, gave_up: np.ndarray, weights: np.ndarray) -> Estimate:
    """The first quartile with give-ups put at infinity, as in the paper's Table 3."""
    quartile = quantile(np.where(gave_up, np.inf, distance), weights, 0.25)
    too_many_gave_up = np.isinf(quartile)
    lower_bound = quantile(distance, weights, 0.25)
    return Estimate(np.where(too_many_gave_up, lower_bound, quartile), too_many_gave_up)


def survival(scale: np.ndarray, gave_up: np.ndarray, weights: np.ndarray) -> Survival:
    """The Kaplan-Meier estimate of the share of people who have not yet noticed the change."""
    tally = _tally(scale, gave_up, weights)
    stopped = tally.noticed + tally.gave_up
    # Those at risk at a scale are all who stopped there or later.
    at_risk = np.cumsum(stopped[:, ::-1], axis=1)[:, ::-1]
    hazard = tally.noticed / np.maximum(at_risk, 1)
    return Survival(tally.scales, np.cumprod(1 - hazard, axis=1), at_risk)


def kaplan_meier(scale: np.ndarray, gave_up: np.ndarray, weights: np.ndarray) -> Estimate:
    """The median scale. Where the curve equals 1/2 over a stretch, it is the stretch's midpoint.

    If the curve never falls below 1/2, the result is a lower bound.
    """
    curve = survival(scale, gave_up, weights)
    scales_reached = (curve.at_risk > 0).sum(axis=1)
    last_scale = curve.scales[np.maximum(scales_reached - 1, 0)]

    def first_scale(where: np.ndarray) -> np.ndarray:
        return np.where(where.any(axis=1), curve.scales[where.argmax(axis=1)], last_scale)

    at_most_half = curve.unnoticed <= 0.5 + _ROUNDING
    below_half = curve.unnoticed < 0.5 - _ROUNDING
    midpoint = (first_scale(at_most_half) + first_scale(below_half)) / 2
    drew_anybody = curve.at_risk[:, 0] > 0
    return Estimate(np.where(drew_anybody, midpoint, np.nan), ~below_half.any(axis=1))


def lognormal(
    scale: np.ndarray, gave_up: np.ndarray, weights: np.ndarray, limit: float
) -> Estimate:
    """The median scale of a censored log-normal fit.

    A median beyond the ray's `limit` is reported as a lower bound at the limit. Where no fit is
    possible, the Kaplan-Meier median stands in, also as a lower bound.
    """
    mu = fit_lognormal(scale, gave_up, weights).mu
    beyond_limit = mu > np.log(limit) + _LOG_ROUNDING
    median = np.where(beyond_limit, limit, np.exp(np.minimum(mu, np.log(limit))))
    unfitted = np.isnan(mu)
    if unfitted.any():
        median[unfitted] = kaplan_meier(scale, gave_up, weights[unfitted]).value
    return Estimate(median, unfitted | beyond_limit)


def fit_lognormal(scale: np.ndarray, gave_up: np.ndarray, weights: np.ndarray) -> LogNormal:
    """The maximum-likelihood fit, or NaN where the answers do not determine one.

    A fit needs two distinct answers. The exception is that all agree on one scale and nobody gave
    up beyond it: the likelihood then peaks at that scale, with no spread.
    """
    tally = _tally(scale, gave_up, weights)
    if tally.scales[0] == 0:  # giving up at once says nothing, and 0 has no logarithm
        tally = _Tally(tally.scales[1:], tally.noticed[:, 1:], tally.gave_up[:, 1:])
    log_scales = np.log(tally.scales)

    # Without give-ups, the fit is the mean and deviation of the answers.
    count = np.maximum(tally.noticed.sum(axis=1), 1)
    mu = tally.noticed @ log_scales / count
    squares = (tally.noticed * (log_scales - mu[:, None]) ** 2).sum(axis=1)
    sigma = np.sqrt(squares / count)

    distinct_answers = (tally.noticed > 0).sum(axis=1)
    beyond_mean = log_scales >= mu[:, None] - _LOG_ROUNDING
    gave_up_beyond_mean = ((tally.gave_up > 0) & beyond_mean).any(axis=1)
    undetermined = (distinct_answers == 0) | ((distinct_answers == 1) & gave_up_beyond_mean)

    rows = (distinct_answers > 1) & tally.gave_up.any(axis=1)
    if rows.any():
        columns = tally.gave_up.any(axis=0)
        censored = _with_give_ups(
            LogNormal(mu[rows], sigma[rows]),
            count[rows],
            log_scales[columns],
            tally.gave_up[rows][:, columns],
        )
        mu[rows] = censored.mu
        sigma[rows] = censored.sigma
    return LogNormal(np.where(undetermined, np.nan, mu), np.where(undetermined, np.nan, sigma))


def _tally(scale: np.ndarray, gave_up: np.ndarray, weights: np.ndarray) -> _Tally:
    order = np.argsort(scale)
    scales, starts = np.unique(scale[order], return_index=True)

    def counted(which: np.ndarray) -> np.ndarray:
        return np.add.reduceat((weights * which)[:, order], starts, axis=1)

    return _Tally(scales, counted(~gave_up), counted(gave_up))


def _with_give_ups(
    answers: LogNormal, count: np.ndarray, log_scales: np.ndarray, give_ups: np.ndarray
) -> LogNormal:
    """Correct the fit to `count` answers for the `give_ups` at `log_scales`, by Newton's method.

    Log scale is measured from the answers' mean. In the parameters d = mu / sigma and
    h = 1 / sigma the log-likelihood is concave (Olsen 1978), so it has one peak:

        count (log h - d² / 2) - squares h² / 2 + sum of give_ups log Phi(d - h cut)

    Here `squares` is the answers' sum of squares, and `cut` is where somebody gave up.
    """
    cut = log_scales - answers.mu[:, None]
    squares = count * answers.sigma**2

    # The search starts as if each give-up were an answer where it stopped, or at the mean.
    everybody = count + give_ups.sum(axis=1)
    d = np.zeros(len(count))
    h = np.sqrt(everybody / (squares + (give_ups * np.maximum(cut, 0) ** 2).sum(axis=1)))

    for _ in range(_NEWTON_STEPS):
        z = d[:, None] - h[:, None] * cut
        # The inverse Mills ratio phi(z) / Phi(z) is the slope of log Phi.
        mills = np.exp(-(z**2) / 2 - np.log(2 * np.pi) / 2 - log_ndtr(z))
        slope = give_ups * mills
        curvature = give_ups * mills * (z + mills)

        gradient_d = slope.sum(axis=1) - count * d
        gradient_h = count / h - squares * h - (slope * cut).sum(axis=1)

        # The information matrix, which is minus the Hessian, is [[dd, dh], [dh, hh]].
        dd = count + curvature.sum(axis=1)
        dh = -(curvature * cut).sum(axis=1)
        hh = count / h**2 + squares + (curvature * cut**2).sum(axis=1)
        determinant = dd * hh - dh**2
        step_d = (hh * gradient_d - dh * gradient_h) / determinant
        step_h = (dd * gradient_h - dh * gradient_d) / determinant

        # A step may at most halve h, which keeps it positive.
        damping = 1 / np.maximum(1, 2 * np.abs(step_h) / h)
        d = d + damping * step_d
        h = h + damping * step_h
        if max(np.abs(step_d).max(), np.abs(step_h / h).max()) < _NEWTON_TOLERANCE:
            break
    return LogNormal(answers.mu + d / h, 1 / h)


def widening(count: float | np.ndarray, pooled: float = 1) -> np.ndarray:
    """The factor by which a bootstrap of `count` values, 2 or more, understates a 95% interval.

    It is Bessel's correction times Student's t over the normal z. The spread is estimated from
    `pooled` samples of that size.
    """
    bessel = np.sqrt(count / (count - 1))
    return bessel * stdtrit((count - 1) * pooled, 0.975) / ndtri(0.975)


def wilson(share: float, count: float, z: float) -> tuple[float, float]:
    """Wilson's score interval for a share of `count` independent trials. It stays within 0-1."""
    centre = share + z**2 / (2 * count)
    half_width = z * np.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
    shrinkage = 1 + z**2 / count
    low = np.clip((centre - half_width) / shrinkage, 0, share)
    high = np.clip((centre + half_width) / shrinkage, share, 1)
    return float(low), float(high)


def mean_interval(shares: np.ndarray) -> tuple[float, float, float]:
    """The mean of shares in 0-1, and the low and high ends of its 95% interval.

    It is Wilson's interval, for the number of trials at which a share would vary as much as this
    mean does. Unlike Student's interval, it leans away from 0 and 1, as such means do.
    """
    mean = float(shares.mean())
    count = len(shares)
    if count < 2:
        return mean, np.nan, np.nan
    variance = shares.var(ddof=1) / count
    all_alike = variance < 1e-30 or not 0 < mean < 1
    if all_alike:
        return mean, mean, mean
    effective_trials = mean * (1 - mean) / variance
    low, high = wilson(mean, effective_trials, stdtrit(count - 1, 0.975))
    return mean, low, high
