"""A ray: the images met on the way from an original along one direction."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..core import InputError, Viewing, as_image, as_numbers
from ..core.cache import digest
from ..core.pixels import from_linear, to_linear

MAX_STEPS = 10_000


def project(values: np.ndarray, quantize: bool = True) -> np.ndarray:
    """The paper's projection: clip to 0-255, then round half to even."""
    clipped = np.clip(values, 0, 255)
    return np.rint(clipped).astype(np.uint8) if quantize else clipped


@dataclass(frozen=True, eq=False, repr=False)
class Ray:
    """The images `project(origin + scale * direction)` for scales from 0 to `limit`.

    Parameters
    ----------
    origin : H x W x 3 or H x W, in 0-255
    direction : an array of the same shape
    quantize : round to 8 bits, and step through whole scales. If false, images stay floats and
        the scale is continuous.
    limit : the largest scale. A participant who still sees nothing there gives up.
    open_ended : participants may go past `limit`, as on the paper's adversarial directions.
    viewing : the conditions under which this ray alone is seen. They override the study's.

    >>> Ray(np.full((2, 2), 250, np.uint8), np.eye(2)).at(10).tolist()
    [[255, 250], [250, 255]]
    """

    origin: np.ndarray
    direction: np.ndarray
    quantize: bool = True
    _: KW_ONLY
    limit: float = 128
    open_ended: bool = False
    viewing: Viewing | None = None

    def __post_init__(self) -> None:
        origin = as_image(self.origin, "The ray's origin")
        direction = as_numbers(self.direction, "The ray's direction").astype(np.float64)
        if direction.shape != origin.shape:
            raise InputError(
                f"The ray's direction has shape {direction.shape} and its origin {origin.shape}. "
                "They must be the same."
            )
        if not direction.any():
            raise InputError("The ray's direction is zero everywhere, so it changes nothing.")
        if not (isinstance(self.limit, Real) and 0 < self.limit < math.inf):
            raise InputError(f"The ray's limit is {self.limit!r}. Expected a positive number.")
        if self.quantize and (self.limit % 1 or self.limit > MAX_STEPS):
            raise InputError(
                f"The ray's limit is {self.limit}. Expected a whole number up to {MAX_STEPS}, "
                "or pass quantize=False."
            )
        if not isinstance(self.viewing, Viewing | None):
            raise InputError(f"The ray's viewing is {self.viewing!r}. Expected a jndkit.Viewing.")
        # Private, read-only copies: cached results are keyed by these values.
        origin = project(origin.astype(np.float64, copy=False), self.quantize)
        for name, array in (("origin", origin), ("direction", direction)):
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    def at(self, scale: float) -> np.ndarray:
        """The image at `scale`: uint8 on a quantized ray, float64 otherwise."""
        if not (isinstance(scale, Real) and 0 <= scale < math.inf):
            raise InputError(f"The scale is {scale!r}. Expected a number that is 0 or more.")
        return self._render(float(scale))

    def under(self, viewing: Viewing) -> Ray:
        """The same images, seen under other conditions."""
        ray = copy.copy(self)
        vars(ray).pop("digest", None)
        object.__setattr__(ray, "viewing", viewing)
        return ray

    def __repr__(self) -> str:
        steps = "whole" if self.quantize else "continuous"
        return f"Ray(shape={self.origin.shape}, {steps} scales 0 to {self.limit:g})"

    def _render(self, scale: float) -> np.ndarray:
        return self.mix(self.origin, self.direction, scale)

    def mix(self, origin: np.ndarray, direction: np.ndarray, scale: Any) -> np.ndarray:
        """The ray's rule, value by value, so that fast paths can apply it to any subset."""
        return project(origin + scale * direction, self.quantize)

    @property
    def follows_rule(self) -> bool:
        """Whether `at` is `mix`, as fast paths assume. A user's subclass may show anything."""
        return type(self) in (Ray, ContrastRay)

    @property
    def support(self) -> np.ndarray:
        """Which values may change anywhere along the ray."""
        return self.direction != 0 if self.follows_rule else np.ones(self.origin.shape, bool)

    @cached_property
    def tally(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct (origin, direction) values on the support, and how often each occurs."""
        support = self.support
        row, origins = pd.factorize(self.origin[support])
        column, directions = pd.factorize(self.direction[support])
        which, pairs = pd.factorize(row * len(directions) + column)
        row, column = np.divmod(pairs, len(directions))
        return origins[row], directions[column], np.bincount(which)

    @cached_property
    def digest(self) -> str | None:
        """Equal for rays that show the same images. None where no hash can tell what they show."""
        content = type(self).__name__, self.origin, self.direction, self.viewing
        return digest(*content) if self.follows_rule else None


class ContrastRay(Ray):
    """Luminance `L0 (1 + scale * direction)` in linear light, encoded to sRGB as floats."""

    def mix(self, origin: np.ndarray, direction: np.ndarray, scale: Any) -> np.ndarray:
        change = scale * direction
        return np.where(change == 0, origin, from_linear(to_linear(origin) * (1 + change)))

    def _render(self, scale: float) -> np.ndarray:
        return np.broadcast_to(self.mix(*self._compact, scale), self.origin.shape).copy()

    @cached_property
    def _compact(self) -> tuple[np.ndarray, np.ndarray]:
        """The transfer curve is slow, and most patterns are grey or lie on a plain field."""
        return _without_repeats(self.origin), _without_repeats(self.direction)


def _without_repeats(array: np.ndarray) -> np.ndarray:
    """The smallest array that broadcasts to this one."""
    for axis in range(array.ndim):
        first, *others = np.moveaxis(array, axis, 0)
        if all((other == first).all() for other in others):
            array = np.expand_dims(first, axis)
    return array


class FrameRay(Ray):
    """A ray that is no straight line: scale k shows `frames[steps[k]]`.

    `direction` is the change from the original to the last step.
    """

    frames: np.ndarray
    steps: np.ndarray

    def __init__(self, frames: np.ndarray, steps: Sequence[int] | np.ndarray | None = None) -> None:
        order = np.asarray(range(len(frames)) if steps is None else steps, np.int64)
        change = frames[order[-1]].astype(float) - frames[0]
        super().__init__(frames[0], change, frames.dtype == np.uint8, limit=len(order) - 1)
        object.__setattr__(self, "frames", frames)
        object.__setattr__(self, "steps", order)

    def _render(self, scale: float) -> np.ndarray:
        if scale % 1 or scale > self.limit:
            raise InputError(
                f"The scale is {scale:g}, but this ray is a list of frames. Expected a whole "
                f"number from 0 to {self.limit}."
            )
        return self.frames[self.steps[int(scale)]].copy()

    @cached_property
    def digest(self) -> str | None:
        return digest(self.frames, self.steps, self.viewing) if type(self) is FrameRay else None
