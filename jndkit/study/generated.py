"""Studies whose rays and answers come from code. `jndkit.datasets` has such sets."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ..core import Viewing
from ..responses.answers import COLUMNS
from ..stimuli import Ray


@dataclass(frozen=True)
class Condition:
    """One ray, and each observer's threshold on it: infinite if beyond the ray's end.

    `facts` describe the stimulus for plots, as `{"frequency": 4}`.
    """

    image: str
    direction: str
    ray: Callable[[], Ray]
    thresholds: Mapping[str, float]
    facts: Mapping[str, float | str] = field(default_factory=dict)


@dataclass(frozen=True)
class Generator:
    """A set of thresholds, in the form that `load_study` opens."""

    title: str
    viewing: Viewing
    conditions: Callable[[Path], list[Condition]]  # of the study's folder, which may hold its files


def responses(conditions: list[Condition]) -> pd.DataFrame:
    """The conditions' thresholds as a responses table. An infinite one is a give-up."""
    rows = []
    for condition in conditions:
        for participant, threshold in condition.thresholds.items():
            gave_up = threshold == math.inf
            scale = math.nan if gave_up else threshold
            rows.append((participant, condition.image, condition.direction, scale, gave_up))
    table = pd.DataFrame(rows, columns=COLUMNS)
    return table.sort_values("participant", kind="stable", ignore_index=True)
