"""The model's linear steps: channel filters, blurs, and the sum around the point of gaze."""

import functools
import math

import torch
from scipy.fft import next_fast_len
from torch.nn import functional

from ._parameters import Parameters

# What sRGB's reference display does. The encoding curve's linear toe would light up near-blacks.
GAMMA = 2.2
GREY = (128 / 255) ** GAMMA  # `gain` is the sensitivity here, whatever the veil
ADAPTATION = 0.25  # degrees
BLOCK = 4  # pixels along the side of a block of the map
ORIENTATIONS = 4
_SURROUND = 16  # pixels, at least, between opposite edges when the transform wraps a picture
_LOWEST_BAND = 0.5  # cycles a degree
COARSEST = 8  # pixels. Bands are sampled no more sparsely than this
MULTIPLE = 32  # of which a spectrum's sides are, so that every band's grid fits them
# Standard A's oblique effect sets in at this many cycles a degree, and grows over so many more.
_OBLIQUE_ONSET = 3.48
_OBLIQUE_GROWTH = 13.57


def is_flat(picture: torch.Tensor) -> bool:
    """Whether nothing in it can mask."""
    return bool((picture == picture[..., :1, :1]).all())


def padded(planes: torch.Tensor, surround: int = 0) -> list[int]:
    """The size of their spectrum, which leaves room for an unchanging surround."""
    size = []
    for side in planes.shape[2:]:
        multiples = math.ceil((side + max(surround, _SURROUND)) / MULTIPLE)
        if surround:
            multiples = next_fast_len(multiples)
        size.append(MULTIPLE * multiples)
    return size


