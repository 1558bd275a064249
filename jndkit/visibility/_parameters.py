"""The parameters of `visibility`, and the file (format 1, 2 or 3) that holds a fit of them."""

import functools
import math
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Generic, Literal, Self, TypeVar

import torch
from pydantic import BaseModel, ConfigDict, ValidationError, with_config

from ..core import DATA, InputError, PathLike, read_text, write_atomic
from ..core.cache import digest

BUNDLED = DATA / "visibility" / "fit.json"
RELEASED = {name: DATA / "visibility" / f"{name}.json" for name in ("v1", "v2")}

# The settings at which the mechanisms that `ParametersV2` lacks change nothing.
NEUTRAL = {"overlooked": 0, "finest": 1, "gaps": 0.7, "unmasked": 0, "speck": 0}


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Parameters:
    """The parameters of the first model, `visibility=v1`. The defaults are where a fit starts.

    Each is a positive number. Today's model has these and more: see `Fit.load().parameters`.

    Parameters
    ----------
    gain, high_cutoff, steepness, dip, low_cutoff : float
        The contrast sensitivity function. The cutoffs are in cycles a degree.
    exponent, fovea : float
        Of the Minkowski sum, and the degrees around the point of gaze over which it runs.
    veil : float
        Stray light, as a share of white.
    masking, masking_slope : float
        The strength of masking, and the slope of log threshold against log mask contrast.
    red_green, blue_yellow : float
        Peak sensitivity to cone contrast, relative to that to luminance.
    """

    # Contrast sensitivity: gain (sech((f / high_cutoff)^steepness) - dip sech(f / low_cutoff)).
    gain: float = 300
    high_cutoff: float = 4  # cycles a degree
    steepness: float = 0.8
    dip: float = 0.8
    low_cutoff: float = 1.5  # cycles a degree
    # Pooling.
    exponent: float = 2.5
    fovea: float = 0.5  # degrees from the point of gaze at which sensitivity is down by 3 dB
    # Dark regions and texture. A grey field says nothing about these.
    veil: float = 0.05  # stray light, as a share of white
    masking: float = 0.5
    masking_slope: float = 0.8  # of threshold against texture, in logs. Set by hand
    # Peak sensitivity to cone contrast, relative to luminance. Set by hand, near castleCSF's.
    red_green: float = 1.2
    blue_yellow: float = 0.25

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, torch.Tensor) and value.requires_grad:
                continue  # a fit is taking slopes
            switched_off = isinstance(value, Real) and value == 0 and NEUTRAL.get(name) == 0
            if not (switched_off or (isinstance(value, Real) and 0 < float(value) < math.inf)):
                raise InputError(f"The parameter {name} is {value!r}. Expected a positive number.")


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class ParametersV2(Parameters):
    """The parameters of `visibility=v2`: those of `Parameters`, with light, colour and noticing.

    Frequencies f are in cycles a degree, and light is in cd/m². docs/visibility.md says which
    stage each belongs to. Today's model scores with them too, with its further mechanisms off.
    """

    gain: float = 400
    fovea: float = 0.6  # at 4 cycles a degree
    veil: float = 0.025
    masking: float = 0.6
    masking_slope: float = 1  # Weber's law. Not fitted
    # Colour: gain red_green (1 + (f / red_green_cutoff)^2)^(-colour_steepness / 2), and so on.
    red_green: float = 0.8
    blue_yellow: float = 0.1
    red_green_cutoff: float = 3
    blue_yellow_cutoff: float = 3
    colour_steepness: float = 1
    violet_in_red: float = 0.04  # the weight of blue-yellow contrast in the red-green plane
    # Light: sensitivity goes as its square root below dim (f / 4)^dim_slope, and falls past bright.
    dim: float = 15
    dim_slope: float = 1.5
    colour_dim: float = 60
    colour_dim_slope: float = 0.5
    bright: float = 1500
    # What else masks a channel, relative to the channel itself.
    from_orientations: float = 1
    from_finer: float = 0.5
    from_coarser: float = 0.1
    colour_masking: float = 1  # as luminance masks luminance. Not fitted
    from_luminance: float = 0.05
    # The fovea is (f / 4)^-fovea_slope times as wide at other frequencies.
    fovea_slope: float = 0.4
    # People who compare two pictures notice by a cumulative normal of log score.
    half_noticed: float = 2
    spread: float = 0.4


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class ParametersV3(ParametersV2):
    """The parameters of today's model: those of `ParametersV2`, and five more.

    Parameters
    ----------
    overlooked : float
        The most lost detail that goes unmissed in a fine channel, in units of its threshold. 0 is
        off.
    finest : float
        The weight of the finest octave, whose stripes are one pixel wide. 1 is off. It is set by
        hand.
    gaps : float
        The wavelengths over which the masking factor of a fine channel is averaged. That of a
        coarse one is averaged over 0.7, so 0.7 is off.
    unmasked : float
        The share of a fine change that no texture can hide. 0 is off. It is set by hand.
    speck : float
        Sensitivity to a speck, for each 8-bit level. 0 is off. It is set by hand.
    """

    overlooked: float = 10
    finest: float = 0.5
    gaps: float = 0.5
    unmasked: float = 0.14
    speck: float = 0.12


