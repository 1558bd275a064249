"""jndkit's own measure, as a torch module. Importing this loads torch."""

from typing import TYPE_CHECKING

from .._compat import forwarded
from ._parameters import Fit, Parameters, ParametersV2, ParametersV3
from .blind_spots import blind_spot
from .budgets import share_noticing, share_range, within_budget
from .model import Visibility, visibility_map

if TYPE_CHECKING:
    from .._compat.visibility import *  # noqa: F403

__getattr__, _moved = forwarded(__name__)
__all__ = [
    "Fit",
    "Parameters",
    "ParametersV2",
    "ParametersV3",
    "Visibility",
    "blind_spot",
    "share_noticing",
    "share_range",
    "visibility_map",
    "within_budget",
]
__all__ += _moved
