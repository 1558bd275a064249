"""The one fitter of `visibility`: Levenberg-Marquardt, in the logarithms of its parameters.

One backward pass over a stimulus gives the slopes of its score by every parameter. With those, the
best step is found without running the model, so a fit needs few passes over the stimuli.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.optimize import least_squares
from scipy.special import ndtr

from ..core import InputError, Viewing, choices
from ..visibility import Parameters, ParametersV2, Visibility
from ..visibility._filters import BLOCK

DB = 20 / np.log(10)  # in one unit of natural logarithm

_FIRST_DAMPING = 3.0  # the cost, as an error in dB, of a step by a factor of e
_SETTLED = 0.005  # the fit ends when a step gains less than this share of the sum of squares
_FAINTEST = 1e-9  # keeps the logarithm of a score finite
# The slopes of a picture that is wider than this are taken on a crop around its point of gaze.
# They only steer the search: the scores that it is judged by are of whole pictures.
_WIDEST = 256
_CROP = 160


@dataclass(frozen=True, eq=False)
class Stimulus:
    """A pair at people's threshold, or one with the `rate` at which they called it different."""

    data: str
    group: str  # what a fold leaves out: a direction, or a reference picture
    pair: tuple[torch.Tensor, torch.Tensor]
    viewing: Viewing
    rate: float = np.nan
    guess: float = 0  # the rate of false alarms


@dataclass(frozen=True)
class Loss:
    """How misses of different kinds are weighed. Each becomes an error in dB, and is squared."""

    prior: float  # for moving a parameter by a factor of e, so that idle ones stay put
    rate: float  # for a miss of 1 in the share who notice
    weights: Mapping[str, float] = field(default_factory=dict)  # of sets of thresholds; else 1
    forgiven: float = 0  # the share of a set's mean error that does not count
    # If given, half of people notice at this score, and the curve's slope is free. Otherwise the
    # curve is that of the parameters.
    centre: float | None = None


class Point(NamedTuple):
    """The logarithms of the free parameters, and what the model gives there."""

    x: np.ndarray
    scores: np.ndarray  # the log score of each stimulus
    gazes: np.ndarray  # the row and column, in pixels, at which each score peaks


