"""What a score means for people, and how to keep an image within one."""

from typing import TypeAlias

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtr

from ..core import InputError
from ._parameters import Fit, Parameters, ParametersV2
from .model import Visibility

Scores: TypeAlias = float | list[float] | np.ndarray | pd.Series | pd.DataFrame | torch.Tensor
Shares: TypeAlias = np.float64 | np.ndarray | pd.Series | pd.DataFrame | torch.Tensor

# Under the fit v2, half of people noticed attacks at a score of 2.4, and compression, which that
# fit had not seen, at 4.2. A kind of change or a display that is new may be as far off, either way.
BETWEEN_STUDIES = 4.2 / 2.4

_TRIES = 12
_CLOSE = 0.995  # a result scores at least this share of its budget, if the tries allow
_SAFE = 1 - 1e-4  # a hair under the budget, since a score's last digits vary with the batch
_LEVELS = 255


def share_noticing(scores: Scores, parameters: ParametersV2 | None = None) -> Shares:
    """The share of people who notice a change with this `visibility`.

    It holds for people who get some seconds to compare two photographs side by side, and know
    neither what changed nor where. It is a cumulative normal of log score, and leaves out false
    alarms. Quote it with `share_range`, since studies differ.

    Parameters
    ----------
    scores : float, array, pandas column or tensor
        Values of `visibility`, which are 0 or more.
    parameters : ParametersV2, optional
        Those that gave the scores. By default they are the bundled fit's.

    Returns
    -------
    float, array, pandas column or tensor
        Shares from 0 to 1, of the same kind and shape as `scores`.

    Examples
    --------
    >>> float(share_noticing(Fit.load().parameters.half_noticed))
    0.5
    """
    return _share(scores, _with_curve(parameters), shift=1)


def share_range(score: Scores, parameters: ParametersV2 | None = None) -> tuple[Shares, Shares]:
    """The least and the greatest share who may notice, over the spread between studies.

    The curve of `share_noticing` is moved by the factor `BETWEEN_STUDIES` each way. That factor
    rests on two studies, so this is a plausible range and no confidence interval.

    Parameters
    ----------
    score : float, array, pandas column or tensor
        Values of `visibility`, which are 0 or more.
    parameters : ParametersV2, optional
        Those that gave the scores. By default they are the bundled fit's.

    Returns
    -------
    low, high
        Shares from 0 to 1, each of the same kind and shape as `score`.
    """
    curve = _with_curve(parameters)
    low = _share(score, curve, shift=BETWEEN_STUDIES)
    high = _share(score, curve, shift=1 / BETWEEN_STUDIES)
    return low, high


def _with_curve(parameters: Parameters | None) -> ParametersV2:
    if parameters is None:
        parameters = Fit.load().parameters
    if not isinstance(parameters, ParametersV2):
        raise InputError("A fit of format 1 does not hold the curve of noticing. Use today's fit.")
    return parameters


def _share(scores: Scores, curve: ParametersV2, shift: float) -> Shares:
    """The psychometric function, with its midpoint `shift` times as high as it was fitted."""
    if not isinstance(scores, torch.Tensor | pd.Series | pd.DataFrame):
        scores = np.asarray(scores, dtype=float)
    if (scores < 0).sum().sum():  # twice, for a table
        raise InputError("A score is negative. Expected values of visibility, which are 0 or more.")
    relative = scores / (shift * curve.half_noticed)
    if isinstance(relative, torch.Tensor):
        return torch.special.ndtr(torch.log(relative.clamp(min=1e-30)) / curve.spread)
    with np.errstate(divide="ignore"):
        return ndtr(np.log(relative) / curve.spread)


def within_budget(
    reference: torch.Tensor,
    image: torch.Tensor,
    budget: float = 1.0,
    *,
    model: Visibility | None = None,
    eight_bit: bool = False,
) -> torch.Tensor:
    """Draw `image` straight toward `reference`, until it scores at most `budget`.

    Parameters
    ----------
    reference, image : torch.Tensor
        N x 3 x H x W floats in 0-1. One reference may serve a batch.
    budget : float
        The highest `visibility` allowed, in just-noticeable differences.
    model : Visibility, optional
        For other viewing conditions, another fit or another range.
    eight_bit : bool
        Return pictures on the 256 levels of an 8-bit file, which are within the budget as they
        are saved. Without it, rounding the result may take it over the budget.

    Returns
    -------
    torch.Tensor
        Like `image`. One that is within the budget comes back as it is, or only rounded. Gradients
        pass through, with the amount of shrinking held fixed and any rounding ignored.

    Examples
    --------
    >>> reference = torch.full((1, 3, 32, 32), 128 / 255)
    >>> image = reference + 0.2 * torch.cos(torch.arange(32.0))
    >>> drawn = within_budget(reference, image, budget=2, eight_bit=True)
    >>> bool(0 < Visibility()(reference, drawn) <= 2)
    True
    """
    if not budget >= 0:
        raise InputError(f"budget is {budget!r}. Expected a number that is 0 or more.")
    if isinstance(image, torch.Tensor) and not image.is_floating_point():
        raise InputError(f"The image is of {image.dtype}. Expected floats.")
    if model is None:
        model = Visibility()

    def drawn(share: torch.Tensor) -> torch.Tensor:
        """The images with this share of their change left."""
        share = share.view(-1, 1, 1, 1)
        between = (reference + share * (image - reference)).to(image.dtype)
        between = torch.where(share == 1, image, between)
        return _rounded(between, model.data_range) if eight_bit else between

    with torch.no_grad():
        score = model(reference, image)
        tried = torch.ones_like(score)
        if eight_bit:
            score = model(reference, drawn(tried))
        # The wanted share lies between `low`, which is within the budget, and `high`, which is not.
        low = (score <= budget).to(score)
        high = torch.ones_like(score)
        done = (score <= budget) | (budget == 0)
        for _ in range(_TRIES):
            if done.all():
                break
            # The score is nearly proportional to the change. Where that guess fails, bisect.
            guess = tried * (1 + _CLOSE) / 2 * budget / score
            tried = torch.where((low < guess) & (guess < high), guess, (low + high) / 2)
            score = model(reference, drawn(tried))
            inside = score <= budget * _SAFE
            low = torch.where(inside & ~done, tried, low)
            high = torch.where(inside, high, tried)
            done |= inside & (score >= _CLOSE * budget)
        if eight_bit and (low == 0).any():
            _check_rounded_reference(reference, drawn(low), budget, model)
    return drawn(low)


def _rounded(image: torch.Tensor, white: float) -> torch.Tensor:
    """The nearest 8-bit picture, with the gradient of the picture itself."""
    levels = (image.detach() * (_LEVELS / white)).round().clamp(0, _LEVELS)
    return levels * white / _LEVELS + (image - image.detach())


def _check_rounded_reference(
    reference: torch.Tensor, rounded: torch.Tensor, budget: float, model: Visibility
) -> None:
    """A reference that lies between the levels may be over the budget through rounding alone."""
    noise = 1e-3  # what float32's last digit may score
    worst = float(model(reference, rounded).max())
    if worst > budget + noise:
        raise InputError(
            f"Rounding the reference to 8 bits alone scores {worst:.3g}, which is over the budget "
            f"of {budget:g}. Round the reference first."
        )
