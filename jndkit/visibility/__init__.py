"""jndkit's own measure, as a torch module, and its fitting. Importing this loads torch."""

from ._blind_spots import blind_spot
from ._fitting import fit_pairs, fit_thresholds, summary
from ._model import Visibility, visibility_map
from ._parameters import Fit, Parameters

__all__ = [
    "Fit",
    "Parameters",
    "Visibility",
    "blind_spot",
    "fit_pairs",
    "fit_thresholds",
    "summary",
    "visibility_map",
]
