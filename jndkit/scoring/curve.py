"""A measure along one ray, and the two ways to read it: scale to distance, and back."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

_ROUNDING = 1e-9  # a value that lies below an earlier one by less than this share has not fallen
_NEAR_ZERO = 1e-3  # a scale. It stands in for 0, which has no logarithm


class Reached(NamedTuple):
    """Where a curve first reaches each of some budgets."""

    scale: np.ndarray
    clipped: np.ndarray  # the budget lies outside the curve, and `scale` is the curve's nearer end


@dataclass(frozen=True, eq=False)
class Curve:
    """A measure's values along a ray.

    Attributes
    ----------
    scales : numpy.ndarray
        Rising, and above 0: every whole scale from 1 if `stepped`, or else a grid in decibels.
    values : numpy.ndarray
        The distance at each scale.
    stepped : bool
        Whether the ray has whole scales only.
    interpolated : numpy.ndarray or numpy.bool
        A mask of the values that were not measured. By default, all were.
    """

    scales: np.ndarray
    values: np.ndarray
    stepped: bool
    interpolated: np.ndarray | np.bool = np.False_

    @cached_property
    def rising(self) -> np.ndarray:
        """The running maximum, since a distance need not grow along a ray."""
        return np.maximum.accumulate(self.values)

    @property
    def fallen(self) -> np.ndarray:
        """A mask of the values that lie below an earlier one."""
        return self.values < self.rising * (1 - _ROUNDING)

    @property
    def monotone(self) -> bool:
        return not self.fallen.any()

    def at(self, scale: float | np.ndarray) -> np.ndarray:
        """The measure at any scale: linear between steps, and log-log on a grid."""
        return self._interpolate(self.values, scale)

    def through(self, scale: float | np.ndarray) -> np.ndarray:
        """The same for the running maximum."""
        return self._interpolate(self.rising, scale)

    def continuous(self) -> "Curve":
        """The curve for thresholds that lie between whole scales, or below the first.

        Below the first scale, the distance is taken to be proportional to the scale.
        """
        if not self.stepped:
            return self
        scales = np.concatenate([[_NEAR_ZERO], self.scales])
        values = np.concatenate([[_NEAR_ZERO * self.values[0]], self.values])
        return Curve(scales, values, stepped=False)

    def reaching(self, budget: np.ndarray) -> Reached:
        """The scale at which the curve first reaches each budget, which is a distance."""
        first_reaching = np.searchsorted(self.rising, budget)
        never = first_reaching == len(self.scales)
        upper = np.minimum(first_reaching, len(self.scales) - 1)
        if self.stepped:
            return Reached(self.scales[upper], clipped=never)

        # Each budget lies a `share` of the way from the point `lower` to `upper`, in logarithms.
        # Out of a zero, the logarithm climbs from minus infinity, and arrives only at the end.
        lower = np.maximum(upper - 1, 0)
        between = ~never & (first_reaching > 0) & (self.rising[lower] > 0)
        low = self.rising[lower[between]]
        high = self.rising[upper[between]]
        share = np.ones(len(budget))
        share[between] = np.log(budget[between] / low) / np.log(high / low)
        scale = self.scales[lower] * (self.scales[upper] / self.scales[lower]) ** share
        return Reached(scale, clipped=never | (budget < self.rising[0]))

    def _interpolate(self, values: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
        linear = np.interp(scale, [0, *self.scales], [0, *values])
        positive = values > 0
        if self.stepped or not positive.any():
            return linear
        # Logarithms serve from the first positive value on, and a straight line below it.
        scales = self.scales[positive]
        log_scale = np.log(np.maximum(scale, scales[0]))
        log_value = np.interp(log_scale, np.log(scales), np.log(values[positive]))
        return np.where(scale < scales[0], linear, np.exp(log_value))
