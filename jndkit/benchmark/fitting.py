"""Moving a few parameters of `visibility` to fit one study, with cross-validation."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.optimize import approx_fprime, least_squares
from scipy.special import ndtr
from tqdm import tqdm

from ..analysis import thresholds
from ..core import InputError, PathLike, Viewing, choices
from ..core.pixels import as_tensor
from ..study import Study, clean
from ..trials.pairs import Images, picture, rank_correlation, score_pairs
from ..visibility import Fit, Parameters, ParametersV2
from ..visibility.model import Visibility

SENSITIVITY = ("gain", "high_cutoff", "steepness", "dip", "low_cutoff", "exponent", "fovea")
MASKING = ("veil", "masking")
_PRIOR = 0.3  # the cost of moving a parameter by a factor of e, so that idle ones stay put

Pair = tuple[torch.Tensor, torch.Tensor, Viewing]
Residuals = Callable[[np.ndarray, np.ndarray], np.ndarray]


def fit_thresholds(
    study: Study,
    responses: pd.DataFrame | PathLike | None = None,
    free: Sequence[str] = SENSITIVITY,
    start: Fit | None = None,
    folds: int = 10,
    progress: bool = False,
) -> tuple[Fit, pd.DataFrame]:
    """Move the `free` parameters so that each ray's threshold image scores 1.

    Returns the fit, and for each ray its score in dB: `fitted`, and `held_out` by the fold that
    never saw its direction. Rays whose threshold is only a bound are left out. Pass
    `start=Fit.load()` to refit today's model; without a start, the released one is fitted afresh.
    """
    cohort = clean(study, responses)
    rays = thresholds(cohort).query("estimator == 'lognormal' and bound == 'point'")
    pairs = []
    for row in rays.itertuples():
        ray = study.ray(row.image, row.direction)
        seen = ray.at(np.ceil(row.scale - 1e-9) if ray.quantize else row.scale)
        pairs.append((as_tensor(ray.origin), as_tensor(seen), ray.viewing or study.viewing))
    start = start or Fit(Parameters())
    problem = _Problem(pairs, start.parameters, lambda rows, scores: 20 * np.log10(scores), free)
    parameters, by_fold, table = problem.cross_validate(
        start.parameters, rays["direction"], folds, progress
    )
    source = study.name + " (simulated cohort)" * cohort.simulated
    fit = Fit(parameters, [*start.fitted_on, source], threshold_folds=by_fold)
    named = rays[["image", "direction"]].reset_index(drop=True)
    return fit, cohort.marked(named.join(20 * np.log10(table)))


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
    """Move the `free` parameters so that scores predict how often people said "different".

    The link is a cumulative normal of log score, with a free slope. Half of the people notice at
    the score `centre`, which is above 1 as they must search two pictures for an unknown change.
    It is fixed: a free centre trades off against `masking`, and leaves the units adrift. The
    bundled fit's own is `Fit.load().parameters.half_noticed`.

    Returns the fit, and each pair's `rate`, `fitted` score and `held_out` score, by the fold that
    never saw its reference picture.
    """
    scored = score_pairs(pairs, "linf", images)
    counts, trials = scored.counts, scored.trials
    tensors: list[Any] = [
        (*(as_tensor(picture(trials, images, file)) for file in names), viewing or Viewing())
        for names in zip(counts["reference"], counts["image"], strict=True)
    ]
    guess = trials.loc[trials["identical"], "different"].mean() if trials["identical"].any() else 0
    rate = counts["rate"].to_numpy()

    def residuals(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        def misses(slope: np.ndarray) -> np.ndarray:
            return guess + (1 - guess) * ndtr(slope * np.log(scores / centre)) - rate[rows]

        # In tenths, so that the prior weighs about as much here as it does against dB.
        return 10 * least_squares(misses, 1.0).fun

    start = start or Fit.load()
    problem = _Problem(tensors, start.parameters, residuals, free)
    parameters, by_fold, table = problem.cross_validate(
        start.parameters, counts["reference"], folds, progress
    )
    # Threshold folds stay valid only where they agree with the new fit on what was moved.
    moved = {key: getattr(parameters, key) for key in free}
    kept = [(names, dataclasses.replace(p, **moved)) for names, p in start.threshold_folds]
    if isinstance(parameters, ParametersV2):  # it was fitted to masked thresholds too
        parameters, kept = dataclasses.replace(parameters, half_noticed=centre), []
    fit = Fit(
        parameters, [*start.fitted_on, name], kept if set(free) <= set(MASKING) else [], by_fold
    )
    return fit, counts[["reference", "image", "rate"]].join(table)


def summary(table: pd.DataFrame) -> pd.Series:
    """RMS error in dB for `fit_thresholds`' table, or rank correlation for `fit_pairs`'."""
    scores = table[["fitted", "held_out"]].dropna(axis=1)
    if "rate" in table:
        return scores.apply(rank_correlation, second=table["rate"].to_numpy())
    return np.sqrt((scores**2).mean())


class _Problem:
    def __init__(
        self, pairs: list[Pair], start: Parameters, residuals: Residuals, free: Sequence[str]
    ) -> None:
        for name in set(free) - vars(start).keys():
            raise InputError(f"visibility has no parameter {name!r}. {choices(name, vars(start))}")
        if len(pairs) <= len(free):
            raise InputError(
                f"{len(pairs)} measurements cannot fit {len(free)} parameters. Free fewer."
            )
        self.pairs, self.residuals, self.free = pairs, residuals, free
        self._known: dict[tuple[Parameters, int], float] = {}

    def scores(self, parameters: Parameters, rows: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            for row in rows:
                if (parameters, row) not in self._known:
                    *pair, viewing = self.pairs[row]
                    score = Visibility.under(viewing, parameters)(*pair)
                    self._known[parameters, row] = max(float(score), 1e-9)
        return np.array([self._known[parameters, row] for row in rows])

    def solve(self, start: Parameters, rows: np.ndarray) -> Parameters:
        """Least squares in the logarithms of the parameters. Every fold sets out from `start`."""

        def moved(shifts: np.ndarray) -> Parameters:
            values = [getattr(start, name) for name in self.free] * np.exp(shifts)
            return dataclasses.replace(
                start, **{n: float(f"{v:.6g}") for n, v in zip(self.free, values, strict=True)}
            )

        def misfit(shifts: np.ndarray) -> np.ndarray:
            return np.concatenate(
                [self.residuals(rows, self.scores(moved(shifts), rows)), _PRIOR * shifts]
            )

        # The step is well above float32's noise.
        slopes = functools.partial(approx_fprime, f=misfit, epsilon=0.005)
        found = least_squares(misfit, np.zeros(len(self.free)), slopes, ftol=2e-3, max_nfev=12)
        return moved(found.x)

    def cross_validate(
        self, start: Parameters, groups: pd.Series, folds: int, progress: bool
    ) -> tuple[Parameters, list[tuple[list[str], Parameters]], pd.DataFrame]:
        rows, names = np.arange(len(groups)), np.random.default_rng(0).permutation(groups.unique())
        parameters = self.solve(start, rows)
        table = pd.DataFrame({"fitted": self.scores(parameters, rows), "held_out": np.nan})
        count, by_fold = min(folds, len(names)), []
        for fold in tqdm(range(count if count > 1 else 0), "Folds", disable=not progress):
            left_out = groups.isin(names[fold::count]).to_numpy()
            found = self.solve(start, rows[~left_out])
            table.loc[left_out, "held_out"] = self.scores(found, rows[left_out])
            by_fold.append((sorted(names[fold::count]), found))
        return parameters, by_fold, table
