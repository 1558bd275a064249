"""A user's own measure, vetted before any result rests on it."""

import uuid
from functools import partial

import numpy as np

from ..core import InputError, first_line
from ..core.imports import import_object
from .measure import Function, Measure, Sweep, frame_by_frame

# The largest change to any value, in 8-bit levels, in the pairs that a measure is tried on.
_FAINT = 4
_STRONG = 96
# As shares of the strong change's distance. In float32, SSIM loses about four digits.
_ROUNDING = 1e-3
_REPEATABLE = 1e-4
_LEAST_NOISE = 1e-6


def own_measure(name: str, request: str | Function, example: np.ndarray) -> Measure:
    """The measure of a function or of its `module:name`, once it has been tried on `example`."""
    function = import_object(request) if isinstance(request, str) else request
    called = partial(_call, name, function)
    noise = _vet(name, called, example.astype(np.float64))
    # Notebook 03 marks a function that runs its network. It then skips scales as built-ins do.
    network = getattr(function, "jndkit_network", None)
    runs_network = bool(network)
    return Measure(
        name,
        function=called,
        sweep=Sweep(partial(frame_by_frame, called), key=uuid.uuid4().hex, cacheable=False),
        costly=runs_network or bool(getattr(function, "costly", False)),
        network=network,
        noise=noise,
        sparse=runs_network,
    )


def _call(name: str, function: Function, reference: np.ndarray, image: np.ndarray) -> float:
    try:
        value = function(reference, image)
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"The measure {name} failed ({type(error).__name__}: {first_line(error)}). It is "
            f"called as f(reference, image), with floats of shape {reference.shape} in 0-255."
        ) from error
    try:
        if isinstance(value, str):  # float() would take "3"
            raise TypeError
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"The measure {name} returned a {type(value).__name__}. Expected one number: sum or "
            "average a map."
        ) from None


def _vet(name: str, function: Function, picture: np.ndarray) -> float:
    """Refuse a function that is no distance. Returns how much of a value may be rounding."""
    toward_the_middle = np.where(picture < 128, 1, -1)  # so that no value leaves 0-255
    pattern = toward_the_middle * np.random.default_rng(0).uniform(0.2, 1, picture.shape)

    def distance_at(levels: int) -> float:
        return function(picture.copy(), picture + np.rint(levels * pattern))

    same = distance_at(0)
    near = distance_at(_FAINT)
    far = distance_at(_STRONG)
    far_again = distance_at(_STRONG)
    noise = max(_ROUNDING * abs(far), _LEAST_NOISE)

    if not (np.isfinite(same) and abs(same) <= noise):
        raise InputError(
            f"The measure {name} gives {same:g} on identical images. Expected 0: for a similarity "
            "s, use 1 - s; for PSNR, the squared error; for a torch metric, jndkit.torch_measure."
        )
    grows = -noise <= near <= far < np.inf and far > max(same, 0)
    if not grows:
        raise InputError(
            f"The measure {name} gives {near:g} for a faint change and {far:g} for a strong one. "
            "Expected a distance that is never negative and grows with the difference."
        )
    if abs(far_again - far) > _REPEATABLE * far:
        raise InputError(
            f"The measure {name} gives {far:g} and then {far_again:g} for the same pair. Seed it, "
            "and put any network in eval mode."
        )
    return noise
