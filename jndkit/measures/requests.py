"""From what a user asks for (names, functions) to measures."""

import dataclasses
import importlib.metadata
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..core import InputError, Viewing, choices, hub
from ..core.applications import provided
from ..core.cache import digest
from ..core.imports import import_object
from ..stimuli import Ray
from . import _learned, dnn, table
from ._own import own_measure
from .measure import Function, Measure, Sweep, frame_by_frame

_REFIT = "visibility="

Request = str | Function
Requests = Request | Iterable[Request] | Mapping[str, Request]


def requested(measures: Requests) -> dict[str, Request]:
    """Each measure under its name in tables. Unknown names fail here, before any slow work."""
    if isinstance(measures, Mapping):
        named = {str(name): _checked_request(request) for name, request in measures.items()}
    else:
        if isinstance(measures, str):
            measures = [name for name in measures.split(",") if name.strip()]
        named = {}
        for request in map(
            _checked_request, measures if isinstance(measures, Iterable) else [measures]
        ):
            name = stem = _name(request)
            while name in named and named[name] != request:
                name = f"{stem}_{sum(n.startswith(stem) for n in named) + 1}"
            named[name] = request
    if not named:
        raise InputError("No measure was given. Name at least one, such as l2.")
    return named


def _checked_request(request: Any) -> Request:
    if callable(request):
        return request
    if not isinstance(request, str):
        raise InputError(f"The measure {request!r} is neither a name nor a function.")
    if ":" in request or request.strip().startswith(_REFIT):
        return request.strip()
    name = request.strip().lower()
    if not table.row(name):
        raise InputError(
            f"Unknown measure {request!r}. {choices(name, table.TABLE, 30)} Any l<p> with p > 0 "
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


def resolve(
    measures: Requests, example: np.ndarray, viewing: Viewing, network: Any, device: str
) -> list[Measure]:
    """Load networks and vet users' functions. `example` is a picture like those to be scored."""
    resolved = []
    for name, request in requested(measures).items():
        if isinstance(request, Measure):
            measure = request
        elif not isinstance(request, str):
            measure = own_measure(name, request, example)
        elif fit := fit_of(request):
            measure = built_in("visibility", viewing=viewing, parameters=fit.parameters)
        elif ":" in request:
            measure = own_measure(name, import_object(request), example)
        elif request in dnn.NORMS:
            from ..networks import load_network

            network = load_network(network, device)
            function = partial(table.TABLE[request].function, network=network)
            sweep, column = dnn.network_sweep(network), dnn.COLUMNS.index(request)
            sparse = network.loaded_by_name
            measure = Measure(name, function, sweep, column, True, network.name, sparse=sparse)
        else:
            measure = built_in(request, viewing=viewing)
        resolved.append(dataclasses.replace(measure, name=name))
    return resolved


def fit_of(request: Request) -> Any:
    """The fit behind `visibility`, `visibility=v1` or `visibility=FILE`; else None."""
    if not isinstance(request, str) or request.partition("=")[0] != "visibility":
        return None
    load = provided("load_fit")
    return load(file) if (file := request.partition("=")[2]) else load()


def built_in(name: str, viewing: Viewing, **settings: Any) -> Measure:
    row = table.row(name)
    assert row is not None
    if row.needs == "viewing":
        settings["viewing"] = viewing
    if not (version := _version(row)):
        raise InputError(f"{name} needs a package that is missing. Run: pip install {row.package}")
    function = partial(_plain, name, row, settings)
    sweep = Sweep(partial(_ladder, name, row, settings), digest(name, version, settings))
    return Measure(name, function, sweep, costly=row.fast_ladder is None)


def absence(request: Request, download: bool) -> str:
    """Why a built-in measure cannot take part in a ranking here; empty if it can."""
    if not isinstance(request, str) or not (row := table.row(request)):
        return ""
    if not _version(row):
        return f"not installed: pip install {row.package}"
    if row.weights:
        if not download and not hub.is_downloaded(_learned.VGG16):
            return "weights not downloaded"
        try:
            _learned.vgg16()
        except InputError:
            return "weights unavailable"
    return ""


def _version(row: table.Row) -> str:
    try:
        return importlib.metadata.version(row.package) if row.package else "built in"
    except importlib.metadata.PackageNotFoundError:
        return ""


def _plain(name: str, row: table.Row, settings: Any, reference: Any, image: Any) -> float:
    if min(image.shape[:2]) < row.smallest:
        raise InputError(
            f"{name} needs at least {row.smallest} x {row.smallest} pixels, and the picture is "
            f"{image.shape[1]} x {image.shape[0]}. Use a larger picture or another measure."
        )
    return row.function(reference, image, **settings)


def _ladder(name: str, row: table.Row, settings: Any, ray: Ray, scales: np.ndarray) -> np.ndarray:
    if row.fast_ladder and ray.follows_rule and min(ray.origin.shape[:2]) >= row.smallest:
        return row.fast_ladder(ray, scales)
    if ray.viewing and row.needs == "viewing":
        settings = settings | {"viewing": ray.viewing}
    return frame_by_frame(partial(_plain, name, row, settings), ray, scales)