def completed(parameters: ParametersV2) -> ParametersV3:
    """The same parameters, with any mechanism that they lack switched off."""
    if isinstance(parameters, ParametersV3):
        return parameters
    return ParametersV3(**vars(parameters), **NEUTRAL)


def being_fitted(parameters: Parameters) -> bool:
    """Whether some are tensors, so that nothing that is made from them may be cached."""
    return any(isinstance(value, torch.Tensor) for value in vars(parameters).values())


def _version(parameters: Parameters) -> int:
    if isinstance(parameters, ParametersV3):
        return 3
    return 2 if isinstance(parameters, ParametersV2) else 1


P = TypeVar("P", bound=Parameters)
Folds = list[tuple[list[str], Parameters]]


@dataclass(frozen=True)
class Fit:
    """Parameters of `visibility`, what they were fitted on, and those of each fold.

    Parameters
    ----------
    parameters : Parameters
        The fit to all the data.
    fitted_on : list of str
        The names of the data.
    threshold_folds, pair_folds, set_folds : list of (list of str, Parameters)
        For each fold of the cross-validation: the directions, the reference pictures or the whole
        data sets that it left out, and the parameters that it found.

    Examples
    --------
    >>> Fit.load("v2").name
    'v2-fbd1bf8c'
    """

    parameters: Parameters
    fitted_on: list[str] = field(default_factory=list)
    threshold_folds: Folds = field(default_factory=list)
    pair_folds: Folds = field(default_factory=list)
    set_folds: Folds = field(default_factory=list)

    @classmethod
    def load(cls, file: PathLike = BUNDLED) -> Self:
        """Read a fit.

        Parameters
        ----------
        file : path or str
            A file that `save` wrote, or "v1" or "v2" for an earlier bundled fit. By default it is
            today's.

        Returns
        -------
        Fit
        """
        text = _bundled_text() if file == BUNDLED else read_text(RELEASED.get(str(file), file))
        try:
            version = _Version.model_validate_json(text).format
            saved = _FILES[version].model_validate_json(text)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "its text"
            raise InputError(
                f"{file} is no fit of visibility that this jndkit reads ({where}: {fault['msg']}). "
                "Write one with Fit.save."
            ) from None
        return cls(**{key: value for key, value in saved if key != "format"})

    def save(self, file: PathLike) -> None:
        """Write the fit as JSON. The measure `visibility=FILE` then scores with it.

        Parameters
        ----------
        file : path
        """
        version = _version(self.parameters)
        saved = _FILES[version](format=version, **vars(self))
        write_atomic(Path(file), saved.model_dump_json(indent=1) + "\n")

    @property
    def name(self) -> str:
        """The model's version and a hash of the parameters, by which results name a fit."""
        values = [float(value) for value in vars(self.parameters).values()]
        return f"v{_version(self.parameters)}-{digest(values)[:8]}"


@functools.cache
def _bundled_text() -> str:
    """Read once, since that takes longer than scoring a small pair."""
    return read_text(BUNDLED)


class _Version(BaseModel):
    format: Literal[1, 2, 3]


class _File(_Version, Generic[P]):
    parameters: P
    fitted_on: list[str]
    threshold_folds: list[tuple[list[str], P]]
    pair_folds: list[tuple[list[str], P]]


class _FileWithSets(_File[P], Generic[P]):
    set_folds: list[tuple[list[str], P]]


_FILES: dict[int, type[BaseModel]] = {
    1: _File[Parameters],
    2: _FileWithSets[ParametersV2],
    3: _FileWithSets[ParametersV3],
}
