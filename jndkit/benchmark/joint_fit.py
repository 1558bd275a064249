"""Fitting every parameter of `visibility` to several data sets at once."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from .. import datasets
from ..core import InputError
from ..visibility import Fit, Parameters, ParametersV3
from . import _stimuli
from ._entrants import Entrant
from ._leaderboard import load
from ._least_squares import Loss, Point, Problem
from ._scores import Scores, Where, on_pairs, on_thresholds

# These keep their defaults. `masking_slope` is Weber's law. The others are margins of safety, which
# no data here hold up: fitted freely, they let plain blotches, grain and specks score under 1.
FIXED = ("masking_slope", "colour_masking", "finest", "unmasked", "speck")
FREE = [field.name for field in dataclasses.fields(ParametersV3) if field.name not in FIXED]

_LOSS = Loss(
    prior=1.5,
    rate=17,  # a miss of 0.06 in the share who notice weighs as 1 dB
    weights={"modelfest": 2.0},  # its thresholds are about twice as precise as the others
    forgiven=0.5,  # since tasks and observers differ between sets
)
_FOLD_DAMPING = 0.5  # a third of the prior, so that a fold is hardly held to the whole fit


def fit_benchmark(
    names: Sequence[str] = tuple(datasets.TABLE),
    folds: int = 10,
    report: Callable[[str], None] = lambda text: None,
    start: Parameters | None = None,
    steps: int = 10,
) -> Fit:
    """Fit the sets `names`, then again without each fold of conditions, and without each set.

    The search takes at most `steps` steps from `start`, which is by default the defaults of
    `ParametersV3`. A fold takes log scores to be linear in the log parameters around the whole
    fit, and only its own training data pull on it. With `folds` = 1 there is no cross-validation.
    """
    if start is not None and not isinstance(start, ParametersV3):
        raise InputError("The start is a fit of an earlier format. Start from one of format 3.")
    shown = [stimulus for name in names for stimulus in _stimuli.of_set(name)]
    problem = Problem(shown, ParametersV3(), FREE, _LOSS)

    def progress(point: Point, cost: float) -> None:
        report(f"Sum of squares {cost:.1f}")

    x = problem.logs(start or problem.base)
    whole = problem.solve(x, problem.everything, steps, progress)
    parameters = problem.parameters(whole.x)
    if folds < 2:
        return Fit(parameters, list(names))

    report("Folds")
    slopes = problem.slopes(whole, problem.everything)

    def without(left_out: np.ndarray) -> Parameters:
        return problem.parameters(problem.step(whole, slopes, ~left_out, _FOLD_DAMPING))

    at_threshold = np.isnan(problem.rates)
    threshold_folds = []
    pair_folds = []
    for groups in _dealt(problem, folds):
        left_out = np.isin(problem.groups, groups)
        found = without(left_out)
        directions = np.unique(problem.groups[left_out & at_threshold]).tolist()
        pictures = np.unique(problem.groups[left_out & ~at_threshold]).tolist()
        if directions:
            threshold_folds.append((directions, found))
        if pictures:
            pair_folds.append((pictures, found))

    set_folds = []
    if len(names) > 1:
        for name in names:
            # A condition that another set shares goes too.
            left_out = np.isin(problem.groups, problem.groups[problem.data == name])
            set_folds.append(([name], without(left_out)))
    return Fit(parameters, list(names), threshold_folds, pair_folds, set_folds)


def _dealt(problem: Problem, folds: int) -> list[list[str]]:
    """The groups that each fold leaves out. Each set is shuffled, and dealt evenly over them."""
    rng = np.random.default_rng(0)
    groups = []
    for name in np.unique(problem.data):
        groups += rng.permutation(pd.unique(problem.groups[problem.data == name])).tolist()
    groups = list(dict.fromkeys(groups))  # two sets may share a condition
    return [groups[fold::folds] for fold in range(min(folds, len(groups)))]


def validation(fit: Fit, progress: bool = False) -> pd.DataFrame:
    """The leaderboard's `sets` for a fit: `fitted`, with conditions held out, and with sets."""
    entrants = {"fitted": Entrant("visibility", fit, holding_out="nothing")}
    if fit.threshold_folds or fit.pair_folds:
        entrants["conditions held out"] = Entrant("visibility", fit, holding_out="conditions")
    if fit.set_folds:
        entrants["set held out"] = Entrant("visibility", fit, holding_out="sets")
    sets, judged = load([name for name in fit.fitted_on if name in datasets.TABLE])
    scores = Scores()
    if sets:
        on_thresholds(scores, entrants, sets, Where(progress=progress))
    for pairs in judged:
        on_pairs(scores, entrants, pairs, Where())
    return pd.DataFrame(scores.cells)
