"""The first model, which format-1 fits describe. It is kept so that their scores hold.

It ignores the display's luminance, and each channel is masked by itself alone.
"""

import functools
import math
from collections.abc import Callable

import torch
from torch.nn import functional

from . import _filters
from ._filters import ADAPTATION, BLOCK, GREY, blur, power
from ._parameters import Parameters, being_fitted

# From linear sRGB to luminance and the L, M and S cones (Smith and Pokorny), each 1 at white.
_CONES = (
    (0.2126, 0.7152, 0.0722),
    (0.2729, 0.6642, 0.0629),
    (0.1002, 0.7876, 0.1122),
    (0.0178, 0.1096, 0.8726),
)
_COLOUR_CUTOFF = 2.6  # cycles a degree


def by_gaze(before: torch.Tensor, after: torch.Tensor, ppd: float, p: Parameters) -> torch.Tensor:
    """N x rows x columns of blocks, from linear light."""
    flat = _filters.is_flat(before)
    before = torch.einsum("kc,nchw->nkhw", before.new_tensor(_CONES), before)
    after = torch.einsum("kc,nchw->nkhw", after.new_tensor(_CONES), after)
    mean = blur(before, ADAPTATION * ppd)
    adapted = (mean + p.veil) * (GREY / (GREY + p.veil))
    change = _spectra((after - before) / adapted, p)
    texture = None if flat else _spectra((before - mean) / adapted, p)

    energy = before.new_zeros(())
    make_bands: Callable[..., list[tuple[int, torch.Tensor]]]
    make_bands = _bands if being_fitted(p) else _cached_bands
    height, width = change.shape[2:]
    bands = make_bands(height, width, ppd, p, before.dtype, before.device)
    for level, (step, filters) in reversed(list(enumerate(bands))):
        grid = min(2 * step, 8)
        response = _filters.channels(change, step, filters)
        band = power(response, grid // step)
        if texture is not None:
            masker = _filters.channels(texture, step, filters)
            shared = torch.minimum(
                power(masker, grid // step), power(masker + response, grid // step)
            )
            nearby = blur((shared + 1e-12).sqrt(), 2**level / grid)
            band = band * (1 + (p.masking * nearby) ** 2) ** -p.masking_slope
        if energy.ndim and energy.shape != band.shape:
            energy = functional.interpolate(energy, band.shape[2:], mode="bilinear")
        energy = energy + band

    pooled = functional.avg_pool2d((energy ** (p.exponent / 2)).sum(1, keepdim=True), 2)[:, 0]
    return _filters.near_gaze(pooled, BLOCK / ppd, p.fovea, p.exponent)


def _spectra(contrast: torch.Tensor, p: Parameters) -> torch.Tensor:
    luminance, long, medium, short = contrast.unbind(1)
    colour = torch.complex(p.red_green * (long - medium), p.blue_yellow * (short - luminance))
    size = _filters.padded(contrast)
    return torch.fft.fft2(torch.stack([luminance + 0j, colour], 1), size, norm="forward")


@torch.inference_mode(False)  # what is cached must serve later gradients too
def _bands(
    height: int, width: int, ppd: float, p: Parameters, dtype: torch.dtype, device: torch.device
) -> list[tuple[int, torch.Tensor]]:
    radius, angle = _filters.polar(height, width, dtype)
    f = radius * ppd
    peak = _filters.luminance_sensitivity(torch.linspace(1, 8, 141, dtype=dtype), p).max()
    luminance = _filters.oblique(f, angle) * _filters.luminance_sensitivity(f, p)
    colour = math.sqrt(2) * peak / torch.sqrt(1 + (f / _COLOUR_CUTOFF) ** 2)
    planes = torch.cat([_filters.oriented(angle, p.exponent) * luminance, colour[None]])
    return _filters.octaves(planes, radius, ppd, device)


_cached_bands = functools.lru_cache(maxsize=3)(_bands)
