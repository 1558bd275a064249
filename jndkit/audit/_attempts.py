"""The record of a search: it tries 8-bit pictures, and keeps the nearest that fool the network.

The *lead* is the true class's logit less another class's. A picture fools when a lead is negative.
"""

import copy
from typing import NamedTuple

import torch
from torch import Tensor

from ..core import InputError, Viewing
from ..networks import Network
from ..visibility import Visibility
from ._metric import Metric, soft_peak

# A picture must fool by this many logits, so that another batch or machine gives the same label.
SAFE_LEAD = 1e-3


class Seen(NamedTuple):
    """What one try showed. Values have a number for each picture, and gradients are like it."""

    lead: Tensor  # over the target
    lead_gradient: Tensor
    distance: Tensor
    distance_gradient: Tensor


class _Distance(NamedTuple):
    exact: Tensor
    smooth: Tensor | None  # rises with it, and has a useful gradient. None for `linf`


class Attempts:
    """The tries on one batch. Methods take the `rows` of the batch that they should work on.

    Attributes
    ----------
    origin : Tensor
        The clean pictures: N x C x H x W, in whole levels of 0-255.
    least : Tensor
        For each, the least distance at which the network was fooled, or infinity.
    best : Tensor
        The pictures at those distances. Where there is none yet, the clean picture.
    """

    def __init__(
        self, network: Network, origin: Tensor, labels: Tensor, measure: str, viewing: Viewing
    ) -> None:
        self.network = network
        self.origin = origin
        self.labels = labels
        self.measure = measure
        self.least = origin.new_full((len(origin),), torch.inf)
        self.best = origin.clone()
        self.metric = Metric.of_visibility(origin, viewing) if measure == "visibility" else Metric()
        self._visibility = Visibility.under(viewing)
        self._takes_batches = True

    @property
    def all_rows(self) -> Tensor:
        return torch.arange(len(self.origin), device=self.origin.device)

    def in_metric_alone(self) -> "Attempts":
        """A fresh record whose distance is the `metric`, which costs far less than `visibility`."""
        other = copy.copy(self)
        other.measure = "metric"
        other.least = torch.full_like(self.least, torch.inf)
        other.best = self.origin.clone()
        return other

    def in_range(self, rows: Tensor, change: Tensor) -> Tensor:
        """The change, clipped so that the picture stays between black and white."""
        return change.clamp(-self.origin[rows], 255 - self.origin[rows])

    def leads(self, rows: Tensor, pixels: Tensor) -> Tensor:
        """Rows x classes: the true class's lead over each. Over itself it counts as infinite."""
        logits = self._logits(pixels)
        true_class = self.labels[rows, None]
        leads = logits.gather(1, true_class) - logits
        return leads.scatter(1, true_class, torch.inf).to(self.origin.dtype)

    def look(
        self, rows: Tensor, change: Tensor, target: Tensor | None, *, early: bool = False
    ) -> Seen:
        """Try the rounded picture. Its gradients serve to move the change, which is not rounded.

        An `early` picture will soon be bettered, so it is recorded only where that costs nothing.
        """
        unrounded = self.origin[rows] + change
        pixels = unrounded.round().clamp(0, 255).requires_grad_()
        leads = self.leads(rows, pixels)
        lead = leads.amin(1) if target is None else leads.gather(1, target[:, None])[:, 0]
        lead_gradient = self.network.slope(lead.sum(), pixels, may_vanish=True)
        pixels = pixels.detach()
        fools = leads.detach().amin(1) < -SAFE_LEAD

        if self.measure == "visibility":
            # To `visibility`, the rounding of a faint change is noise that would hide the way down.
            distance, distance_gradient = self._distance_and_gradient(rows, unrounded)
            promising = fools & (distance < self.least[rows])
            if not early and promising.any():
                self._measure_and_keep(rows[promising], pixels[promising])
        else:
            distance, distance_gradient = self._distance_and_gradient(rows, pixels)
            self._keep(rows[fools], pixels[fools], distance[fools])
        return Seen(lead.detach(), lead_gradient, distance, distance_gradient)

    @torch.no_grad()
    def offer(self, rows: Tensor, pixels: Tensor, *, by_at_least: float = 0) -> Tensor:
        """Try finished pictures. Returns the distance of each, or infinity if it does not fool."""
        fools = self.leads(rows, pixels).amin(1) < -by_at_least
        distance = self.least.new_full(rows.shape, torch.inf)
        if fools.any():
            distance[fools] = self._measure_and_keep(rows[fools], pixels[fools])
        return distance

    def _logits(self, pixels: Tensor) -> Tensor:
        if self._takes_batches:
            try:
                return self.network.logits(pixels / 255)
            except InputError:  # a traced or exported model may take one picture only
                self._takes_batches = False
        return torch.cat([self.network.logits(one / 255) for one in pixels.split(1)])

    def _distance(self, rows: Tensor, pixels: Tensor) -> _Distance:
        origin = self.origin[rows]
        if self.measure == "visibility":
            by_gaze = self._visibility.by_gaze(origin / 255, pixels / 255)
            return _Distance(by_gaze.detach().amax((1, 2)), soft_peak(by_gaze))
        if self.measure == "metric":
            length = self.metric[rows].length(pixels - origin)
            return _Distance(length.detach(), length.square())
        values = (pixels - origin).flatten(1)
        if self.measure == "l2":
            return _Distance(values.detach().norm(dim=1), values.square().sum(1))
        return _Distance(values.detach().abs().amax(1), None)

    def _distance_and_gradient(self, rows: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
        pixels = pixels.detach().requires_grad_()
        distance = self._distance(rows, pixels)
        if distance.smooth is None:
            return distance.exact, torch.zeros_like(pixels)
        return distance.exact, torch.autograd.grad(distance.smooth.sum(), pixels)[0]

    def _measure_and_keep(self, rows: Tensor, fooling: Tensor) -> Tensor:
        distance = self._distance(rows, fooling).exact
        self._keep(rows, fooling, distance)
        return distance

    def _keep(self, rows: Tensor, fooling: Tensor, distance: Tensor) -> None:
        nearer = distance < self.least[rows]
        self.least[rows[nearer]] = distance[nearer]
        self.best[rows[nearer]] = fooling[nearer]
