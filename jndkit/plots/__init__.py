"""Figures. A function returns a matplotlib figure, or a list of pages that draw one when called."""

from ._answers import (
    box_plots,
    forest,
    give_up_bias,
    published_against_regenerated,
    rests_on,
    result,
    survival_curves,
)
from ._attacks import comparison, detection, robustness
from ._benchmark import benchmark_stimuli, human_curves, leaderboard, planes
from ._measures import changes, planning
from ._rays import ladders, two_rays
from ._stimuli import directions, error_types, side_by_side, trial_order
from ._topology import entropy_along, spaces, weber
from ._trials import psychometric_curves, screens

__all__ = [
    "benchmark_stimuli",
    "box_plots",
    "changes",
    "comparison",
    "detection",
    "directions",
    "entropy_along",
    "error_types",
    "forest",
    "give_up_bias",
    "human_curves",
    "ladders",
    "leaderboard",
    "planes",
    "planning",
    "psychometric_curves",
    "published_against_regenerated",
    "rests_on",
    "result",
    "robustness",
    "screens",
    "side_by_side",
    "spaces",
    "survival_curves",
    "trial_order",
    "two_rays",
    "weber",
]
