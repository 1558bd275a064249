"""Fitting every parameter of `visibility` to several data sets at once.

One backward pass a stimulus gives a row of the Jacobian, so Levenberg-Marquardt needs few passes.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.optimize import least_squares
from scipy.special import ndtr

from .. import datasets
from ..analysis import thresholds
from ..core import Viewing
from ..core.pixels import as_tensor
from ..study import clean, load_study
from ..trials.pairs import picture, score_pairs
from ..visibility import Fit, ParametersV2, Visibility
from ._entrants import Entrant
from ._leaderboard import load
from ._scores import Scores, on_pairs, on_thresholds

# No threshold here has a coloured mask. Fitted to the pairs alone, colour_masking comes out so high
# that plain blotches of colour score under 1.
_FIXED = ("masking_slope", "colour_masking")
NAMES = [field.name for field in dataclasses.fields(ParametersV2) if field.name not in _FIXED]
_DB = 20 / np.log(10)
_PRIOR = 1.5  # the cost, as an error in dB, of moving a parameter by a factor of e
_WEIGHTS = {"modelfest": 2.0}  # its thresholds are about twice as precise as the others
_RATE = 25  # a miss of 0.04 in the share who notice weighs as 1 dB
# Tasks and observers differ between sets, so this share of a set's mean error is forgiven.
_FORGIVEN = 0.5


@dataclass(frozen=True, eq=False)
class Stimulus:
    """A pair at people's threshold, or one with the `rate` at which they noticed its change."""

    data: str
    group: str  # what a fold leaves out: a direction, or a reference picture
    pair: tuple[torch.Tensor, torch.Tensor]
    viewing: Viewing
    rate: float = np.nan
    guess: float = 0


def stimuli(name: str) -> list[Stimulus]:
    data = datasets.named(name)
    if data.kind == "pairs":
        scored = score_pairs(data.load(data.folder()), "linf")
        trials = scored.trials
        guess = trials.loc[trials["identical"], "different"].mean()
        return [
            Stimulus(
                name,
                row.reference,
                _tensors(*(picture(trials, None, file) for file in (row.reference, row.image))),
                data.viewing,
                row.rate,
                guess,
            )
            for row in scored.counts.itertuples()
        ]
    study, found = load_study(name), []
    for row in thresholds(clean(study)).query("estimator == 'lognormal'").itertuples():
        ray = study.ray(row.image, row.direction)
        pair = _tensors(ray.origin, ray.at(row.scale))
        found.append(Stimulus(name, row.direction, pair, ray.viewing or study.viewing))
    return found


