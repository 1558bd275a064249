"""A user's own measure, vetted before any result rests on it."""

import uuid
from functools import partial

import numpy as np

from ..core import InputError, first_line
from .measure import Function, Measure, Sweep, frame_by_frame


def own_measure(name: str, function: Function, example: np.ndarray) -> Measure:
    """Vet `function` on the picture `example`."""
    called = partial(_call, name, function)
    noise = _vet(name, called, example.astype(np.float64))
    sweep = Sweep(partial(frame_by_frame, called), uuid.uuid4().hex, cacheable=False)
    # Notebook 03 marks a function that runs its network. It then skips scales as built-ins do.
    network = getattr(function, "jndkit_network", None)
    costly = bool(network or getattr(function, "costly", False))
    return Measure(name, called, sweep, 0, costly, network, noise, sparse=bool(network))


def _call(name: str, function: Function, reference: np.ndarray, image: np.ndarray) -> float:
    try:
        value = function(reference, image)
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"The measure {name} failed ({type(error).__name__}: {first_line(error)}). It is "
            f"called as f(reference, image), with floats of shape {reference.shape} in 0-255."
        ) from error
    try:
        if isinstance(value, str):
            raise TypeError
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"The measure {name} returned a {type(value).__name__}. Expected one number: sum or "
            "average a map."
        ) from None


def _vet(name: str, function: Function, picture: np.ndarray) -> float:
    """Returns how much of a value may be rounding: in float32, SSIM loses about four digits."""
    inward = np.where(picture < 128, 1, -1) * np.random.default_rng(0).uniform(
        0.2, 1, picture.shape
    )
    same, near, far, again = (
        function(picture.copy(), picture + np.rint(size * inward)) for size in (0, 4, 96, 96)
    )
    noise = max(1e-3 * abs(far), 1e-6)
    if not abs(same) <= noise or not np.isfinite(same):
        raise InputError(
            f"The measure {name} gives {same:g} on identical images. Expected 0: for a similarity "
            "s, use 1 - s; for PSNR, the squared error; for a torch metric, jndkit.torch_measure."
        )
    if not -noise <= near <= far < np.inf or far <= max(same, 0):
        raise InputError(
            f"The measure {name} gives {near:g} for a faint change and {far:g} for a strong one. "
            "Expected a distance that is never negative and grows with the difference."
        )
    if abs(again - far) > 1e-4 * far:
        raise InputError(
            f"The measure {name} gives {far:g} and then {again:g} for the same pair. Seed it, and "
            "put any network in eval mode."
        )
    return noise
