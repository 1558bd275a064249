"""Measures ranked on real human data: ModelFest's thresholds, and judgements of image pairs."""

from __future__ import annotations

import dataclasses
import platform
import timeit
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._cache import digest, remember
from .._errors import InputError
from .._files import DATA
from ..images import read_image
from ..measures import _modern
from ..measures._measure import Measure
from ..measures._registry import (
    CLASSICAL,
    PAPER_MEASURES,
    Request,
    Requests,
    requested,
    resolve,
    visibility_measure,
)
from ..responses import clean, read_pairs
from ..responses._table import is_simulated, stamped
from ..scoring import Distances, ladder, score
from ..stimuli import project
from ..stimuli._rays import FrameRay
from ..study import Viewing, load_study
from . import _pairs
from ._agreement import agreement, human_decibels, search
from ._kappa import kappa
from ._thresholds import RESAMPLES, cells_by_image, resampled

QUICK_ENTRANTS = (*CLASSICAL, "standard_a", "visibility")
ENTRANTS = (*PAPER_MEASURES, "standard_a", "visibility", *_modern.MODERN)

_FITTED = "visibility (fitted)"
_IN_SAMPLE = ("standard_a", _FITTED)
_FITTED_ON = {
    "standard_a": "ModelFest",
    "visibility": "ModelFest, Goepfert sample (held out here)",
    _FITTED: "ModelFest, Goepfert sample",
    "cvvdp": "quality ratings; its sensitivity saw ModelFest",
    **dict.fromkeys(["ms_ssim", "gmsd", "haarpsi", "nlpd", "lpips", "dists"], "other judgements"),
    **dict.fromkeys(["ciede2000", "flip"], "other judgements"),
    **dict.fromkeys(["dnn_l1", "dnn_l2", "dnn_linf"], "class labels"),
    **dict.fromkeys(["l0", "l1", "l2", "l3", "linf", "emd", "ssim"], "nothing"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Leaderboard:
    """Attributes
    ----------
    table : the ranking, by the mean of a measure's ranks on the two kinds of data
    in_sample : models scored on the very data that they were fitted to. These have no rank.
    differences : each measure against the leader on each kind of data, with paired 95% intervals
    pairs : the full `evaluate_pairs` table, if there were pairs
    floor_db : the threshold error that observer noise alone would give
    """

    table: pd.DataFrame
    in_sample: pd.DataFrame
    differences: pd.DataFrame
    pairs: pd.DataFrame | None
    floor_db: float

    def __repr__(self) -> str:
        return self.table.to_string(index=False, float_format="{:.3g}".format, na_rep="")


def leaderboard(
    own: Requests = (),
    pairs: pd.DataFrame | None = None,
    *,
    entrants: Requests = ENTRANTS,
    network: Any = "auto",
    download: bool = False,
    device: str = "auto",
    client: Any = None,
    progress: bool = False,
) -> Leaderboard:
    """Rank the `entrants` and your `own` measures on ModelFest and, if given, on `pairs`.

    `visibility` is ranked by cross-validation: each direction and picture is scored with the
    parameters of the fold that never saw it. LPIPS and DISTS take part if VGG-16 (528 MB) is on
    this machine, if you name them, or with `download`.
    """
    if pairs is not None and is_simulated(pairs := read_pairs(pairs)):
        raise InputError("These pairs come from a simulated cohort, which never ranks anything.")
    named = requested(own) if own else {}
    asked = requested(entrants) | named
    absent = {n: why for n, r in asked.items() if (why := _absence(r, download or n in named))}
    present = {name: request for name, request in asked.items() if name not in absent}
    if present.get("visibility") == "visibility":
        present[_FITTED] = "visibility"

    study = load_study("modelfest")
    where = {"network": network, "device": device, "client": client}
    distances = score(study, clean(study), present, progress=progress, exact_answers=False, **where)
    if _FITTED in present:
        _hold_out_directions(distances)
    errors = agreement(distances).set_index("measure")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Kappa is infinite")  # the table's status says it
        kappas = kappa(distances, "lognormal").set_index("measure")["kappa"]
    table = errors[["threshold_error_db", "bound"]].assign(kappa=kappas)
    ranked = table.index.difference(_IN_SAMPLE, sort=False)
    draws = {"modelfest": _resampled_errors(distances)[ranked]}

    summary = None
    if pairs is not None:
        scored = _pairs.score_pairs(pairs, present, **where)
        if _FITTED in present:
            _hold_out_pictures(scored)
        summary = _pairs.summarise(scored, RESAMPLES, 0)
        table["spearman"] = summary.set_index("measure")["spearman"]
        rows = scored.resamples(RESAMPLES, 0)
        found = {name: scored.spearman(scored.distances[name].to_numpy(), rows) for name in ranked}
        draws["pairs"] = pd.DataFrame(found)

    table["ms_per_image"] = _milliseconds(present, network, device)
    table = table.reindex([*present, *absent]).rename_axis("measure")
    table["fitted_on"] = [_FITTED_ON.get(name, "not stated") for name in table.index]
    table["status"] = [absent.get(name, "") for name in table.index]
    table.loc[np.isinf(table["kappa"]), "status"] = "is 0 at some human threshold"
    controls = table.index.isin(_IN_SAMPLE)
    return Leaderboard(
        stamped(_ranking(table[~controls]), False, distances.network),
        table[controls].drop(columns="status").reset_index(),
        stamped(_differences(draws), False, distances.network),
        summary,
        float(errors["floor_db"].iloc[0]),
    )


def _absence(request: Request, download: bool) -> str:
    if not isinstance(request, str) or request not in _modern.MODERN:
        return ""
    try:
        _modern.MODERN[request].version(request)
        if request in _modern.LEARNED:
            if not download and not _modern.backbone_is_downloaded():
                return "weights not downloaded"
            _modern.backbone(request)
    except _modern.Unavailable as error:
        return error.status
    return ""


def _hold_out_directions(distances: Distances) -> None:
    from ..visibility import Fit

    study = distances.study
    for directions, parameters in Fit.load().threshold_folds:
        measure = visibility_measure(study.viewing, parameters)
        for key in (key for key in study.rays if key[1] in directions):
            curve = distances._curves[*key, "visibility"]
            values = ladder(study.rays[key], measure, curve.scales).iloc[:, 0].to_numpy()
            distances._curves[*key, "visibility"] = dataclasses.replace(curve, values=values)


def _hold_out_pictures(scored: _pairs.ScoredPairs) -> None:
    """A picture that is in no fold was in no fit either, and keeps its score."""
    from ..visibility import Fit

    for references, parameters in Fit.load().pair_folds:
        measure = visibility_measure(Viewing(), parameters)
        for row in scored.counts[scored.counts["reference"].isin(references)].itertuples():
            pair = [
                _pairs.picture(scored.trials, None, name) for name in (row.reference, row.image)
            ]
            value = ladder(FrameRay(np.stack(pair)), measure, [1]).iloc[0, 0]
            scored.distances.loc[row.Index, "visibility"] = value


def _resampled_errors(distances: Distances) -> pd.DataFrame:
    """Threshold error, and its values over shared resamples of both observers and directions."""
    [(image, cells)] = cells_by_image(distances.cohort, RESAMPLES, 0)
    weights, errors = resampled(len(cells), RESAMPLES, 1), {}
    for measure in distances.measures:
        curves = [distances._curves[image, cell.direction, measure] for cell in cells]
        human = human_decibels(cells, curves)[0]
        errors[measure] = search(curves, human[0]).errors(human, weights)
    return pd.DataFrame(errors)


def _differences(draws: dict[str, pd.DataFrame]) -> pd.DataFrame:
    rows = []
    for data, values in draws.items():
        figure = "threshold_error_db" if data == "modelfest" else "spearman"
        leader, *others = values.iloc[0].sort_values(ascending=data == "modelfest").index
        for name in others:
            gap = _pairs.interval("difference", (values[name] - values[leader]).to_numpy())
            rows.append({"data": data, "figure": figure, "measure": name, "leader": leader} | gap)
    return pd.DataFrame(rows)


def _ranking(table: pd.DataFrame) -> pd.DataFrame:
    # Rounded, so that measures that order every pair alike are not parted by float noise.
    ranks = table["threshold_error_db"].round(9).rank(method="min").to_frame("rank_thresholds")
    if "spearman" in table:
        ranks["rank_pairs"] = table["spearman"].round(9).rank(method="min", ascending=False)
    mean = ranks.mean(axis=1, skipna=False)
    table = pd.concat([mean.rank(method="min").rename("rank"), ranks, table], axis=1)
    table = table.sort_values(["rank", "threshold_error_db"]).reset_index()
    return table.drop(columns=[] if "spearman" in table else "rank_thresholds")


def _milliseconds(measures: dict[str, Request], network: Any, device: str) -> pd.Series:
    """One 299 x 299 pair on this machine: the best of three calls, measured once and remembered."""
    first = read_image(DATA / "sen2020" / "cat.png")
    second = project(first + np.random.default_rng(0).normal(0, 3, first.shape))

    def timed(measure: Measure) -> np.ndarray:
        def measured() -> np.ndarray:
            return 1000 * np.array(
                timeit.repeat(lambda: measure(first, second), number=1, repeat=3)
            )

        key = digest("time", measure.sweep.key, platform.node(), device)
        return remember(key, measured) if measure.sweep.lasting else measured()

    return pd.Series(
        {m.name: timed(m).min() for m in resolve(measures, first, Viewing(), network, device)}
    )
