"""The distance of one pair, and ladders: a measure at each scale of a ray."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..core import ImageLike, InputError, Viewing, as_numbers, as_pair
from ..measures.requests import Request, Requests, resolve
from ..stimuli.rays import Ray
from ._plans import ladder_scales
from .sweeping import read, sweep_one_ray

if TYPE_CHECKING:
    from ..networks import NetworkLike


def distance(
    reference: ImageLike,
    image: ImageLike,
    measure: Request = "l2",
    *,
    network: NetworkLike = "auto",
    viewing: Viewing | None = None,
    device: str = "auto",
) -> float:
    """The distance from one image to another.

    Parameters
    ----------
    reference, image : array_like or PIL.Image.Image
        The original and the changed image. Both are H x W x 3 or H x W, in 0-255, uint8 or float.
    measure : str or callable, default "l2"
        A built-in name, or a function `f(reference, image)`, which gets float64 arrays in 0-255.
    network : str, torch.nn.Module or Network, default "auto"
        The classifier of the DNN distances, as `load_network` takes it.
    viewing : Viewing, optional
        The viewing conditions, for a measure that models vision.
    device : str, default "auto"
        The torch device that the network runs on.

    Returns
    -------
    float
        0 or more, in the measure's own units. The pixel norms are in levels of the 0-255 range.

    Examples
    --------
    >>> black = np.zeros((2, 2), np.uint8)
    >>> distance(black, black + 16, "l2")
    32.0
    >>> distance(black, black + 16, lambda a, b: abs(a - b).mean())
    16.0
    """
    first, second = as_pair(reference, image)
    [resolved] = resolve([measure], first, viewing or Viewing(), network, device)
    return resolved(first, second)


def ladder(
    ray: Ray,
    measures: Requests,
    scales: Iterable[float] | None = None,
    *,
    network: NetworkLike = "auto",
    viewing: Viewing | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """The distances from a ray's origin to its image at each scale.

    Parameters
    ----------
    ray : Ray
        The ray.
    measures : str, callable, list or dict
        Built-in names, or functions `f(reference, image)`. A dict gives their names in the table.
    scales : iterable of float, optional
        Each is 0 or more. By default they are every whole scale of a stepped ray, or a grid of
        2 dB on a continuous one.
    network : str, torch.nn.Module or Network, default "auto"
        The classifier of the DNN distances, as `load_network` takes it.
    viewing : Viewing, optional
        The viewing conditions, for a measure that models vision. A ray's own override them.
    device : str, default "auto"
        The torch device that the network runs on.

    Returns
    -------
    pandas.DataFrame
        A row for each scale, which is its index, and a column for each measure.

    Examples
    --------
    >>> ray = Ray(np.zeros((2, 2), np.uint8), np.ones((2, 2)))
    >>> ladder(ray, ["l1", "linf"], [0, 10]).reset_index()
       scale    l1  linf
    0      0   0.0   0.0
    1     10  40.0  10.0
    """
    index = scale_index(ray, scales)
    resolved = resolve(measures, ray.origin, viewing or Viewing(), network, device)
    tables = sweep_one_ray([measure.sweep for measure in resolved], ray, index)
    columns = {measure.name: read(measure, tables, index) for measure in resolved}
    return pd.DataFrame(columns, index=index)


def scale_index(ray: Ray, scales: Iterable[float] | None) -> pd.Index:
    """The scales that a user asks of a ray, checked, as the index of a table."""
    if not isinstance(ray, Ray):
        raise InputError(f"Got a {type(ray).__name__}. Expected a Ray, such as study.ray(...).")
    if scales is None:
        above_zero = ladder_scales(ray, ray.limit, smallest_answer=ray.limit, costly=False)
        scales = np.insert(above_zero, 0, 0)
    listed = list(scales) if isinstance(scales, Iterable) else [scales]
    values = as_numbers(listed, "The scales")
    if values.ndim != 1 or len(values) == 0 or values.min() < 0:
        raise InputError("The scales must be a list of numbers that are 0 or more, as range(129).")
    return pd.Index(values, name="scale")
