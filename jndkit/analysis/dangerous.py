"""The nearest thing to the dangerous attack in Figure 2 of Sen et al."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..scoring import Distances, label_ladder
from ..stimuli import Ray
from .rays import thresholds

if TYPE_CHECKING:
    from ..networks import Network


class DangerousRay(NamedTuple):
    ray: tuple[str, str]  # its image and direction
    budget: float  # a linf budget that the label's first change lies outside


class _Stretch(NamedTuple):
    """The part of a ray that people do not see."""

    reach: float  # the linf at the JND
    ray: tuple[str, str]
    scales: np.ndarray


def dangerous_ray(linf: Distances, network: Network, budget: float) -> DangerousRay | None:
    """A ray on which a change is outside the budget, is invisible, and fools the network.

    Of the rays that have a new label at the last scale before their JND, it is the one on which the
    label first changes at the largest linf. If that lies within `budget`, the budget is lowered to
    the linf just before the change. `linf` holds that measure along the answered rays.
    """
    best = None
    largest = 0.0  # the linf at which the label first changes on the best ray so far
    for reach, ray, scales in _invisible_stretches(linf):
        if reach < largest:
            break  # no ray that is left gets that far before its JND
        sizes = linf.curves[*ray, "linf"].through(scales)
        is_fooled = partial(_is_fooled, linf.study.ray(*ray), network)
        if not is_fooled(scales[-1:])[0]:
            continue
        if is_fooled(scales[sizes <= largest][-1:])[0]:
            continue  # one pass shows that the label changes too early to beat the best ray
        size = sizes[is_fooled(scales).argmax()]
        lowered = min(budget, sizes[sizes < size].max())
        if lowered > 0 and size > largest:
            best = DangerousRay(ray, float(lowered))
            largest = size
    return best


def _invisible_stretches(linf: Distances) -> list[_Stretch]:
    """One for each ray. Those that reach furthest come first."""
    stretches = []
    for row in thresholds(linf.cohort).query("estimator == 'lognormal'").itertuples():
        curve = linf.curves[row.image, row.direction, "linf"]
        # On a continuous ray, every third point of the grid (6 dB) is enough.
        scales = curve.scales if curve.stepped else curve.scales[::-3][::-1]
        invisible = np.append(0, scales[scales < row.scale])
        reach = float(curve.through(row.scale))
        stretches.append(_Stretch(reach, (row.image, row.direction), invisible))
    return sorted(stretches, key=lambda stretch: -stretch.reach)


def _is_fooled(ray: Ray, network: Network, scales: np.ndarray) -> np.ndarray:
    """Whether the image at each scale gets another label than the original."""
    labels = label_ladder(ray, network, [0, *scales])["label"].to_numpy()
    return labels[1:] != labels[0]
