"""From distances to estimates: censored thresholds, kappa and threshold error."""

from ._agreement import agreement, error_ranges
from ._evaluate import Result, evaluate
from ._kappa import kappa
from ._leaderboard import ENTRANTS, QUICK_ENTRANTS, Leaderboard, leaderboard
from ._pairs import evaluate_pairs
from ._planning import plan
from ._thresholds import estimates, thresholds

__all__ = [
    "ENTRANTS",
    "QUICK_ENTRANTS",
    "Leaderboard",
    "Result",
    "agreement",
    "error_ranges",
    "estimates",
    "evaluate",
    "evaluate_pairs",
    "kappa",
    "leaderboard",
    "plan",
    "thresholds",
]
