"""Moving a few parameters of `visibility` to fit one study, with cross-validation."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from ..analysis.threshold_error import decibels
from ..core import InputError, PathLike, Viewing
from ..study import Study, clean
from ..trials.pairs import Images, rank_correlation
from ..visibility import Fit, Parameters, ParametersV2
from . import _stimuli
from ._least_squares import Loss, Problem

SENSITIVITY = ("gain", "high_cutoff", "steepness", "dip", "low_cutoff", "exponent", "fovea")
MASKING = ("veil", "masking")

# With few parameters free, the prior can be weak. A miss of a tenth in a rate weighs as 1 dB.
_LOSS = Loss(prior=0.3, rate=10)
_STEPS = 12


def fit_thresholds(
    study: Study,
    responses: pd.DataFrame | PathLike | None = None,
    free: Sequence[str] = SENSITIVITY,
    start: Fit | None = None,
    folds: int = 10,
    progress: bool = False,
) -> tuple[Fit, pd.DataFrame]:
    """Move some parameters of `visibility` so that each ray's threshold image scores 1.

    Parameters
    ----------
    study : Study
        Rays whose threshold is only a bound are left out.
    responses : DataFrame or path, optional
        By default they are the study's own.
    free : sequence of str
        The names of the parameters to move.
    start : Fit, optional
        Pass `Fit.load()` to refit today's model. Without it, the first model is fitted afresh.
    folds : int
        Of the cross-validation over directions. 1 skips it.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    fit : Fit
    table : pandas.DataFrame
        For each `image` and `direction`, its score in dB: `fitted`, and `held_out` by the fold
        that never saw the direction.
    """
    if start is None:
        start = Fit(Parameters())
    cohort = clean(study, responses)
    shown, rays = _stimuli.at_thresholds(study, cohort)
    found = _cross_validate(Problem(shown, start.parameters, free, _LOSS), folds, progress)
    source = f"{study.name} (simulated cohort)" if cohort.simulated else study.name
    fit = Fit(found.parameters, [*start.fitted_on, source], threshold_folds=found.folds)
    return fit, cohort.marked(rays.join(found.scores.apply(decibels)))


def fit_pairs(
    pairs: pd.DataFrame | PathLike,
    images: Images = None,
    viewing: Viewing | None = None,
    free: Sequence[str] = MASKING,
    start: Fit | None = None,
    folds: int = 10,
    progress: bool = False,
    name: str = "pairs",
    centre: float = 1.5,
) -> tuple[Fit, pd.DataFrame]:
    """Move some parameters so that scores predict how often people said "different".

    The link is a cumulative normal of log score, with a free slope.

    Parameters
    ----------
    pairs, images, viewing
        As for `jndkit.evaluate_pairs`.
    free : sequence of str
        The names of the parameters to move.
    start : Fit, optional
        By default it is the bundled fit.
    folds : int
        Of the cross-validation over reference pictures. 1 skips it.
    progress : bool
        Whether to show a progress bar.
    name : str
        What the fit's `fitted_on` calls these pairs.
    centre : float
        The score at which half of the people notice. It is above 1, as they must search two
        pictures for an unknown change. It is fixed: a free centre trades off against `masking`,
        and leaves the units adrift. The bundled fit's is `Fit.load().parameters.half_noticed`.

    Returns
    -------
    fit : Fit
    table : pandas.DataFrame
        For each `reference` and `image`: people's `rate`, the `fitted` score, and the score
        `held_out` by the fold that never saw the reference.
    """
    if start is None:
        start = Fit.load()
    shown, rates = _stimuli.judged(name, pairs, images, viewing or Viewing())
    loss = dataclasses.replace(_LOSS, centre=centre)
    found = _cross_validate(Problem(shown, start.parameters, free, loss), folds, progress)

    parameters = found.parameters
    threshold_folds = []
    if isinstance(parameters, ParametersV2):
        parameters = dataclasses.replace(parameters, half_noticed=centre)
    elif set(free) <= set(MASKING):
        # The first model's thresholds were on a grey field, so its folds still hold for them.
        moved = {key: getattr(parameters, key) for key in free}
        for names, fold in start.threshold_folds:
            threshold_folds.append((names, dataclasses.replace(fold, **moved)))
    fit = Fit(parameters, [*start.fitted_on, name], threshold_folds, pair_folds=found.folds)
    return fit, rates.join(found.scores)


def summary(table: pd.DataFrame) -> pd.Series:
    """Sum up a refit in one figure as `fitted`, and one as `held_out`.

    Parameters
    ----------
    table : pandas.DataFrame
        From `fit_thresholds` or `fit_pairs`.

    Returns
    -------
    pandas.Series
        The RMS score in dB for thresholds, or the rank correlation for pairs.
    """
    scores = table[["fitted", "held_out"]].dropna(axis=1)
    if "rate" in table:
        return scores.apply(rank_correlation, second=table["rate"].to_numpy())
    return np.sqrt((scores**2).mean())


class _CrossValidated(NamedTuple):
    parameters: Parameters
    folds: list[tuple[list[str], Parameters]]
    scores: pd.DataFrame  # of each stimulus: `fitted` and `held_out`


def _cross_validate(problem: Problem, folds: int, progress: bool) -> _CrossValidated:
    """The whole fit and each fold set out from the same start."""
    if len(problem.shown) <= len(problem.free):
        raise InputError(
            f"{len(problem.shown)} measurements cannot fit {len(problem.free)} parameters. "
            "Free fewer."
        )
    whole = problem.solve(problem.prior, problem.everything, _STEPS)
    scores = pd.DataFrame({"fitted": np.exp(whole.scores), "held_out": np.nan})
    groups = np.random.default_rng(0).permutation(pd.unique(problem.groups)).tolist()
    count = min(folds, len(groups))
    if count < 2:
        return _CrossValidated(problem.parameters(whole.x), [], scores)

    by_fold = []
    for fold in tqdm(range(count), "Folds", disable=not progress):
        names = sorted(groups[fold::count])
        left_out = np.isin(problem.groups, names)
        x = problem.solve(problem.prior, ~left_out, _STEPS).x
        scores.loc[left_out, "held_out"] = np.exp(problem.at(x, left_out).scores[left_out])
        by_fold.append((names, problem.parameters(x)))
    return _CrossValidated(problem.parameters(whole.x), by_fold, scores)