class Problem:
    """The `free` parameters are moved, and a weak prior draws them toward those of `base`."""

    def __init__(
        self, shown: Sequence[Stimulus], base: Parameters, free: Sequence[str], loss: Loss
    ) -> None:
        for name in free:
            if name not in vars(base):
                known = choices(name, vars(base))
                raise InputError(f"visibility has no parameter {name!r}. {known}")
            if getattr(base, name) == 0:
                raise InputError(f"{name} is 0, which switches it off. Start it above 0 to fit it.")
        self.shown = shown
        self.base = base
        self.free = list(free)
        self.loss = loss
        self.data = np.array([one.data for one in shown])
        self.groups = np.array([one.group for one in shown])
        self.rates = np.array([one.rate for one in shown])
        self.guesses = np.array([one.guess for one in shown])
        self.everything = np.ones(len(shown), bool)
        self.prior = self.logs(base)

    def logs(self, parameters: Parameters) -> np.ndarray:
        return np.log([getattr(parameters, name) for name in self.free])

    def parameters(self, x: np.ndarray) -> Parameters:
        """With the six digits that a fit's file keeps."""
        values = [float(f"{value:.6g}") for value in np.exp(x)]
        return dataclasses.replace(self.base, **dict(zip(self.free, values, strict=True)))

    def at(self, x: np.ndarray, rows: np.ndarray) -> Point:
        """Score the stimuli of the mask `rows`. The others get NaN."""
        parameters = self.parameters(x)
        scores = np.full(len(self.shown), np.nan)
        gazes = np.zeros((len(self.shown), 2), int)
        for index in np.flatnonzero(rows).tolist():
            one = self.shown[index]
            with torch.no_grad():
                blocks = Visibility.under(one.viewing, parameters).by_gaze(*one.pair)[0].numpy()
            scores[index] = np.log(max(blocks.max(), _FAINTEST))
            gazes[index] = BLOCK * np.array(np.unravel_index(blocks.argmax(), blocks.shape))
        return Point(x, scores, gazes)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def slopes(self, point: Point, rows: np.ndarray) -> np.ndarray:
        """Stimuli x parameters: the slope of each log score by each log parameter."""
        slopes = np.zeros((len(self.shown), len(self.free)))
        for index in np.flatnonzero(rows).tolist():
            one = self.shown[index]
            x = torch.tensor(point.x, dtype=torch.float32, requires_grad=True)
            tensors = dict(zip(self.free, x.exp(), strict=True))
            model = Visibility.under(one.viewing, dataclasses.replace(self.base, **tensors))  # type: ignore[arg-type]
            score = model(*_cropped(one, point.gazes[index])).clamp(min=_FAINTEST)
            if score.requires_grad:  # it does not if none of the free parameters bears on it
                slopes[index] = torch.autograd.grad(score.log().sum(), x)[0].numpy()
        return slopes

    def misses(self, x: np.ndarray, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Everything whose squares are summed: at thresholds, in rates, and from the prior."""
        at_threshold = np.isnan(self.rates)
        return np.concatenate(
            [
                self._threshold_misses(scores, rows & at_threshold),
                self._rate_misses(x, scores, rows & ~at_threshold),
                self.loss.prior * (x - self.prior),
            ]
        )

    def _threshold_misses(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """A stimulus at threshold should score 1, which is 0 dB."""
        errors = DB * scores[rows]
        sets, names = pd.factorize(self.data[rows])
        set_means = np.bincount(sets, errors) / np.bincount(sets)
        weights = np.array([self.loss.weights.get(name, 1) for name in names])[sets]
        conditions, _ = pd.factorize(self.groups[rows])
        draws = np.bincount(conditions)[conditions]  # they share one condition's weight
        return (errors - self.loss.forgiven * set_means[sets]) * weights / np.sqrt(draws)

    def _rate_misses(self, x: np.ndarray, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """People notice by a cumulative normal of log score, and otherwise guess."""
        if not rows.any():
            return np.zeros(0)
        guess = self.guesses[rows]

        def misses(centre: float, slope: float) -> np.ndarray:
            noticing = ndtr(slope * (scores[rows] - np.log(centre)))
            return self.loss.rate * (guess + (1 - guess) * noticing - self.rates[rows])

        centre = self.loss.centre
        if centre is not None:
            return least_squares(lambda slope: misses(centre, slope), x0=1.0).fun
        assert isinstance(self.base, ParametersV2)
        values = vars(self.base) | dict(zip(self.free, np.exp(x), strict=True))
        return misses(values["half_noticed"], 1 / values["spread"])

    def step(
        self, point: Point, slopes: np.ndarray, rows: np.ndarray, damping: float
    ) -> np.ndarray:
        """Where the best fit to `rows` would be, if log scores were linear in log parameters."""

        def misfit(move: np.ndarray) -> np.ndarray:
            misses = self.misses(point.x + move, point.scores + slopes @ move, rows)
            return np.append(misses, damping * move)

        no_move = np.zeros(len(self.free))
        return point.x + least_squares(misfit, no_move, method="lm", ftol=1e-6).x

    def solve(
        self,
        x: np.ndarray,
        rows: np.ndarray,
        steps: int,
        report: Callable[[Point, float], None] | None = None,
    ) -> Point:
        """Fit the stimuli of `rows`, from `x`. `report` hears of each gain and its new cost."""
        point = self.at(x, rows)
        cost = self._cost(point, rows)
        slopes = None
        damping = _FIRST_DAMPING
        for _ in range(steps):
            if slopes is None:
                slopes = self.slopes(point, rows)
            tried = self.at(self.step(point, slopes, rows, damping), rows)
            gain = cost - self._cost(tried, rows)
            if not gain > 0:
                damping = max(4 * damping, _FIRST_DAMPING)
                continue
            point = tried
            cost -= gain
            slopes = None
            damping /= 2
            if report is not None:
                report(point, cost)
            if gain < _SETTLED * cost:
                break
        return point

    def _cost(self, point: Point, rows: np.ndarray) -> float:
        return float(np.square(self.misses(point.x, point.scores, rows)).sum())


def _cropped(stimulus: Stimulus, gaze: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    reference, image = stimulus.pair
    sides = np.array(image.shape[2:])
    if sides.max() <= _WIDEST or np.isnan(stimulus.rate):
        return reference, image
    top, left = np.clip(gaze - _CROP // 2, 0, np.maximum(sides - _CROP, 0))
    window = (..., slice(top, top + _CROP), slice(left, left + _CROP))
    return reference[window], image[window]
