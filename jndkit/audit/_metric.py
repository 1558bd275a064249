"""A measure's rough shape: what a change costs, by its spatial frequency, colour and place.

It is a quadratic likeness of the measure. The search takes its steps in it, and so prefers the
changes that the measure hardly sees. No reported distance comes from it.
"""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..core import Viewing
from ..visibility import Visibility

TINY = 1e-30  # keeps a divisor above 0, and still fits a float32

# Orthonormal axes near grey, red-green and blue-yellow.
_COLOUR_AXES = functional.normalize(torch.tensor([[1.0, 1, 1], [1, -1, 0], [1, 1, -2]]), dim=1)

# The cost of each frequency is measured on patches of texture.
_PATCHES = 24  # enough for a smooth estimate
_PATCH_SIDE = 32
_GRAIN = 5  # pixels: the texture is noise that is averaged over squares of this side
_TEXTURE_CONTRAST = 0.3
_MOST_COST_RATIO = 200  # dearest to cheapest, or the search would put everything into one frequency

# The cost of each place is measured on the picture itself, with one sample of noise.
_PLACE_SIDE = 5  # pixels over which it is averaged
_TRUST_IN_ONE_SAMPLE = 0.15  # an exponent, which draws the costs toward each other
_LEAST_PLACE_COST = 0.2  # of the mean, so that no place looks free
_GLOW_OF_BLACK = 0.1  # of white, so that a black channel does not look free

_PEAK_POWER = 12  # high enough that a map's peak dominates its mean
_LEAST_PEAK = 1e-12


def dot(first: Tensor, second: Tensor) -> Tensor:
    """The inner product for each picture of a batch."""
    return (first * second).flatten(1).sum(1)


def per_picture(values: Tensor) -> Tensor:
    """N numbers, shaped to multiply N x C x H x W."""
    return values.view(-1, 1, 1, 1)


@dataclass(frozen=True)
class Metric:
    """Length is sqrt(sum(frequency_cost |spectrum of (place_cost x change)|^2)).

    With neither cost it is the 2-norm.
    """

    frequency_cost: Tensor | None = None  # colour axes x the frequencies of `rfft2`
    place_cost: Tensor | None = None  # N x C x H x W: higher where the picture is dark and smooth

    @classmethod
    def of_visibility(cls, origin: Tensor, viewing: Viewing) -> "Metric":
        """From how `visibility` answers faint noise. `origin` is N x C x H x W in 0-255."""
        frequency_cost = _frequency_costs(tuple(origin.shape[1:]), viewing).to(origin)
        return cls(frequency_cost, _place_costs(origin, cls(frequency_cost), viewing))

    def __getitem__(self, rows: Tensor) -> "Metric":
        if self.place_cost is None:
            return self
        return Metric(self.frequency_cost, self.place_cost[rows])

    def steepest(self, gradient: Tensor) -> Tensor:
        """The change that gains most along `gradient` for its length."""
        return self.by_place(self.by_frequency(self.by_place(gradient, -1), -1), -1)

    def length(self, change: Tensor) -> Tensor:
        weighted = self.by_frequency(self.by_place(change, 1), 0.5)
        return torch.linalg.vector_norm(weighted, dim=(1, 2, 3))

    def unit(self, change: Tensor) -> Tensor:
        return change / per_picture(self.length(change).clamp(min=TINY))

    def by_place(self, values: Tensor, power: float) -> Tensor:
        """Each value, times this power of its place's cost."""
        if self.place_cost is None:
            return values
        return values * self.place_cost**power

    def by_frequency(self, values: Tensor, power: float) -> Tensor:
        """Each frequency in the values, times this power of its cost."""
        if self.frequency_cost is None:
            return values
        spectrum = torch.fft.rfft2(_on_axes(values, _COLOUR_AXES)) * self.frequency_cost**power
        return _on_axes(torch.fft.irfft2(spectrum, values.shape[2:]), _COLOUR_AXES.T)


