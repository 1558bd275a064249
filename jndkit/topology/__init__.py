"""Kamberov's (2025) perceptual topology on finite weighted spaces, and its use on classifiers."""

from ._features import contrast_similarity, indiscernible_sets, semantic_clusters
from ._rays import Doppelgangers, doppelgangers
from ._space import ToleranceSpace

__all__ = [
    "Doppelgangers",
    "ToleranceSpace",
    "contrast_similarity",
    "doppelgangers",
    "indiscernible_sets",
    "semantic_clusters",
]
