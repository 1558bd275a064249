"""Measures ranked on real human data: sets of thresholds, and judgements of image pairs."""

import platform
import timeit
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from .. import datasets as known
from ..core import DATA, InputError, PathLike, Viewing, is_simulated, marked, read_image
from ..core.cache import digest, remember
from ..measures.measure import Measure
from ..measures.requests import Request, Requests, absence, requested, resolve
from ..measures.table import CLASSICAL, TABLE
from ..stimuli import project
from ..study import Study, load_study
from ..trials.pair_files import read_pairs
from ..trials.pairs import interval
from . import _entrants
from ._board import Leaderboard
from ._scores import COMMON, ERROR, MEAN, Scores, on_pairs, on_thresholds
from ._thresholds import Thresholds

QUICK_ENTRANTS = (*CLASSICAL, "standard_a", "visibility")
ENTRANTS = tuple(name for name in TABLE if name != "l0")

Data = Study | PathLike


def leaderboard(
    own: Requests = (),
    pairs: pd.DataFrame | None = None,
    *,
    datasets: Data | Iterable[Data] | None = None,
    studies: Data | Iterable[Data] = (),
    entrants: Requests = ENTRANTS,
    network: Any = "auto",
    download: bool = False,
    device: str = "auto",
    client: Any = None,
    progress: bool = False,
) -> Leaderboard:
    """Rank the `entrants` and your `own` measures on human data.

    Parameters
    ----------
    pairs : same/different judgements of your own, in place of jndkit's
    datasets : names from `jndkit.datasets.table()`, or studies. By default every set that is
        present, after fetching those that have a licence.
    studies : studies of your own, with their answers, to rank on as well
    download : also fetch the sets without a licence, and VGG-16 (553 MB) for LPIPS and DISTS. These
        two otherwise take part if it is on this machine, or if you name them.

    A fit of `visibility` scores each direction and picture with the fold that never saw it. A
    measure that was fitted to a set and has no such folds is listed `in_sample`, without a rank.
    """
    if pairs is not None and is_simulated(pairs := read_pairs(pairs)):
        raise InputError("These pairs come from a simulated cohort, which never ranks anything.")
    named = requested(own) if own else {}
    asked = (requested(entrants) if entrants or not named else {}) | named
    absent = {n: why for n, r in asked.items() if (why := absence(r, download or n in named))}
    present = _entrants.entrants({n: request for n, request in asked.items() if n not in absent})
    if not present:
        raise InputError(f"No measure can take part: {', '.join(map(': '.join, absent.items()))}.")
    chosen = known.available(download) if datasets is None else _listed(datasets)
    sets, judged = load([*chosen, *_listed(studies)], download)

    scores, where = Scores(), {"network": network, "device": device, "client": client}
    if sets:
        on_thresholds(scores, present, sets, progress=progress, **where)
    if pairs is not None:
        on_pairs(scores, present, "pairs", _source(pairs), pairs, Viewing(), **where)
    else:
        for name, table in judged.items():
            on_pairs(scores, present, name, name, table, known.named(name).viewing, **where)
    if not scores.cells:
        raise InputError("No data set was given. Name one from jndkit.datasets.table().")

    cells = pd.DataFrame(scores.cells)
    cells = cells.assign(bound=cells.get("bound", "point"))
    table = _wide(cells).assign(kappa=pd.Series(scores.kappa, dtype=float))
    requests = {name: entrant.request for name, entrant in present.items()}
    table["ms_per_image"] = _milliseconds(requests, network, device)
    table = table.reindex([*present, *absent]).rename_axis("measure")
    table["fitted_on"] = [
        (present.get(name) or _entrants.Entrant(asked[name])).fitted_on for name in table.index
    ]
    table["status"] = [absent.get(name, "") for name in table.index]
    table.loc[np.isinf(table["kappa"]), "status"] = "is 0 at some human threshold"
    in_sample = table.index.isin(cells.loc[cells["seen"] == _entrants.FITTED, "measure"])
    return Leaderboard(
        marked(_ranking(table[~in_sample]), False, scores.network),
        table[in_sample].drop(columns="status").reset_index(),
        marked(_differences(scores, table.index[~in_sample]), False, scores.network),
        pd.concat(scores.pairs, ignore_index=True) if scores.pairs else None,
        float(pd.Series([one.floor_db for one in sets], dtype=float).mean()),
        marked(cells, False, scores.network),
        pd.concat(scores.misses, ignore_index=True) if sets else pd.DataFrame(),
    )


