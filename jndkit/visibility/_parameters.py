"""The parameters of `visibility`, and the file (format 1) that holds a fit of them."""

import dataclasses
import json
import math
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, Self

from .._errors import InputError, first_line
from .._files import DATA, PathLike, read_text, write_atomic

FORMAT = 1
BUNDLED = DATA / "visibility" / "fit.json"


@dataclass(frozen=True)
class Parameters:
    """The defaults are where a fit starts. The fitted values are `Fit.load().parameters`."""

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
            if not isinstance(value, Real) or not 0 < float(value) < math.inf:
                raise InputError(f"The parameter {name} is {value!r}. Expected a positive number.")


@dataclass(frozen=True)
class Fit:
    """Parameters, what they were fitted on, and those of each cross-validation fold.

    `threshold_folds` and `pair_folds` pair the directions or the reference pictures that a fold
    left out with the parameters that it found.
    """

    parameters: Parameters
    fitted_on: list[str] = field(default_factory=list)
    threshold_folds: list[tuple[list[str], Parameters]] = field(default_factory=list)
    pair_folds: list[tuple[list[str], Parameters]] = field(default_factory=list)

    @classmethod
    def load(cls, file: PathLike = BUNDLED) -> Self:
        text = read_text(file)
        try:
            saved = json.loads(text)
            if saved["format"] != FORMAT:
                raise ValueError(
                    f"it has format {saved['format']!r}, and this jndkit reads {FORMAT}"
                )
            folds: dict[str, Any] = {
                key: [(names, Parameters(**values)) for names, values in saved[key]]
                for key in ("threshold_folds", "pair_folds")
            }
            return cls(Parameters(**saved["parameters"]), saved["fitted_on"], **folds)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{file} is no fit of visibility ({first_line(error)}). Write one with Fit.save."
            ) from None

    def save(self, file: PathLike) -> None:
        write_atomic(
            Path(file), json.dumps({"format": FORMAT} | dataclasses.asdict(self), indent=1) + "\n"
        )
