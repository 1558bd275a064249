"""Entrants scored on sets of thresholds and of pairs: a row for each entrant and set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.rays import RESAMPLES, kind
from ..core import Viewing
from ..measures.measure import Measure
from ..measures.requests import resolve
from ..scoring import ladder
from ..stimuli.rays import FrameRay
from ..trials.pairs import interval, picture, score_pairs, summarise
from . import _crossings
from ._board import COMMON, MEAN
from ._entrants import SEEING, Entrant
from ._thresholds import Misses, Thresholds

ERROR = "threshold_error_db"


@dataclass(eq=False)
class Scores:
    """`draws` holds, by (data, figure) and entrant, a figure and then its resamples."""

    cells: list[dict[str, Any]] = field(default_factory=list)
    draws: dict[tuple[str, str], dict[str, np.ndarray]] = field(default_factory=dict)
    misses: list[pd.DataFrame] = field(default_factory=list)
    pairs: list[pd.DataFrame] = field(default_factory=list)
    kappa: dict[str, float] = field(default_factory=dict)
    network: str | None = None

    def add(self, name: str, data: str, figure: str, draws: np.ndarray, **more: Any) -> None:
        self.draws.setdefault((data, figure), {})[name] = draws
        row = {"measure": name, "data": data, "figure": figure}
        self.cells.append(row | interval("value", draws) | more)


def on_thresholds(
    scores: Scores,
    entrants: Mapping[str, Entrant],
    sets: Sequence[Thresholds],
    network: Any = "auto",
    device: str = "auto",
    client: Any = None,
    progress: bool = False,
) -> None:
    by_set = [_measures(entrants, one, network, device) for one in sets]
    measures = {name: [used[name] for used in by_set] for name in entrants}
    named = [used[0].network for used in by_set[0].values() if used[0].network]
    scores.network = named[0] if named else None
    for name, curves in _crossings.curves(sets, measures, client, progress).items():
        misses, entrant, at_threshold = Misses(sets, curves), entrants[name], []
        each, common = misses.resampled()
        for index, one in enumerate(sets):
            data, best, errors = one.study.name, misses.best[index], misses.errors[index]
            more = {
                "bound": kind(misses.is_bound(index)),
                "seen": entrant.seen(data, one.rays["direction"]),
                "conditions": one.averaging.shape[1],
                "noise": one.floor_db,
                "criterion": misses.criteria[best],
                "at_one_criterion": errors[misses.common],
            }
            if entrant.fit:  # its unit is the threshold
                bias = misses.by_set[index][misses.unit].mean()
                more |= {"at_1": errors[misses.unit], "bias_at_1": bias}
            scores.add(name, data, ERROR, each[index], **more)
            missed = {"measure": name, "data": data, "miss_db": misses.by_set[index][best]}
            scores.misses.append(pd.DataFrame(missed).join(one.conditions))
            rays = zip(curves[index], one.rays["scale"], one.rays["censored"], strict=True)
            at_threshold += [(float(curve.through(at)), bound) for curve, at, bound in rays]
        own = scores.cells[-len(sets) :]
        whole = {
            "bound": kind(any(cell["bound"] == "lower" for cell in own)),
            "seen": next((s for s in SEEING if any(cell["seen"] == s for cell in own)), ""),
        }
        scores.add(name, MEAN, ERROR, each.mean(axis=0), **whole)
        scores.add(name, COMMON, ERROR, common, criterion=misses.criteria[misses.common], **whole)
        least = min((value for value, bound in at_threshold if not bound), default=np.nan)
        scores.kappa[name] = max(at_threshold)[0] / least if least else np.inf


def _measures(
    entrants: Mapping[str, Entrant], one: Thresholds, network: Any, device: str
) -> dict[str, list[Measure]]:
    """Each entrant's measure on each ray."""
    study, directions = one.study, one.rays["direction"]
    example = one.ray(0).origin
    requests = {name: entrant.request for name, entrant in entrants.items()}
    return {
        m.name: [
            entrant.measure(study.viewing, study.name, direction) if entrant.fit else m
            for direction in directions
        ]
        for m, entrant in zip(
            resolve(requests, example, study.viewing, network, device),
            entrants.values(),
            strict=True,
        )
    }


def on_pairs(
    scores: Scores,
    entrants: Mapping[str, Entrant],
    label: str,
    data: str,
    pairs: pd.DataFrame,
    viewing: Viewing,
    **where: Any,
) -> None:
    """`label` names the pairs in tables, and `data` in a fit's `fitted_on`."""
    # The cheapest measure stands in for the fits, which are scored pair by pair below.
    requests = {name: "linf" if one.fit else one.request for name, one in entrants.items()}
    scored = score_pairs(pairs, requests, viewing=viewing, **where)
    fits = {name: entrant for name, entrant in entrants.items() if entrant.fit}
    for row in scored.counts.itertuples() if fits else []:
        ray = FrameRay(
            np.stack([picture(scored.trials, None, n) for n in (row.reference, row.image)])
        )
        used = {name: one.measure(viewing, data, row.reference, True) for name, one in fits.items()}
        scored.distances.loc[row.Index, list(fits)] = ladder(ray, used, [1]).iloc[0]
    summary, rows = summarise(scored, RESAMPLES, 0), scored.resamples(RESAMPLES, 0)
    scores.pairs.append(summary)
    scores.network = scores.network or scored.network
    for name, entrant in entrants.items():
        scores.add(
            name,
            label,
            "spearman",
            scored.spearman(scored.distances[name].to_numpy(), rows),
            seen=entrant.seen(data, scored.counts["reference"], True),
            conditions=len(scored.counts),
            noise=summary["ceiling"].iloc[0],
        )
