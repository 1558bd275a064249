"""How texture hides a change: the third stage of `visibility`."""

from dataclasses import dataclass

import torch
from torch.nn import functional

from ._filters import ORIENTATIONS, blur, resampled
from ._parameters import NEUTRAL, ParametersV3

_MASKER = 0.12  # wavelengths over which the masker is averaged
GLIMPSE = 5  # the exponent with which its effect is averaged. The higher, the more a gap counts
# Cycles a degree from which `unmasked` holds in full. It fades out below, where people's thresholds
# in noise are known to rise without such a limit.
_LIMITED = 5
# Cycles a degree from which `overlooked` and `gaps` hold in full. Compression shows them only at
# fine scales, and at coarse ones an optimiser would use them to flatten a picture unnoticed.
_FINE = 9


@dataclass(frozen=True)
class Octave:
    """N x channels x rows x columns, with a sample every `grid` pixels, in units of threshold."""

    frequency: float  # cycles a degree
    wavelength: float  # samples
    grid: int
    change: torch.Tensor  # power
    texture: torch.Tensor | None  # the amplitude that masks it
    inside: tuple[int, int]  # the rows and columns within the picture; the rest is its surround


def change_and_texture(
    change: torch.Tensor,
    before: torch.Tensor,
    after: torch.Tensor,
    frequency: float,
    p: ParametersV3,
) -> tuple[torch.Tensor, torch.Tensor]:
    """From the powers of the change and of the two pictures: what changed, and what masks it.

    Only texture that both pictures have can mask. But lost detail shows less than added noise:
    a little of it goes unmissed, and counts as if it were still there.
    """
    shared = (torch.minimum(before, after) + 1e-8).sqrt()  # the root has no gradient at 0
    if p.overlooked == 0:
        return change, shared
    lost = (before + 1e-8).sqrt() - shared
    most = p.overlooked * _fading(frequency, _FINE)
    unmissed = lost * most / (lost + most)  # all of a little, and `most` of a lot
    missed = lost - unmissed
    return (change - lost**2).clamp(min=0) + missed**2, shared + unmissed


def masking(bands: list[Octave], p: ParametersV3) -> list[torch.Tensor]:
    """For each octave, the factor by which texture lowers sensitivity.

    The division pools over orientations and neighbouring octaves (Foley 1994; Watson and Solomon
    1997), so noise masks more than a grating. Luminance hardly masks colour.
    """
    own = []
    for band in bands:
        if band.texture is not None:
            own.append(blur(band.texture, _MASKER * band.wavelength))
    if not own:
        return [band.change.new_ones(()) for band in bands]

    by_kind = [_by_kind(amplitude) for amplitude in own]
    factors = []
    finer = torch.zeros_like(by_kind[0])  # what the finer octaves hand down
    for level, band in enumerate(bands):
        finer = _resized(finer, like=by_kind[level])
        others = finer
        if level + 1 < len(bands):
            others = others + p.from_coarser * _resized(by_kind[level + 1], like=finer)
        grey = by_kind[level][:, :1]
        masker = own[level][:, :ORIENTATIONS] + p.from_orientations * (grey + others[:, :1])
        if own[level].shape[1] > ORIENTATIONS:
            colour = p.colour_masking * (by_kind[level] + others)[:, 1:] + p.from_luminance * grey
            masker = torch.cat([masker, colour], 1)
        factors.append(_factor(masker, band, p))
        finer = p.from_finer * (finer + by_kind[level])
    return factors


def _factor(masker: torch.Tensor, band: Octave, p: ParametersV3) -> torch.Tensor:
    """The division, averaged so that gaps in the texture count: a lone edge hides little."""
    rows, columns = band.inside  # the blank surround is no such gap
    divisor = 1 + (p.masking * masker[..., :rows, :columns]) ** 2
    raised = divisor ** (-GLIMPSE * p.masking_slope / 2)
    coarse_gaps = NEUTRAL["gaps"]
    gaps = coarse_gaps + (p.gaps - coarse_gaps) * _fading(band.frequency, _FINE)
    squared = blur(raised, gaps * band.wavelength) ** (2 / GLIMPSE)
    least = p.unmasked * _fading(band.frequency, _LIMITED)
    factor = (squared + least**2 * (1 - squared)).sqrt()
    surround = (0, masker.shape[3] - columns, 0, masker.shape[2] - rows)
    return functional.pad(factor, surround, "replicate")


def _fading(frequency: float, full: float) -> float:
    """1 from the frequency `full` up, and a quarter as much for each octave below it."""
    return min(frequency / full, 1) ** 2


def _by_kind(amplitude: torch.Tensor) -> torch.Tensor:
    """Luminance, averaged over orientations, and colour."""
    grey = amplitude[:, :ORIENTATIONS].mean(1, keepdim=True)
    return torch.cat([grey, amplitude[:, ORIENTATIONS:]], 1)


def _resized(planes: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return resampled(planes, like.shape[2] / planes.shape[2])
