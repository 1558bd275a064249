"""Three gradient attacks on a batch. Every picture that they try is rounded to 8 bits first.

All of them work on a `change`: N x C x H x W, in levels of 0-255, and not rounded. They return
nothing, because `Attempts` keeps the nearest picture that fooled the network. They share arguments:

rows
    Which of the batch's pictures to attack.
target
    The class to aim at for each row, or None for whichever is nearest.
radius
    None to look for the least distance. Otherwise the attack stays within this distance.

The rates below were found by trial. They decide how near the search gets, and never whether a
picture counts: `Attempts` checks each one on the network.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ._attempts import SAFE_LEAD, Attempts, Seen
from ._metric import TINY, Metric, dot, per_picture

WHITE = 255


class Schedule(NamedTuple):
    """A rate that goes from `first` to `last` along half a cosine: it explores, then settles."""

    first: float
    last: float

    def at(self, step: int, steps: int) -> float:
        return self.last + (self.first - self.last) * (1 + math.cos(math.pi * step / steps)) / 2


# ---- In the infinity norm ------------------------------------------------------------------------

_BOX_RATE = Schedule(1, 0.03)  # of the box's radius: the first step can reach any corner
_BOX_MOMENTUM = 0.5  # steadies values whose gradient flips its sign at every step
_LEAST_BOX_STEP = 0.25  # levels. Smaller steps would hardly ever change a rounded value
_STEPS_IN_EACH_BOX = 3  # a box gets this many steps before it is judged too small
_MOST_EXTRA_GROWTH = 4  # levels beyond doubling: a flat gradient would ask for a huge box


def in_box(
    tried: Attempts,
    rows: Tensor,
    change: Tensor,
    steps: int,
    *,
    target: Tensor | None = None,
    radius: Tensor | None = None,
) -> None:
    """For `linf`: signed steps with momentum, in a box that shrinks by a level at each success."""
    may_grow = radius is None
    radius = torch.zeros_like(tried.least[rows]) if radius is None else radius.floor()
    momentum = torch.zeros_like(change)
    for step in range(steps):
        seen = tried.look(rows, change, target)
        least = tried.least[rows]
        if may_grow and step % _STEPS_IN_EACH_BOX == 0:
            radius = torch.where(least.isinf(), _grown_box(radius, seen), WHITE)
        # Only a box that is a whole level smaller than the best so far can improve on it.
        radius = radius.minimum(least - 1).clamp(max=WHITE)
        if (radius < 1).all():
            return
        side = per_picture(radius.floor())
        momentum = _BOX_MOMENTUM * momentum + _of_mean_size_one(seen.lead_gradient)
        stride = (side * _BOX_RATE.at(step, steps)).clamp(min=_LEAST_BOX_STEP)
        change = change - stride * momentum.sign()
        change = tried.in_range(rows, change.clamp(-side, side))
    tried.look(rows, change, target)


def _grown_box(radius: Tensor, seen: Seen) -> Tensor:
    """The radius at which a linear model of the network would change its label."""
    gain_per_level = dot(seen.lead_gradient, seen.lead_gradient.sign()).clamp(min=TINY)
    levels_needed = (seen.lead / gain_per_level).clamp(min=1)
    return radius + levels_needed.minimum(radius + _MOST_EXTRA_GROWTH)


def _of_mean_size_one(gradient: Tensor) -> Tensor:
    """So that each step counts equally in the momentum, however steep the network is there."""
    mean_size = gradient.abs().flatten(1).mean(1)
    return gradient / per_picture(mean_size.clamp(min=TINY))


# ---- In a smooth measure -------------------------------------------------------------------------

_FIRST_RATE = 0.35  # the first step along the boundary, as a share of the change's length
_RATE_FALLS_BY = 15  # from the first step to the last
_BOUNDARY_MOMENTUM = 0.6  # averages out the jitter that rounding puts into the gradient
_EARLY = 0.7  # the share of the steps whose pictures will probably be bettered

# The boundary curves and rounding jitters, so a step that aims at it exactly often falls short.
# The step aims past it by an overshoot, in logits, which adapts to whether the last one arrived.
_OVERSHOOT_AFTER_SUCCESS = 0.5  # factor
_OVERSHOOT_AFTER_FAILURE = 1.5  # factor
_OVERSHOOT_SEED = 0.02  # of what one step can do to the lead, so that it can grow from 0
_OVERSHOOT_ALWAYS_ALLOWED = 0.05  # logits, for a change so short that a step does next to nothing
_MOST_RETREAT = 0.5  # of the change's length in one step: the linear model fails further off

_INSIDE_SPHERE = 0.99  # of the radius, which leaves room for rounding
_MOST_RESCALING = 2  # in one step, since a distance is only roughly proportional to the change
_LEAST_DISTANCE = 1e-9  # stands in for the distance of a change that rounds to nothing


def along_boundary(
    tried: Attempts,
    rows: Tensor,
    change: Tensor,
    steps: int,
    *,
    target: Tensor | None = None,
    radius: Tensor | None = None,
    first_rate: float = _FIRST_RATE,
) -> None:
    """For `l2` and `visibility`: keep to one surface, and slide along it to lower something else.

    With no radius the surface is the decision boundary, and the slide lowers the distance. With a
    radius it is the sphere of that radius, and the slide lowers the true class's lead. Lengths are
    taken in the measure's own `Metric`, so that changes that it hardly sees can grow large.
    """
    metric = tried.metric[rows]
    schedule = Schedule(first_rate, first_rate / _RATE_FALLS_BY)
    momentum = torch.zeros_like(change)
    overshoot = change.new_zeros(len(rows))
    for step in range(steps):
        seen = tried.look(rows, change, target, early=step < _EARLY * steps)
        rate = schedule.at(step, steps)
        length = metric.length(change)
        lead_gradient = _where_values_can_move(tried, rows, change, seen.lead_gradient)
        if radius is None:
            boundary = _Surface.across(lead_gradient, metric)
            momentum = _slide(momentum, seen.distance_gradient, boundary, metric)
            overshoot = _adapted_overshoot(overshoot, seen.lead, rate, length * boundary.slope)
            change = _onto_boundary(change, length, seen.lead + overshoot, boundary)
        else:
            sphere = _Surface.across(seen.distance_gradient, metric)
            momentum = _slide(momentum, lead_gradient, sphere, metric)
            change = _onto_sphere(change, seen.distance, radius)
        change = change - per_picture(rate * length) * metric.unit(momentum)
        change = tried.in_range(rows, change)
    tried.offer(rows, (tried.origin[rows] + change).round(), by_at_least=SAFE_LEAD)


class _Surface(NamedTuple):
    """The surface on which some quantity is constant, taken as flat near the present change."""

    gradient: Tensor  # of that quantity
    normal: Tensor  # the direction that leaves the surface fastest, for its length in the metric
    gain: Tensor  # how much the quantity rises when `normal` is added

    @classmethod
    def across(cls, gradient: Tensor, metric: Metric) -> "_Surface":
        normal = metric.steepest(gradient)
        return cls(gradient, normal, dot(gradient, normal).clamp(min=TINY))

    @property
    def slope(self) -> Tensor:
        """How much the quantity rises for each unit of length along the normal."""
        return self.gain.sqrt()


def _where_values_can_move(
    tried: Attempts, rows: Tensor, change: Tensor, gradient: Tensor
) -> Tensor:
    """The gradient without the values that black or white holds back, which cannot help."""
    can_move = tried.in_range(rows, change - gradient.sign()) != change
    return gradient * can_move


def _slide(momentum: Tensor, gradient: Tensor, surface: _Surface, metric: Metric) -> Tensor:
    """Add the part of `gradient` that lies along the surface to the momentum."""
    across = dot(gradient, surface.normal) / surface.gain
    along = gradient - per_picture(across) * surface.gradient
    momentum = _BOUNDARY_MOMENTUM * momentum + metric.unit(metric.steepest(along))
    # The surface has turned since the earlier steps, so part of them now points off it.
    off_surface = dot(momentum, surface.gradient) / surface.gain
    return momentum - per_picture(off_surface) * surface.normal


def _adapted_overshoot(overshoot: Tensor, lead: Tensor, rate: float, reach: Tensor) -> Tensor:
    """`reach` is how far the lead would move if the whole change pointed at the boundary."""
    smaller = _OVERSHOOT_AFTER_SUCCESS * overshoot
    larger = _OVERSHOOT_AFTER_FAILURE * overshoot + _OVERSHOOT_SEED * rate * reach + SAFE_LEAD
    most = rate * reach + _OVERSHOOT_ALWAYS_ALLOWED
    return torch.where(lead < 0, smaller, larger).minimum(most)


def _onto_boundary(change: Tensor, length: Tensor, lead: Tensor, boundary: _Surface) -> Tensor:
    """Newton's step, which would take `lead` to 0 if the network were linear."""
    one_level_everywhere = change[0].numel() ** 0.5
    stride = (lead / boundary.slope).clamp(-_MOST_RETREAT * length, length + one_level_everywhere)
    return change - per_picture(stride / boundary.slope) * boundary.normal