def soft_peak(maps: Tensor) -> Tensor:
    """Nearly proportional to each map's peak, but with a gradient everywhere."""
    peak = maps.detach().amax((1, 2)).clamp(min=_LEAST_PEAK)
    mean_power = ((maps / peak.view(-1, 1, 1)) ** _PEAK_POWER).mean((1, 2))
    return peak * (mean_power + _LEAST_PEAK) ** (1 / _PEAK_POWER)


@functools.lru_cache(maxsize=8)
def _frequency_costs(shape: tuple[int, ...], viewing: Viewing) -> Tensor:
    """For pictures of shape C x H x W, with a mean of 1.

    If the squared score were sum(cost |spectrum|^2), its gradient would be the change with each
    frequency multiplied by its cost. So the ratio of the two spectra estimates the costs.
    """
    channels, height, width = shape
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(_PATCHES, channels, _PATCH_SIDE, _PATCH_SIDE, generator=generator)
    noise.requires_grad_()
    patches = _textures(generator).expand_as(noise)
    scores = soft_peak(Visibility.under(viewing).by_gaze(patches, patches + noise / 255))
    [gradient] = torch.autograd.grad(scores.square().sum(), noise)

    cost = (_power_spectrum(gradient) / _power_spectrum(noise.detach())).sqrt()
    wrapped = functional.pad(cost[None], (1, 1, 1, 1), mode="circular")
    cost = functional.avg_pool2d(wrapped, kernel_size=3, stride=1)[0]
    cost = cost.clamp(min=cost.max() / _MOST_COST_RATIO)

    # Each frequency of the picture takes the cost of the patch's nearest one.
    rows = (torch.fft.fftfreq(height) * _PATCH_SIDE).round().long()
    columns = (torch.fft.rfftfreq(width) * _PATCH_SIDE).round().long()
    return (cost / cost.mean())[:, rows][:, :, columns]


def _textures(generator: torch.Generator) -> Tensor:
    """Grey patches in 0-1, clear of black and white."""
    side = _PATCH_SIDE + _GRAIN - 1
    noise = torch.randn(_PATCHES, 1, side, side, generator=generator)
    texture = functional.avg_pool2d(noise, kernel_size=_GRAIN, stride=1)
    return (0.5 + _TEXTURE_CONTRAST * texture).clamp(0.05, 0.95)


def _power_spectrum(patches: Tensor) -> Tensor:
    return torch.fft.fft2(_on_axes(patches, _COLOUR_AXES)).abs().square().mean(0)


def _place_costs(origin: Tensor, frequencies: Metric, viewing: Viewing) -> Tensor:
    """Add noise that costs the same at every frequency, and see where the score feels it most."""
    noise = torch.randn(origin.shape[1:], generator=torch.Generator().manual_seed(0)).to(origin)
    noise = frequencies.by_frequency(noise[None], -0.5)
    noisy = (origin + noise / noise.std()).clamp(0, 255).requires_grad_()
    by_gaze = Visibility.under(viewing).by_gaze(origin / 255, noisy / 255)
    [gradient] = torch.autograd.grad(by_gaze.square().sum(), noisy)

    power = frequencies.by_frequency(gradient, -0.5).square().mean(1, keepdim=True)
    power = functional.avg_pool2d(
        power, _PLACE_SIDE, stride=1, padding=_PLACE_SIDE // 2, count_include_pad=False
    )
    cost = power.clamp(min=TINY) ** _TRUST_IN_ONE_SAMPLE
    cost = (cost / cost.mean((2, 3), keepdim=True)).clamp(min=_LEAST_PLACE_COST)
    glow = (origin / 255 + _GLOW_OF_BLACK).sqrt()  # a level of a dim channel adds little light
    return cost * glow / glow.mean(1, keepdim=True)


def _on_axes(values: Tensor, axes: Tensor) -> Tensor:
    """Colours in other coordinates. A grey picture has only one."""
    if values.shape[1] == 1:
        return values
    return torch.einsum("kc,nchw->nkhw", axes.to(values), values)
