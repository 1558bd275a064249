"""The stages of `visibility`, in order. Notebook 10 shows each on a picture.

A fit passes parameters that are tensors, so every stage is differentiable in them too.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch.nn import functional

from ..core.pixels import CONES
from . import _filters, _specks
from ._filters import ADAPTATION, BLOCK, GAMMA, GREY, ORIENTATIONS, blur, power, resampled
from ._masking import Octave, change_and_texture, masking
from ._parameters import ParametersV2, ParametersV3, being_fitted

_LUMINANCE = (0.2126, 0.7152, 0.0722)
# Degrees over which cones adapt to a change. Any wider, and the dark side of an edge goes blind.
_NEAR = 0.12
_TUNING = 2.5  # the pooling exponent at which the orientations sum to exactly a constant
_SURROUND = 1.5  # degrees that keep a large picture's opposite edges apart
_UNORIENTED = 0.3  # cycles a degree, below which a large picture's channels lose their orientation
_PIVOT = 4  # cycles a degree at which `dim` and `fovea` are stated
_NYQUIST = 0.5  # cycles a pixel


@dataclass(frozen=True)
class Display:
    """The viewing conditions, as the stages need them."""

    pixels_per_degree: float
    white: float  # cd/m2
    reflected: float  # the room's light on the screen, as a share of white
    large: bool = False  # whether the picture is too wide to take in at a glance

    def frequency(self, level: int) -> float:
        """Cycles a degree at the centre of an octave. The finest is level 0."""
        return self.pixels_per_degree / 2 ** (level + 1)


class Contrasts(NamedTuple):
    """The planes are luminance, red-green and blue-yellow. Grey pictures have the first alone."""

    change: torch.Tensor
    texture: torch.Tensor | None  # of the reference; None if that is flat
    luminance: torch.Tensor  # the cd/m2 to which each place is adapted


def linear_light(values: torch.Tensor) -> torch.Tensor:
    """N x 3 x H x W with white at 1, from encoded values in 0-1."""
    return (values.clamp(min=0) ** GAMMA).expand(-1, 3, -1, -1)


def contrasts(
    before: torch.Tensor, after: torch.Tensor, display: Display, p: ParametersV2
) -> Contrasts:
    """From linear light: each cone's signal, divided by its local mean."""
    flat = _filters.is_flat(before)
    signals = [_LUMINANCE] if _is_grey(before) and _is_grey(after) else [_LUMINANCE, *CONES]
    weights = before.new_tensor(signals)
    # Subtracting first keeps a faint change clear of rounding.
    change = torch.einsum("kc,nchw->nkhw", weights, after - before)
    reference = torch.einsum("kc,nchw->nkhw", weights, before)

    def adapted(mean: torch.Tensor) -> torch.Tensor:
        return (mean + (display.reflected + p.veil)) * (GREY / (GREY + p.veil))

    if flat:
        level = adapted(reference)
        texture = None
    else:
        level = adapted(_local_mean(reference, _NEAR * display.pixels_per_degree))
        wide = _local_mean(reference, ADAPTATION * display.pixels_per_degree)
        texture = _opponent((reference - wide) / adapted(wide), p)
    return Contrasts(_opponent(change / level, p), texture, display.white * level[:, :1])


def _is_grey(planes: torch.Tensor) -> bool:
    """Whether colour can be skipped. A gradient needs it, even of a grey picture."""
    return not planes.requires_grad and bool((planes == planes[:, :1]).all())


def _local_mean(planes: torch.Tensor, sigma: float) -> torch.Tensor:
    """A Gaussian average, which is smooth enough to be taken on a coarser grid."""
    step = 1
    while step < 4 and sigma / step >= 3:
        step *= 2
    coarse = functional.avg_pool2d(planes, step, ceil_mode=True)
    mean = resampled(blur(coarse, sigma / step), step)
    return mean[..., : planes.shape[2], : planes.shape[3]]


def _opponent(cones: torch.Tensor, p: ParametersV2) -> torch.Tensor:
    if cones.shape[1] == 1:
        return cones
    luminance, long, medium, short = cones.unbind(1)
    violet = short - luminance
    # Violet looks reddish: S cones weakly support L against M (Stromeyer et al. 1998).
    return torch.stack([luminance, long - medium + p.violet_in_red * violet, violet], 1)