def _onto_sphere(change: Tensor, distance: Tensor, radius: Tensor) -> Tensor:
    factor = _INSIDE_SPHERE * radius / distance.clamp(min=_LEAST_DISTANCE)
    return change * per_picture(factor.clamp(1 / _MOST_RESCALING, _MOST_RESCALING))


# ---- In the 2-norm, among whole levels -----------------------------------------------------------

_GRADIENT_WEIGHT = Schedule(0.25, 0.03)  # of the newest gradient, in the running mean
_SHORTER = Schedule(0.94, 0.99)  # each try's length, as a share of the best so far
_BISECTIONS = 14  # they find the scale to 1 part in 16,000
_MOST_LOST = 4  # the factor by which rounding and clipping are allowed to shorten a change


def on_levels(tried: Attempts, rows: Tensor, steps: int) -> None:
    """For `l2`: refine the best change among whole levels, where a faint one is a few values of 1.

    A running mean of the gradient says which values to move. It is scaled until, once rounded, it
    is just shorter than the best so far.
    """
    euclidean = Metric()
    change = tried.best[rows] - tried.origin[rows]
    direction = euclidean.unit(change)
    for step in range(steps):
        gradient = euclidean.unit(tried.look(rows, change, target=None).lead_gradient)
        direction = euclidean.unit(direction - _GRADIENT_WEIGHT.at(step, steps) * gradient)
        radius = tried.least[rows] * _SHORTER.at(step, steps)
        change = _longest_rounded(tried, rows, direction, radius)
    tried.look(rows, change, target=None)


def _longest_rounded(tried: Attempts, rows: Tensor, direction: Tensor, radius: Tensor) -> Tensor:
    """The largest multiple of `direction` that lies within `radius` once it is rounded."""

    def rounded(scale: Tensor) -> Tensor:
        return tried.in_range(rows, per_picture(scale) * direction).round()

    one_level_everywhere = direction[0].numel() ** 0.5
    low = torch.zeros_like(radius)
    high = _MOST_LOST * radius + one_level_everywhere
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        fits = Metric().length(rounded(middle)) <= radius
        low = torch.where(fits, middle, low)
        high = torch.where(fits, high, middle)
    return rounded(low)