def _tensors(reference: np.ndarray, image: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    return as_tensor(reference), as_tensor(image)


class Problem:
    """Least squares in the logarithms of the parameters, with a prior on their defaults."""

    def __init__(self, shown: list[Stimulus], report: Callable[[str], None]) -> None:
        self.shown, self.report = shown, report
        self.table = pd.DataFrame(
            [(s.data, s.group, s.rate, s.guess) for s in shown],
            columns=["data", "group", "rate", "guess"],
        )
        self.prior = logs(ParametersV2())

    def scores(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Log scores; NaN outside `rows`."""
        found, p = np.full(len(self.shown), np.nan), parameters(x)
        with torch.no_grad():
            for i in np.flatnonzero(rows):
                one = self.shown[i]
                found[i] = Visibility.under(one.viewing, p)(*one.pair).log().item()
        return found

    def slopes(self, x: np.ndarray) -> np.ndarray:
        """Of each log score, by each log parameter."""
        rows = []
        for one in self.shown:
            free = torch.tensor(x, dtype=torch.float32, requires_grad=True)
            p: Any = SimpleNamespace(
                **vars(ParametersV2()) | dict(zip(NAMES, free.exp(), strict=True))
            )
            score = Visibility.under(one.viewing, p)(*one.pair).log().sum()
            rows.append(torch.autograd.grad(score, free)[0].numpy())
        return np.array(rows, float)

    def misses(self, x: np.ndarray, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        p, table = dict(zip(NAMES, np.exp(x), strict=True)), self.table[rows]
        data, group = (pd.factorize(table[key])[0] for key in ("data", "group"))
        errors, rate, guess = (
            _DB * scores[rows],
            table["rate"].to_numpy(),
            table["guess"].to_numpy(),
        )
        errors = errors - _FORGIVEN * (np.bincount(data, errors) / np.bincount(data))[data]
        # Draws of noise share one condition's weight.
        errors *= (
            table["data"].map(_WEIGHTS).fillna(1).to_numpy() / np.bincount(group)[group] ** 0.5
        )
        noticing = ndtr((scores[rows] - np.log(p["half_noticed"])) / p["spread"])
        shares = _RATE * (guess + (1 - guess) * noticing - rate)
        return np.concatenate([np.where(np.isnan(rate), errors, shares), _PRIOR * (x - self.prior)])

    def step(
        self,
        x: np.ndarray,
        scores: np.ndarray,
        slopes: np.ndarray,
        rows: np.ndarray,
        damping: float,
    ) -> np.ndarray:
        """The best move if log scores were linear in the log parameters."""

        def misfit(move: np.ndarray) -> np.ndarray:
            return np.append(self.misses(x + move, scores + slopes @ move, rows), damping * move)

        return least_squares(misfit, np.zeros(len(x)), method="lm", ftol=1e-4).x

    def solve(
        self,
        x: np.ndarray,
        rows: np.ndarray,
        steps: int,
        known: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The parameters and their scores. `known` scores and slopes at `x` spare new slopes."""
        scores, slopes = known or (self.scores(x, rows), self.slopes(x))
        cost, damping = np.square(self.misses(x, scores, rows)).sum(), 0.5 if known else 3.0
        for _ in range(steps):
            tried = x + self.step(x, scores, slopes, rows, damping)
            new = self.scores(tried, rows)
            gained = cost - np.square(self.misses(tried, new, rows)).sum()
            if not gained > 0:
                damping = max(4 * damping, 3)
                continue
            x, scores, cost, damping = tried, new, cost - gained, damping / 2
            self.report(f"Sum of squares {cost:.1f}")
            if gained < 0.005 * cost:
                break
            slopes = slopes if known else self.slopes(x)
        return x, scores


def fit_benchmark(
    names: Sequence[str] = tuple(datasets.TABLE),
    folds: int = 10,
    report: Callable[[str], None] = lambda text: None,
) -> Fit:
    """Fit the sets `names`, then again without each fold of conditions, and without each set.

    A fold sets out from the whole fit and borrows its slopes, but only its own training data pull
    on it. With `folds` = 1 there is no cross-validation.
    """
    problem = Problem([one for name in names for one in stimuli(name)], report)
    table, everything = problem.table, np.ones(len(problem.shown), bool)
    x, scores = problem.solve(problem.prior, everything, 10)
    fit = Fit(parameters(x), list(names))
    if folds < 2:
        return fit
    known, rng = (scores, problem.slopes(x)), np.random.default_rng(0)
    # Each set is dealt evenly over the folds.
    dealt = [
        g for _, rows in table.groupby("data") for g in rng.permutation(rows["group"].unique())
    ]
    dealt = list(dict.fromkeys(dealt))  # two sets may share a condition
    for number in range(min(folds, len(dealt))):
        report(f"Fold {number + 1} of {folds}")
        out = table["group"].isin(dealt[number::folds])
        found = parameters(problem.solve(x, ~out.to_numpy(), 2, known)[0])
        for kept, kind in ((fit.threshold_folds, "isna"), (fit.pair_folds, "notna")):
            if groups := sorted(set(table.loc[out & getattr(table["rate"], kind)(), "group"])):
                kept.append((groups, found))
    for name in names if len(names) > 1 else []:
        report(f"Without {name}")
        out = table["group"].isin(table.loc[table["data"] == name, "group"])
        found = parameters(problem.solve(x, ~out.to_numpy(), 4, known)[0])
        fit.set_folds.append(([name], found))
    return fit


def validation(fit: Fit, progress: bool = False) -> pd.DataFrame:
    """The leaderboard's `sets` for a fit: `fitted`, with conditions held out, and with sets."""
    entrants = {"fitted": Entrant("visibility", fit, "nothing")}
    if fit.threshold_folds or fit.pair_folds:
        entrants["conditions held out"] = Entrant("visibility", fit)
    if fit.set_folds:
        entrants["set held out"] = Entrant("visibility", fit, "sets")
    scores, (sets, judged) = Scores(), load([n for n in fit.fitted_on if n in datasets.TABLE])
    if sets:
        on_thresholds(scores, entrants, sets, progress=progress)
    for name, pairs in judged.items():
        on_pairs(scores, entrants, name, name, pairs, datasets.named(name).viewing)
    return pd.DataFrame(scores.cells)


def logs(p: ParametersV2) -> np.ndarray:
    return np.log([getattr(p, name) for name in NAMES])


def parameters(x: np.ndarray) -> ParametersV2:
    return ParametersV2(**{n: float(f"{v:.6g}") for n, v in zip(NAMES, np.exp(x), strict=True)})
