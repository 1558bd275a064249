"""A metric from piq, torchmetrics, lpips or the like, as a measure."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, SupportsFloat, TypeAlias

import numpy as np

from ..core import InputError, as_rgb
from ..core.pixels import as_tensor

if TYPE_CHECKING:
    from torch import Tensor, nn

Metric: TypeAlias = Callable[..., SupportsFloat]  # of two tensors: the image, then the reference


def torch_measure(
    metric: Metric,
    data_range: float | tuple[float, float] = 1,
    higher_is_better: bool = False,
) -> Callable[[np.ndarray, np.ndarray], float]:
    """Make a measure of a metric that takes torch tensors.

    Parameters
    ----------
    metric : callable
        A function or a module, called as `metric(image, reference)` on two 1 x 3 x H x W tensors.
        They are float64, unless the metric has weights of another type. A module is copied, and
        the copy runs in eval mode.
    data_range : float or (float, float), default 1
        The value of white, or `(black, white)`. The LPIPS of lpips and of torchmetrics say
        themselves that they take -1 to 1, and get that.
    higher_is_better : bool, default False
        Set it for a similarity s. The measure is then s(reference, reference) - s. Where the
        former is infinite, as PSNR's is, the measure is 10^(-s/20).

    Returns
    -------
    callable
        A measure `f(reference, image)` of two arrays in 0-255, with the metric's name.

    Examples
    --------
    >>> measure = torch_measure(lambda x, y: (x - y).abs().max(), data_range=255)
    >>> round(measure(np.zeros((4, 4, 3)), np.full((4, 4, 3), 16.0)))
    16
    """
    import torch

    black, white = _black_and_white(data_range)
    if not callable(metric) or isinstance(metric, type) or not black < white:
        raise InputError(
            "Expected a metric that can be called on two tensors, such as piq.ssim or "
            "piq.SSIMLoss(), and a data_range above 0."
        )
    weight = None
    if isinstance(metric, torch.nn.Module):
        metric = copy.deepcopy(metric).eval()
        weight = next((p for p in metric.parameters() if p.is_floating_point()), None)
        if _takes_signed_values(metric) and (black, white) == (0, 1):
            black = -1

    def value(image: np.ndarray, reference: np.ndarray) -> float:
        x = black + (white - black) * as_tensor(as_rgb(image), float)
        y = black + (white - black) * as_tensor(as_rgb(reference), float)
        return _evaluate(metric, x, y, weight)

    def measure(reference: np.ndarray, image: np.ndarray) -> float:
        found = value(image, reference)
        if not higher_is_better:
            return found
        best = value(reference, reference)
        if best == np.inf:  # decibels, as PSNR gives them, back to an error
            return 10 ** (-found / 20)
        return best - found

    named = getattr(metric, "func", metric)  # the function inside a functools.partial
    measure.__name__ = getattr(named, "__name__", type(named).__name__)
    measure.costly = weight is not None  # type: ignore[attr-defined]
    return measure


def _black_and_white(data_range: float | tuple[float, float]) -> tuple[float, float]:
    if isinstance(data_range, tuple | list):
        black, white = data_range
        return black, white
    return 0, data_range


def _takes_signed_values(module: nn.Module) -> bool:
    """LPIPS takes -1 to 1 unless `normalize` is set: on the module, or as an argument of a call."""
    if hasattr(module, "normalize"):
        return module.normalize is False
    argument = inspect.signature(module.forward).parameters.get("normalize")
    return argument is not None and argument.default is False


def _evaluate(metric: Metric, x: Tensor, y: Tensor, weight: Tensor | None) -> float:
    """Call the metric in the type, and on the device, of its `weight`."""
    import torch

    with torch.no_grad():
        try:
            found = metric(x, y) if weight is None else metric(x.to(weight), y.to(weight))
        except RuntimeError:  # a function may hold float32 weights out of sight
            found = metric(x.float(), y.float())
    if hasattr(metric, "reset"):  # torchmetrics would keep every value
        metric.reset()
    return float(found)
