"""Psychometric functions, and their posterior on a grid of threshold, slope and lapse rate.

With x the scale, t the threshold and b the slope:

- forced choice: P(correct) = chance + (1 - chance - lapse) (1 - 2^-(x/t)^b), a Weibull;
- yes/no: d' = (x/t)^b, and P(yes) = lapse + (1 - 2 lapse) Phi(d' - criterion).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtr, softmax

from ..responses.answers import DB

SLOPES = np.geomspace(0.5, 12, 29)
LAPSES = np.array([0.002, 0.01, 0.02, 0.03, 0.045, 0.06, 0.08, 0.12])
_LAPSE_PRIOR = np.log(np.gradient(LAPSES)) - LAPSES / 0.03
_MARGIN = 12 / DB  # the threshold's prior is flat in log scale, to this far beyond what was shown
_POINTS = 48
_MOST_LEVELS = 300


def weibull(scale: Any, threshold: Any, slope: Any, lapse: Any = 0, chance: Any = 0.5) -> Any:
    """P(correct) in a forced choice. Without lapses it is halfway from chance to 1 at `threshold`.

    >>> float(weibull(8, threshold=8, slope=3))
    0.75
    """
    return chance + (1 - chance - lapse) * (1 - np.exp2(-((scale / threshold) ** slope)))


@dataclass(frozen=True)
class Counts:
    """One participant's trials on one ray: at each `scale`, `hits` of `trials`.

    A hit is a correct choice. For yes/no it is a yes, and `present` marks the rows with the change.
    """

    scale: np.ndarray
    hits: np.ndarray
    trials: np.ndarray
    chance: float = 0.5
    present: np.ndarray | None = None


def counted(
    scale: np.ndarray, hit: np.ndarray, chance: float = 0.5, present: np.ndarray | None = None
) -> Counts:
    if len(np.unique(scale)) > _MOST_LEVELS:  # as QUEST gives; a tenth of a dB changes no fit
        shown = scale > 0
        scale = shown * np.exp(np.round(np.log(np.where(shown, scale, 1)) * DB, 1) / DB)
    levels, which = np.unique(scale + 1j * (True if present is None else present), False, True)
    marks = None if present is None else levels.imag > 0
    return Counts(levels.real, np.bincount(which, hit), np.bincount(which), chance, marks)


def fit(rays: Sequence[Counts], people: np.ndarray) -> np.ndarray:
    """For each of `rays`: the threshold, its standard error in dB, the slope and the lapse rate.

    `people` numbers each one's participant, who has one lapse rate. Slopes are log-normal around a
    shared one, with a spread that is learnt too, so a ray with few trials takes the others' slope.
    """
    grids = [_grid(counts) for counts in rays]
    evidence = np.log(np.array([grid.sum(axis=0) for _, grid in grids], float) + 1e-300)
    lapse_prior = np.tile(_LAPSE_PRIOR, (len(rays), 1))
    for _ in range(3):  # each of the two priors depends a little on the other
        slope_prior = _shared_slope(logsumexp(evidence + lapse_prior[:, None], axis=2))
        own = logsumexp(evidence + slope_prior[..., None], axis=1)
        totals = np.zeros((people.max() + 1, len(LAPSES)))
        np.add.at(totals, people, own)
        lapse_prior = _LAPSE_PRIOR + totals[people] - own

    found = []
    for (logs, grid), slopes, lapses in zip(grids, slope_prior, lapse_prior, strict=True):
        with np.errstate(divide="ignore"):
            posterior = softmax(np.log(grid) + slopes[:, None] + lapses)
        mass = posterior.sum(axis=(1, 2))
        median = np.interp(0.5, np.cumsum(mass) - mass / 2, logs)
        error = DB * np.sqrt(mass @ (logs - median) ** 2)
        slope = np.exp(posterior.sum(axis=(0, 2)) @ np.log(SLOPES))
        found.append((np.exp(median), error, slope, posterior.sum(axis=(0, 1)) @ LAPSES))
    return np.array(found)


def _shared_slope(evidence: np.ndarray) -> np.ndarray:
    """Each ray's log prior over `SLOPES`, given all the other rays."""
    logs = np.log(SLOPES)
    centre, spread = (axis.ravel() for axis in np.meshgrid(logs, [0.1, 0.2, 0.35, 0.6]))
    families = softmax(-(((logs - centre[:, None]) / spread[:, None]) ** 2) / 2, axis=1)
    own = np.log(softmax(evidence, axis=1) @ families.T + 1e-300)
    # Detection has slopes near 3, give or take a factor of 2.
    others = own.sum(axis=0) - own - ((centre - np.log(3)) / np.log(2)) ** 2 / 2
    return np.log(softmax(others, axis=1) @ families + 1e-300)


def _grid(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Log thresholds around the likely ones, and the likelihood: thresholds x slopes x lapses."""
    shown = np.log(counts.scale[counts.scale > 0])
    logs = np.linspace(shown.min() - _MARGIN, shown.max() + _MARGIN, _POINTS)
    for _ in range(4):
        rough = _log_likelihood(counts, logs, SLOPES[::2], LAPSES[[0, -1]]).max(axis=(1, 2))
        first, last = np.flatnonzero(rough > rough.max() - 12)[[0, -1]]
        logs = np.linspace(logs[max(first - 1, 0)], logs[min(last + 1, _POINTS - 1)], _POINTS)
        if last - first > _POINTS / 4:
            break
    values = _log_likelihood(counts, logs, SLOPES, LAPSES)
    return logs, np.exp(values - values.max()).astype(np.float32)


def _log_likelihood(
    counts: Counts, logs: np.ndarray, slopes: np.ndarray, lapses: np.ndarray
) -> np.ndarray:
    def binomial(p: np.ndarray) -> np.ndarray:
        p = np.maximum(p, 1e-12)
        return np.log(p) @ counts.hits + np.log1p(-p) @ (counts.trials - counts.hits)

    threshold, slope, lapse = np.exp(logs)[:, None, None], slopes[:, None], lapses[:, None]
    if counts.present is None:
        seen = weibull(counts.scale, threshold, slope, chance=0)[:, :, None]
        return binomial(counts.chance + (1 - counts.chance - lapse) * seen)
    d_prime = np.minimum((counts.scale / threshold) ** slope, 50)
    # Somebody who meets one scale for a whole block moves the criterion with it, to halfway.
    signals = [d_prime * counts.present]
    if counts.scale[~counts.present].any():
        signals.append(d_prime * (counts.present - 0.5))
    yes = [ndtr(signal - _criterion(counts, signal))[:, :, None] for signal in signals]
    return logsumexp([binomial(lapse + (1 - 2 * lapse) * p) for p in yes], axis=0)


def _criterion(counts: Counts, signal: np.ndarray) -> np.ndarray:
    """The likeliest criterion at each point of the grid, by Fisher scoring."""
    criterion = np.zeros((*signal.shape[:2], 1))
    for _ in range(6):
        z = signal - criterion
        p, density = 0.01 + 0.98 * ndtr(z), 0.98 * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        weight = density / (p * (1 - p))
        score = (weight * (counts.trials * p - counts.hits)).sum(axis=2, keepdims=True)
        information = (weight * density * counts.trials).sum(axis=2, keepdims=True)
        criterion += np.clip(score / (information + 1e-9), -1, 1)
    return criterion
