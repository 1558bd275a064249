"""From distances to estimates: censored thresholds, kappa and threshold error."""

from typing import TYPE_CHECKING

from .._compat import forwarded
from ._evaluate import Result, evaluate
from .condition import kappa
from .rays import estimates, thresholds
from .threshold_error import agreement, error_ranges

if TYPE_CHECKING:
    from .._compat.analysis import *  # noqa: F403

__getattr__, _moved = forwarded(__name__)
__all__ = ["Result", "agreement", "error_ranges", "estimates", "evaluate", "kappa", "thresholds"]
__all__ += _moved
