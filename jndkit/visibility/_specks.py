"""A channel for specks: small, strong changes, which the octaves count for too little.

A speck spreads over every octave and orientation, and covers almost no area. So an optimiser can
hide large ones from the octaves, above all in dark places and beside edges. This channel works on
encoded pixel values, which are roughly even in lightness, and pools with a high exponent.

It is a margin of safety. No human data here measure specks on photographs, so its constants are
set by hand, about as strictly as the judgements of photographs and the thresholds in noise allow.
"""

from typing import NamedTuple

import torch

from ._filters import GREY, blur
from ._masking import GLIMPSE
from ._parameters import ParametersV3

EXPONENT = 6
FOVEA = 0.5  # degrees


class _Size(NamedTuple):
    """A difference of two Gaussians, with their sigmas in degrees."""

    centre: float
    surround: float
    weight: float


# At 40 pixels a degree, these pick out single pixels, and dots or lines of about four.
_PIXEL = _Size(centre=0.01, surround=0.035, weight=1)
_DOT = _Size(centre=0.025, surround=0.05, weight=6)

_LUMA = (0.299, 0.587, 0.114)  # of encoded values, by Rec. 601
_COLOUR = 0.45  # the weight of a speck's colour, against its luma
_TEXTURE = 0.03  # degrees over which the texture around a speck is averaged
_GAPS = 0.07  # degrees over which its effect is averaged, so that a lone edge hides little
_HIDING = 9  # the levels of fine texture at which sensitivity is down by 3 dB
_USUAL_GREY = 200 * GREY  # cd/m2, at which `speck` is stated


def specks(
    reference: torch.Tensor, image: torch.Tensor, ppd: float, white: float, p: ParametersV3
) -> torch.Tensor:
    """N x 1 x H x W: the response raised to `EXPONENT`, from encoded values in 0-1."""
    texture = blur(_levels(_luma(reference), _PIXEL, ppd).abs(), _TEXTURE * ppd)
    raised = (1 + (texture / _HIDING) ** 2) ** (-GLIMPSE / 2)
    masking = blur(raised, _GAPS * ppd) ** (2 / GLIMPSE)
    light = 2 / (1 + _USUAL_GREY / (white * GREY))  # the square-root law, on a dim screen
    squared_gain = p.speck**2 * light * masking

    total = reference.new_zeros(())
    for size in (_PIXEL, _DOT):
        change = _levels(image - reference, size, ppd)
        luma = _luma(change)
        power = luma**2 + _COLOUR**2 * (change - luma).square().mean(1, keepdim=True)
        total = total + (squared_gain * power + 1e-10) ** (EXPONENT // 2)
    return total


def _levels(planes: torch.Tensor, size: _Size, ppd: float) -> torch.Tensor:
    """What a filter leaves of the planes, in weighted 8-bit levels."""
    return 255 * size.weight * (blur(planes, size.centre * ppd) - blur(planes, size.surround * ppd))


def _luma(planes: torch.Tensor) -> torch.Tensor:
    if planes.shape[1] == 1:
        return planes
    return (planes * planes.new_tensor(_LUMA).view(1, 3, 1, 1)).sum(1, keepdim=True)