def sensitivity(f: torch.Tensor, p: ParametersV2) -> torch.Tensor:
    """In good light, to each opponent plane: band-pass for luminance, low-pass for colour."""

    def low_pass(peak: float, cutoff: float) -> torch.Tensor:
        return p.gain * peak * (1 + (f / cutoff) ** 2) ** (-p.colour_steepness / 2)

    red_green = low_pass(p.red_green, p.red_green_cutoff)
    blue_yellow = low_pass(p.blue_yellow, p.blue_yellow_cutoff)
    return torch.stack([_filters.luminance_sensitivity(f, p), red_green, blue_yellow])


def light_factor(luminance: torch.Tensor, f: float, p: ParametersV2) -> torch.Tensor:
    """Squared sensitivity at `luminance`, for luminance and for colour.

    Photon noise gives a square-root law in dim light, and Weber's law takes over later for finer
    patterns. Luminance sensitivity falls again in very bright light (Wuerger et al. 2020).
    """
    grey = (1 + p.dim * (f / _PIVOT) ** p.dim_slope / luminance) * (1 + luminance / p.bright).sqrt()
    colour = 1 + p.colour_dim * (f / _PIVOT) ** p.colour_dim_slope / luminance
    return 1 / torch.cat([grey] * ORIENTATIONS + [colour], 1)


