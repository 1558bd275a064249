"""From what a user asks for (names, functions) to measures."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._cache import code_version, digest
from .._errors import InputError, choices
from .._imports import import_object
from ..stimuli import _rays
from . import _dnn, _emd, _measure, _modern, _norms, _ssim, _standard_a
from ._measure import Function, Measure, Sweep, frame_by_frame
from ._modern import MODERN
from ._own import own_measure

if TYPE_CHECKING:
    from ..study import Viewing

CLASSICAL = ("l1", "l2", "l3", "linf", "emd", "ssim")
PAPER_MEASURES = (*CLASSICAL, *_dnn.NORMS)

_REFIT = "visibility="

Request = str | Function
Requests = Request | Iterable[Request] | Mapping[str, Request]


def requested(measures: Requests) -> dict[str, Request]:
    """Each measure under its name in tables. Unknown names fail here, before any slow work."""
    if isinstance(measures, Mapping):
        named = {str(name): _spelt(request) for name, request in measures.items()}
    else:
        if isinstance(measures, str):
            measures = [name for name in measures.split(",") if name.strip()]
        named = {}
        for request in map(_spelt, measures if isinstance(measures, Iterable) else [measures]):
            name = stem = _name(request)
            while name in named and named[name] != request:
                name = f"{stem}_{sum(n.startswith(stem) for n in named) + 1}"
            named[name] = request
    if not named:
        raise InputError("No measure was given. Name at least one, such as l2.")
    return named


def _spelt(request: Any) -> Request:
    if callable(request):
        return request
    if not isinstance(request, str):
        raise InputError(f"The measure {request!r} is neither a name nor a function.")
    if ":" in request or request.strip().startswith(_REFIT):
        return request.strip()
    name = request.strip().lower()
    known = ["l0", *PAPER_MEASURES, *MODERN, "visibility", "standard_a"]
    if name not in known and norm_power(name) is None:
        raise InputError(
            f"Unknown measure {request!r}. {choices(name, known, most=30)} Any l<p> with p > 0 "
            "works too, and so does package.module:function."
        )
    return name


def _name(request: Request) -> str:
    if isinstance(request, str):
        if request.startswith(_REFIT):
            return f"visibility_{Path(request.removeprefix(_REFIT)).stem}"
        return request.rpartition(":")[2]
    function = getattr(request, "func", request)
    return getattr(function, "__name__", type(function).__name__).strip("<>")


def norm_power(name: str) -> float | None:
    found = re.fullmatch(r"l(inf|\d+\.?\d*|\.\d+)", name)
    return float(found[1]) if found else None


def resolve(
    measures: Requests, example: np.ndarray, viewing: Viewing, network: Any, device: str
) -> list[Measure]:
    """Load networks and vet users' functions. `example` is a picture like those to be scored."""
    resolved = []
    plain: Function
    for name, request in requested(measures).items():
        if isinstance(request, Measure):
            measure = request
        elif not isinstance(request, str):
            measure = own_measure(name, request, example)
        elif request.partition("=")[0] == "visibility":
            measure = visibility_measure(viewing, request.partition("=")[2] or None)
        elif ":" in request:
            measure = own_measure(name, import_object(request), example, request)
        elif request in _dnn.NORMS:
            from ..networks import load_network

            network = load_network(network, device)
            measure = _dnn.dnn_measure(request, network)
        elif (p := norm_power(request)) is not None:
            plain, fast = partial(_norms.p_norm, p), partial(_norms.p_norm_ladder, p)
            measure = _built_in(request, _norms.__file__, plain, fast)
        elif request in MODERN:
            version = MODERN[request].version(request)
            plain = partial(MODERN[request], request, viewing)
            measure = _slow(request, plain, [_modern.__file__], version, viewing)
        elif request == "standard_a":
            plain = partial(_standard_a.standard_a, viewing)
            measure = _slow(request, plain, [_standard_a.__file__], viewing)
        elif request == "emd":
            measure = _built_in(request, _emd.__file__, _emd.emd, _emd.emd_ladder)
        else:
            measure = _built_in(request, _ssim.__file__, _ssim.ssim, _ssim.ssim_ladder)
        resolved.append(dataclasses.replace(measure, name=name))
    return resolved


def _built_in(name: str, source: str, plain: Function, fast: Callable[..., np.ndarray]) -> Measure:
    version = code_version(source, _measure.__file__, _rays.__file__)
    return Measure(name, plain, Sweep(fast, digest(name, version)))


def _slow(name: str, function: Function, sources: list[str], *settings: object) -> Measure:
    key = digest(name, code_version(*sources, _measure.__file__, _rays.__file__), *settings)
    return Measure(name, function, Sweep(frame_by_frame(function), key), costly=True)


def visibility_measure(viewing: Viewing, source: Any = None) -> Measure:
    """`source` is a fit's file or its parameters; by default the bundled fit."""
    from ..visibility import Fit, _filters, _model

    parameters = Fit.load(source).parameters if isinstance(source, str) else source
    model = _model.Visibility(viewing.pixels_per_degree, parameters=parameters)
    sources, settings = (
        [_model.__file__, _filters.__file__],
        (model.settings, model.pixels_per_degree),
    )
    return _slow("visibility", partial(_model.visibility, model), sources, *settings)
