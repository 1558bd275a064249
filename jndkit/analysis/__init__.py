"""From distances to estimates: censored thresholds, kappa and threshold error."""

from ._agreement import agreement, error_ranges
from ._evaluate import Result, evaluate
from ._kappa import kappa
from ._planning import plan
from ._thresholds import estimates, thresholds

__all__ = [
    "Result",
    "agreement",
    "error_ranges",
    "estimates",
    "evaluate",
    "kappa",
    "plan",
    "thresholds",
]