def polar(height: int, width: int, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """The cycles a pixel and the angle of each place in a spectrum."""
    down = torch.fft.fftfreq(height, dtype=dtype)
    across = torch.fft.fftfreq(width, dtype=dtype)
    fy, fx = torch.meshgrid(down, across, indexing="ij")
    return torch.hypot(fx, fy), torch.atan2(fy, fx)


def luminance_sensitivity(f: torch.Tensor, p: Parameters) -> torch.Tensor:
    """The form of Watson and Ahumada's (2005) Standard A model."""
    high = (f.clamp(min=1e-12) / p.high_cutoff) ** p.steepness
    low = f / p.low_cutoff
    return p.gain * (_sech(high) - p.dip * _sech(low)).abs()


def _sech(x: torch.Tensor) -> torch.Tensor:
    return 1 / torch.cosh(x.clamp(max=30))  # an overflow would spoil gradients


def oblique(f: torch.Tensor, angle: torch.Tensor) -> torch.Tensor:
    """Standard A's oblique effect, but at most a halving: more lets checkerboards go unseen."""
    loss = (1 - torch.exp(-(f - _OBLIQUE_ONSET).clamp(min=0) / _OBLIQUE_GROWTH)).clamp(max=0.5)
    return 1 - loss * torch.sin(2 * angle) ** 2


def oriented(angle: torch.Tensor, exponent: float) -> torch.Tensor:
    """Four filters that each cover half the plane, so that their magnitude ignores phase.

    Pooled with `exponent`, they give a grating the same sum at any orientation.
    """
    turns = angle * ORIENTATIONS / math.pi - torch.arange(ORIENTATIONS).view(-1, 1, 1)
    shares = _lobe((turns + ORIENTATIONS) % (2 * ORIENTATIONS) - ORIENTATIONS)
    filters = 2 * shares ** (1 / exponent)
    filters[:, 0, 0] = ORIENTATIONS ** (-1 / exponent)
    return filters


def octaves(
    planes: torch.Tensor, radius: torch.Tensor, ppd: float, device: torch.device
) -> list[tuple[int, torch.Tensor]]:
    """For each octave from the finest, its sampling step and its part of `planes`."""
    last = max(round(math.log2(ppd / 2 / _LOWEST_BAND)), 1)
    octave = (-torch.log2(2 * radius)).clamp(0, last)
    bands = []
    for level in range(last + 1):
        step = min(2 ** max(level - 1, 0), COARSEST)
        window = _lobe(low_frequencies(octave, step) - level).sqrt()
        filters = _flushed(low_frequencies(planes, step) * window)
        bands.append((step, filters.to(device, radius.dtype.to_complex())))
    return bands


def _lobe(distance: torch.Tensor) -> torch.Tensor:
    """A raised cosine. Lobes one apart sum to 1."""
    return torch.where(distance.abs() < 1, torch.cos(distance * math.pi / 2) ** 2, 0)


def low_frequencies(spectrum: torch.Tensor, step: int) -> torch.Tensor:
    """The part of a spectrum that sampling every `step` pixels can hold."""
    if step == 1:
        return spectrum
    rows = spectrum.shape[-2] // step // 2
    columns = spectrum.shape[-1] // step // 2
    kept = torch.cat([spectrum[..., :rows, :], spectrum[..., -rows:, :]], -2)
    return torch.cat([kept[..., :columns], kept[..., -columns:]], -1)


def channels(
    spectra: torch.Tensor, step: int, filters: torch.Tensor, which: slice = slice(None)
) -> torch.Tensor:
    """An octave's responses: four orientations of luminance and, if it has a spectrum, colour."""
    sources = [0] * ORIENTATIONS + [1] * (spectra.shape[1] - 1)
    kept = low_frequencies(spectra, step)[:, sources[which]]
    return torch.fft.ifft2(kept * filters[: len(sources)][which], norm="forward")


def power(response: torch.Tensor, pool: int) -> torch.Tensor:
    """|z|^2, averaged over 2 x 2 samples if `pool` is 2."""
    if pool == 1:
        return torch.addcmul(response.real * response.real, response.imag, response.imag)
    # Along a row, real and imaginary parts alternate, so two samples are four numbers.
    parts = torch.view_as_real(response).flatten(3)
    upper = parts[:, :, 0::2]
    lower = parts[:, :, 1::2]
    squares = torch.addcmul(upper * upper, lower, lower)
    return (squares[..., 0::4] + squares[..., 1::4] + squares[..., 2::4] + squares[..., 3::4]) / 4


def blur(planes: torch.Tensor, sigma: float | torch.Tensor) -> torch.Tensor:
    """A Gaussian average over `sigma` samples, which uses only what lies inside the picture."""
    matrix = _gaussian if isinstance(sigma, torch.Tensor) else _cached_gaussian
    down = matrix(planes.shape[-2], sigma, planes.dtype, planes.device)
    across = matrix(planes.shape[-1], sigma, planes.dtype, planes.device)
    return down @ (planes @ across.T)


@torch.inference_mode(False)  # what is cached must serve later gradients too
def _gaussian(
    size: int, sigma: float | torch.Tensor, dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    places = torch.arange(size, dtype=dtype)
    exponent = (places[:, None] - places) ** 2 / (2 * sigma**2)
    weights = _flushed(torch.exp(-exponent.clamp(max=30)))
    return (weights / weights.sum(1, keepdim=True)).to(device)


_cached_gaussian = functools.lru_cache(maxsize=64)(_gaussian)


def resampled(planes: torch.Tensor, factor: float) -> torch.Tensor:
    """With `factor` times as many samples along each side: interpolated, or averaged."""
    if factor > 1:
        return functional.interpolate(planes, scale_factor=factor, mode="bilinear")
    if factor < 1:
        return functional.avg_pool2d(planes, round(1 / factor))
    return planes


def near_gaze(pooled: torch.Tensor, block: float, fovea: float, exponent: float) -> torch.Tensor:
    """For each point of gaze, the root of the sum of `pooled` weighted by eccentricity.

    `pooled` is N x rows x columns of blocks, each `block` degrees wide.
    """
    rows, columns = pooled.shape[1:]
    size = [2 * rows, 2 * columns]  # against wrapping
    y, x = (torch.fft.fftfreq(n, 1 / (n * block), dtype=pooled.dtype).to(pooled) for n in size)
    weights = (1 + (y[:, None] ** 2 + x**2) / fovea**2) ** (-exponent / 2) * block**2
    # In units of the peak, so that float32 neither overflows nor loses a faint change.
    unit = pooled.detach().amax((1, 2), keepdim=True).clamp(min=1e-30)
    spectrum = torch.fft.rfft2(pooled / unit, size) * torch.fft.rfft2(weights)
    total = torch.fft.irfft2(spectrum, size)
    # Below this lies the transform's rounding, and the root has no gradient at 0.
    floor = torch.finfo(pooled.dtype).eps * block**2
    return total[:, :rows, :columns].clamp(min=floor) ** (1 / exponent) * unit ** (1 / exponent)


def _flushed(values: torch.Tensor) -> torch.Tensor:
    # Tiny weights would give subnormal floats, on which processors crawl.
    return torch.where(values < 1e-7, 0, values)