def _listed(data: Any) -> list[Data]:
    if isinstance(data, str):
        return [name.strip() for name in data.split(",") if name.strip()]
    return list(data) if isinstance(data, Iterable) else [data]


def load(
    chosen: list[Data], download: bool = False
) -> tuple[list[Thresholds], dict[str, pd.DataFrame]]:
    """The sets of thresholds among `chosen`, and by name those of pairs."""
    sets, judged = [], {}
    for one in dict.fromkeys(chosen):
        if data := known.TABLE.get(one) if isinstance(one, str) else None:
            folder = data.folder(download)
            if data.kind == "pairs":
                judged[data.name] = data.load(folder)
                continue
        sets.append(Thresholds.of(one if isinstance(one, Study) else load_study(one)))
    names = [one.study.name for one in sets]
    for name in names:
        if names.count(name) > 1 or name in (MEAN, COMMON, "measure", "rank", "pairs", "status"):
            raise InputError(f"A study is named {name!r}, which is taken here. Rename it.")
    return sets, judged


def _source(pairs: pd.DataFrame) -> str:
    """Pairs that a user passes may be those that `visibility` was fitted to."""
    from ..visibility import Fit

    fitted = {name for names, _ in Fit.load().pair_folds for name in names}
    return "goepfert2019" if fitted & set(pairs["reference"]) else "pairs"


def _wide(cells: pd.DataFrame) -> pd.DataFrame:
    """A row a measure."""
    errors, by_measure = cells[cells["figure"] == ERROR], cells.groupby("measure")
    table = errors.pivot_table("value", "measure", "data", sort=False).rename_axis(columns=None)
    table = table.rename(columns={MEAN: ERROR, COMMON: "one_criterion_db"})
    table = table.reindex(cells["measure"].unique())
    table["bound"] = by_measure["bound"].agg(lambda b: "lower" if "lower" in set(b) else "point")
    if len(correlations := cells[cells["figure"] == "spearman"]):
        table["spearman"] = correlations.groupby("measure")["value"].mean()
    return table


def _differences(scores: Scores, ranked: pd.Index) -> pd.DataFrame:
    rows, several = [], sum(figure == ERROR for _, figure in scores.draws) > 3
    for (data, figure), draws in scores.draws.items():
        values = pd.DataFrame({name: found for name, found in draws.items() if name in ranked})
        if values.empty or (data in (MEAN, COMMON) and not several):
            continue
        leader, *others = values.iloc[0].sort_values(ascending=figure == ERROR).index
        for name in others:
            gap = interval("difference", (values[name] - values[leader]).to_numpy())
            rows.append({"data": data, "figure": figure, "measure": name, "leader": leader} | gap)
    ends = ["difference", "difference_low", "difference_high"]
    return pd.DataFrame(rows, columns=["data", "figure", "measure", "leader", *ends])


def _ranking(table: pd.DataFrame) -> pd.DataFrame:
    kinds = {"rank_thresholds": ERROR, "rank_pairs": "spearman"}
    # Rounded, so that measures that order every pair alike are not parted by float noise.
    ranks = pd.DataFrame(
        {
            name: table[figure].round(9).rank(method="min", ascending=figure == ERROR)
            for name, figure in kinds.items()
            if figure in table
        }
    )
    mean = ranks.mean(axis=1, skipna=False)
    table = pd.concat([mean.rank(method="min").rename("rank"), ranks, table], axis=1)
    table = table.sort_values(["rank", *ranks]).rename_axis("measure").reset_index()
    return table.drop(columns=ranks.columns if ranks.shape[1] == 1 else [])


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
        return remember(key if measure.sweep.cacheable else None, measured)

    return pd.Series(
        {m.name: timed(m).min() for m in resolve(measures, first, Viewing(), network, device)}
    )
