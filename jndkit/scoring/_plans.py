"""Which scales of a ray are measured, and how a curve and the answers' distances follow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..measures.measure import Measure
from ..stimuli.rays import Ray
from .curve import Curve
from .sweeping import Tables, Wanted, read

# The grid of a continuous ray runs down from its limit in steps of 2 dB, which are ten to a decade.
_STEPS_A_DECADE = 10
_FEWEST_STEPS = 40  # 80 dB
_UNDER_ANSWERS = 10  # it ends at least this many times, or 20 dB, below the smallest answer
_COSTLY_STRIDE = 3  # a costly measure gets every third step, which makes 6 dB
# A sparse measure skips a point of its grid if the log of its ratio to an answer is under this.
_NEAR_AN_ANSWER = 0.12  # about 1 dB


@dataclass(frozen=True, eq=False)
class RayPlan:
    """The scales at which one answered ray is scored.

    Attributes
    ----------
    stepped : bool
        Whether the ray has whole scales only.
    answered : numpy.ndarray
        The scale of each answer that is no give-up.
    exact_answers : bool
        Whether an answer between the ladder's scales is measured, and not interpolated.
    fine, coarse : numpy.ndarray
        The ladder's scales for a cheap measure, and for a costly one.
    wanted : dict
        For each sweep, the scales that are really measured.
    """

    stepped: bool
    answered: np.ndarray
    exact_answers: bool
    fine: np.ndarray
    coarse: np.ndarray
    wanted: Wanted

    def curve(self, measure: Measure, tables: Tables) -> Curve:
        """The ladder from end to end. Scales that a sparse measure skipped are filled in."""
        scales = (self.coarse if measure.costly else self.fine).astype(float)
        is_measured = np.isin(scales, self.wanted[measure.sweep.key])
        measured = scales[is_measured]
        values = np.interp(scales, measured, read(measure, tables, measured))
        return Curve(scales, values, self.stepped, interpolated=~is_measured)

    def at_answers(self, measure: Measure, tables: Tables, curve: Curve) -> np.ndarray:
        """The distance at each of the `answered` scales."""
        if not self.exact_answers:
            return curve.at(self.answered)
        measured = self.wanted[measure.sweep.key]
        if np.isin(self.answered, measured).all():
            return read(measure, tables, self.answered)
        # A sparse measure had too many answers, and took a fine grid across them in their place.
        return Curve(measured, read(measure, tables, measured), stepped=False).at(self.answered)


def plan_ray(
    ray: Ray,
    limit: float,
    answered: np.ndarray,
    measures: Sequence[Measure],
    *,
    exact_answers: bool,
    every_scale: bool,
) -> RayPlan:
    """Plan a ray up to the scale `limit`. The two flags are those of `score`."""
    smallest_answer = answered.min(initial=limit)
    fine = ladder_scales(ray, limit, smallest_answer, costly=False)
    coarse = ladder_scales(ray, limit, smallest_answer, costly=True)
    # Between a stepped ray's scales, where a fitted threshold may lie, an image would be rounded.
    exact_answers = exact_answers and not ray.quantize
    off_the_grid = answered if exact_answers else np.empty(0)

    wanted = {}
    for measure in measures:
        if every_scale or not measure.sparse:
            scales = np.union1d(coarse if measure.costly else fine, off_the_grid)
        elif ray.quantize:
            scales = _some_whole_scales(fine[-1], answered)
        else:
            scales = _some_continuous_scales(fine, coarse, off_the_grid)
        wanted[measure.sweep.key] = scales
    return RayPlan(ray.quantize, answered, exact_answers, fine, coarse, wanted)


def ladder_scales(ray: Ray, limit: float, smallest_answer: float, costly: bool) -> np.ndarray:
    """The rising scales of a ladder, without 0: every whole one, or a grid in decibels."""
    if ray.quantize:
        return np.arange(1, int(limit) + 1)
    decades = np.log10(_UNDER_ANSWERS * limit / smallest_answer)
    steps = max(_FEWEST_STEPS, int(np.ceil(_STEPS_A_DECADE * decades)))
    stride = _COSTLY_STRIDE if costly else 1
    steps_down = np.union1d(np.arange(0, steps, stride), [steps])
    return limit * 10 ** (-steps_down[::-1] / _STEPS_A_DECADE)


def _some_whole_scales(last: int, answered: np.ndarray) -> np.ndarray:
    """For a sparse measure on a stepped ray: the ends, the answers, and a grid of 3 dB between."""
    if len(answered) == 0:
        answered = np.array([last])
    # Unless people gave up, the estimators of a threshold land on these two.
    median = np.median(answered)
    geometric_mean = np.exp(np.log(answered).mean())
    telling = np.array([*answered, median, geometric_mean])
    needed = np.unique(np.clip([1, *np.floor(telling), *np.ceil(telling), last], 1, last))

    halvings = np.arange(0, np.log2(last), 0.5)
    grid = np.rint(last / 2**halvings)
    gap_to_needed = np.abs(np.log(grid[:, None] / needed)).min(axis=1)
    return np.union1d(needed, grid[gap_to_needed > _NEAR_AN_ANSWER])


def _some_continuous_scales(
    fine: np.ndarray, coarse: np.ndarray, answered: np.ndarray
) -> np.ndarray:
    """For a sparse measure on a continuous ray: the coarse grid, and more around the answers.

    That is the answers themselves, or the part of the fine grid that spans them, if it is shorter.
    """
    if len(answered) == 0:
        answered = fine[-1:]
    first, last = np.searchsorted(fine, [answered.min(), answered.max()])
    with_answers = np.union1d(coarse, answered)
    with_fine_span = np.union1d(coarse, fine[first - 1 : last + 1])
    return with_answers if len(with_answers) <= len(with_fine_span) else with_fine_span
