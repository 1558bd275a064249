"""A network's label at each scale of a ray."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..measures import dnn
from ..stimuli.rays import Ray
from ._ladders import scale_index
from .sweeping import rows_at, sweep_one_ray

if TYPE_CHECKING:
    from ..networks import Network, NetworkLike

_SAFE_LEAD = 0.1  # in logits
_STRIDES = (4, 1)  # a doubtful gap is tried at every fourth scale, and then at every one


def label_ladder(
    ray: Ray,
    network: NetworkLike = "auto",
    scales: Iterable[float] | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """A network's verdict at each scale of a ray.

    Parameters
    ----------
    ray : Ray
        The ray.
    network : str, torch.nn.Module or Network, default "auto"
        The classifier, as `load_network` takes it.
    scales : iterable of float, optional
        Each is 0 or more. By default they are those of `ladder`.
    device : str, default "auto"
        The torch device that the network runs on.

    Returns
    -------
    pandas.DataFrame
        A row for each scale, which is its index. The columns are the top class's number (`label`),
        its `name`, and its `probability` in 0-1.
    """
    from ..networks import load_network

    classifier = load_network(network, device)
    verdicts = _verdicts(ray, classifier, scale_index(ray, scales))
    return _with_names(verdicts, classifier)


def searched_labels(
    ray: Ray, network: Network, known: np.ndarray, invisible: float
) -> pd.DataFrame:
    """`label_ladder` at every whole scale, from the `known` scales and a few others.

    A label is taken to hold between two scales that both have it, and by a safe lead. The rows
    between them are marked `interpolated`. Up to the scale `invisible`, a label other than the
    original's is never interpolated, since each of those is a Doppelganger.
    """
    scales = np.union1d(known, 0).astype(int)
    for stride in _STRIDES:
        verdicts = _verdicts(ray, network, pd.Index(scales))
        doubtful = np.flatnonzero(_doubtful_gaps(verdicts, invisible))
        between = [np.arange(scales[gap], scales[gap + 1], stride) for gap in doubtful]
        scales = np.unique(np.concatenate([scales, *between]))

    every_scale = pd.Index(np.arange(scales[-1] + 1.0), name="scale")
    with_gaps = _verdicts(ray, network, pd.Index(scales)).reindex(every_scale)
    filled = with_gaps.interpolate().assign(label=with_gaps["label"].ffill())
    return _with_names(filled, network).assign(interpolated=with_gaps["label"].isna())


def _doubtful_gaps(verdicts: pd.DataFrame, invisible: float) -> np.ndarray:
    """For each gap between two neighbouring scales, whether it must be looked into."""
    scales = verdicts.index.to_numpy()
    label = verdicts["label"].to_numpy()
    lead = verdicts["lead"].to_numpy()
    label_changes = np.diff(label) != 0
    # Inside a gap, the lead may dip by as much as it moves from one end to the other.
    lead_is_close = np.minimum(lead[:-1], lead[1:]) < np.abs(np.diff(lead)) + _SAFE_LEAD
    starts_at_doppelganger = (label[:-1] != label[0]) & (scales[:-1] < invisible)
    return label_changes | lead_is_close | starts_at_doppelganger


def _verdicts(ray: Ray, network: Network, scales: pd.Index) -> pd.DataFrame:
    sweep = dnn.label_sweep(network, ray.origin)
    table = sweep_one_ray([sweep], ray, scales)[sweep.key]
    return pd.DataFrame(rows_at(table, scales), index=scales, columns=dnn.COLUMNS)


def _with_names(verdicts: pd.DataFrame, network: Network) -> pd.DataFrame:
    names = {label: network.class_name(label) for label in verdicts["label"].unique()}
    table = verdicts.assign(name=verdicts["label"].map(names)).astype({"label": int})
    return table[["label", "name", "probability"]]
