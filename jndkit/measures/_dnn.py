"""Norms of the difference between a network's pooled features of two images."""

from __future__ import annotations

import itertools
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .._cache import code_version, digest
from ..stimuli._rays import Ray
from ._measure import Measure, Sweep, distinct_frames

if TYPE_CHECKING:
    from ..networks import Network

NORMS = {"dnn_l1": 1, "dnn_l2": 2, "dnn_linf": np.inf}
COLUMNS = [*NORMS, "label", "probability"]


def dnn_measure(name: str, network: Network) -> Measure:
    function = partial(_distance, network, NORMS[name])
    return Measure(name, function, network_sweep(network), COLUMNS.index(name), True, network.name)


def network_sweep(network: Network) -> Sweep:
    """One forward pass for each distinct frame gives every norm, and the label too."""
    key = digest(code_version(__file__), network._key)
    return Sweep(partial(_ladder, network), key, lasting=network._stock)


def _distance(network: Network, p: float, reference: np.ndarray, image: np.ndarray) -> float:
    features = network._outputs([reference, image], network._near(reference, image != reference))[0]
    return float(np.linalg.norm(features[1] - features[0], p))


def _ladder(network: Network, ray: Ray, scales: np.ndarray) -> np.ndarray:
    which: list[int] = []
    frames = itertools.chain([ray.origin], distinct_frames(ray, scales, which))
    features, logits = network._outputs(frames, network._near(ray.origin, ray._support))
    norms = [np.linalg.norm(features - features[0], p, axis=1) for p in NORMS.values()]
    probability = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
    return np.column_stack([*norms, logits.argmax(axis=1), probability])[which]
