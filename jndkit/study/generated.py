"""Studies whose rays and answers come from code. `jndkit.datasets` has such sets."""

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
    title: str
    viewing: Viewing
    conditions: Callable[[Path], list[Condition]]  # of the study's folder, which may hold its files


def responses(conditions: list[Condition]) -> pd.DataFrame:
    rows = [
        (who, one.image, one.direction, scale, scale == float("inf"))
        for one in conditions
        for who, scale in one.thresholds.items()
    ]
    table = pd.DataFrame(rows, columns=COLUMNS).sort_values("participant", kind="stable")
    return table.assign(scale=table["scale"].mask(table["gave_up"])).reset_index(drop=True)