def octaves(
    change: torch.Tensor,
    texture: torch.Tensor | None,
    luminance: torch.Tensor,
    display: Display,
    p: ParametersV3,
) -> list[Octave]:
    """Weight by sensitivity, and split into octaves of four orientations and one colour channel."""
    height, width = change.shape[2:]
    canvas = _canvas(change, display)
    bank = _bank(canvas)
    weights = sensitivity(bank.frequencies, p) if being_fitted(p) else _sensitivity(canvas, p)
    change_spectra = _spectra(change, weights)
    texture_spectra = None if texture is None else _spectra(texture, weights)
    surround = (0, canvas.width - width, 0, canvas.height - height)
    luminance = functional.pad(luminance, surround, "replicate")

    found = []
    for level, (step, filters) in enumerate(bank.bands):
        grid = min(2 * step, _filters.COARSEST)
        frequency = display.frequency(level)
        # Large planes go singly: their memory is reused, where a stack's is fetched anew each time.
        singly = display.large and step == 1
        powers = _powers(change_spectra, texture_spectra, filters, step, grid, singly=singly)
        light = light_factor(luminance[..., grid // 2 :: grid, grid // 2 :: grid], frequency, p)
        light = light[:, : powers[0].shape[1]]
        powers = [light * one for one in powers]

        changed = powers[0]
        masker = None
        if texture is not None:
            changed, masker = change_and_texture(changed, powers[1], powers[2], frequency, p)
        if level == 0:
            changed = changed * p.finest**2
        inside = (math.ceil(height / grid), math.ceil(width / grid))
        found.append(Octave(frequency, 2 ** (level + 1) / grid, grid, changed, masker, inside))
    return found


def _spectra(planes: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Luminance, and both colour axes as one complex plane."""
    spectra = torch.fft.fft2(planes, weights.shape[1:], norm="forward") * weights[: planes.shape[1]]
    if planes.shape[1] == 1:
        return spectra
    luminance, red, blue = spectra.unbind(1)
    return torch.stack([luminance, red + red.new_full((), 1j) * blue], 1)


def _powers(
    change: torch.Tensor,
    texture: torch.Tensor | None,
    filters: torch.Tensor,
    step: int,
    grid: int,
    *,
    singly: bool,
) -> list[torch.Tensor]:
    """One octave's power in the change and, if there is texture, in the two pictures."""
    count = ORIENTATIONS + change.shape[1] - 1
    groups = [slice(one, one + 1) for one in range(count)] if singly else [slice(None)]
    changed = []
    before = []
    after = []
    for which in groups:
        response = _filters.channels(change, step, filters, which)
        changed.append(power(response, grid // step))
        if texture is not None:
            reference = _filters.channels(texture, step, filters, which)
            before.append(power(reference, grid // step))
            after.append(power(reference + response, grid // step))
    return [torch.cat(parts, 1) for parts in (changed, before, after) if parts]


def responses(
    before: torch.Tensor, after: torch.Tensor, display: Display, p: ParametersV3
) -> torch.Tensor:
    """From linear light: the masked change, raised to the exponent of its pooling.

    The result is N x octaves x rows x columns of blocks.
    """
    change, texture, luminance = contrasts(before, after, display, p)
    bands = octaves(change, texture, luminance, display, p)
    blocks = []
    for band, factor in zip(bands, masking(bands, p), strict=True):
        raised = (band.change * factor**2 + 1e-20) ** (p.exponent / 2)
        blocks.append(resampled(raised.sum(1, keepdim=True), band.grid / BLOCK))
    return torch.cat(blocks, 1)


def specks(
    reference: torch.Tensor, image: torch.Tensor, display: Display, p: ParametersV3
) -> torch.Tensor:
    """From encoded values in 0-1: the response to specks, raised to the exponent of its pooling.

    The result is N x rows x columns, on the same blocks as `responses`.
    """
    canvas = _canvas(image, display)
    if p.speck == 0:
        return image.new_zeros(len(image), canvas.height // BLOCK, canvas.width // BLOCK)
    if _is_grey(reference) and _is_grey(image):
        reference = reference[:, :1]
        image = image[:, :1]
    raised = _specks.specks(reference, image, display.pixels_per_degree, display.white, p)
    surround = (0, canvas.width - raised.shape[3], 0, canvas.height - raised.shape[2])
    return resampled(functional.pad(raised, surround), 1 / BLOCK)[:, 0]


def pooling(
    blocks: torch.Tensor, display: Display, p: ParametersV3, specks: torch.Tensor | None = None
) -> torch.Tensor:
    """N x rows x columns: the score for each point of gaze.

    A Minkowski sum pools places, over a wider field for coarser patterns (Ashraf et al. 2024).
    Energy then adds over the octaves and the specks.
    """
    block = BLOCK / display.pixels_per_degree
    energy = blocks.new_zeros(())
    for level, octave in enumerate(blocks.unbind(1)):
        fovea = p.fovea * (display.frequency(level) / _PIVOT) ** -p.fovea_slope
        energy = energy + _filters.near_gaze(octave, block, fovea, p.exponent) ** 2
    if specks is not None and p.speck != 0:
        energy = energy + _filters.near_gaze(specks, block, _specks.FOVEA, _specks.EXPONENT) ** 2
    return energy.sqrt()


class _Canvas(NamedTuple):
    """A picture with its surround: all that the filters depend on."""

    height: int
    width: int
    pixels_per_degree: float
    large: bool
    dtype: torch.dtype
    device: torch.device


class _Bank(NamedTuple):
    frequencies: torch.Tensor  # cycles a degree, at each place of the spectrum
    bands: list[tuple[int, torch.Tensor]]  # for each octave, its sampling step and its filters


def _canvas(planes: torch.Tensor, display: Display) -> _Canvas:
    ppd = display.pixels_per_degree
    height, width = _filters.padded(planes, round(_SURROUND * ppd) if display.large else 0)
    return _Canvas(height, width, ppd, display.large, planes.dtype, planes.device)


@functools.lru_cache(maxsize=2)
@torch.inference_mode(False)  # what is cached must serve later gradients too
def _bank(canvas: _Canvas) -> _Bank:
    radius, angle = _filters.polar(canvas.height, canvas.width, canvas.dtype)
    # A margin of safety: a checkerboard of single pixels counts as much as stripes of them. So
    # frequency stops at that of the stripes, and the oblique effect fades out in the last octave.
    f = radius.clamp(max=_NYQUIST) * canvas.pixels_per_degree
    fading = (2 - 2 * radius / _NYQUIST).clamp(0, 1)
    luminance = _filters.oriented(angle, _TUNING) * _filters.oblique(f, angle) ** fading
    if canvas.large:  # an oriented filter reaches without limit near 0 cycles, and cannot be tiled
        unoriented = luminance[:, :1, :1]
        luminance = torch.lerp(luminance, unoriented, torch.exp(-((f / _UNORIENTED) ** 2)))
    colour = torch.full_like(radius, math.sqrt(2))[None]
    planes = torch.cat([luminance, colour])
    bands = _filters.octaves(planes, radius, canvas.pixels_per_degree, canvas.device)
    return _Bank(f.to(canvas.device), bands)


@functools.lru_cache(maxsize=2)
@torch.inference_mode(False)
def _sensitivity(canvas: _Canvas, p: ParametersV2) -> torch.Tensor:
    return sensitivity(_bank(canvas).frequencies, p)
