"""Measures against same/different judgements of image pairs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.estimators import widening
from ..analysis.rays import RESAMPLES
from ..core import InputError, PathLike, Viewing, as_image, is_simulated, marked, read_image, warn
from ..measures.requests import Requests, requested, resolve
from ..measures.table import CLASSICAL
from ..scoring.sweeping import read, sweep_rays
from ..stimuli.rays import FrameRay
from .pair_files import read_pairs

Images = PathLike | Mapping[str, Any] | None
_PAIR = ["reference", "image"]
_SPLITS = 200


def picture(table: pd.DataFrame, images: Images, name: str) -> np.ndarray:
    if not isinstance(images, Mapping):
        return read_image(Path(images or table.attrs["folder"]) / name)
    if name not in images:
        raise InputError(f"The pairs name the picture {name!r}, and `images` lacks it.")
    return as_image(images[name], f"The picture {name!r}")


@dataclass(frozen=True, eq=False)
class ScoredPairs:
    """Judgements, with `counts` and `distances` in a row for each pair that really differs."""

    trials: pd.DataFrame
    counts: pd.DataFrame
    distances: pd.DataFrame
    network: str | None

    @property
    def units(self) -> list[np.ndarray]:
        """The rows that are drawn together: those of a reference picture, or single ones if few."""
        groups = list(self.counts.groupby("reference").indices.values())
        return groups if len(groups) >= 5 else list(np.arange(len(self.counts))[:, None])

    def resamples(self, count: int, seed: int) -> list[np.ndarray]:
        """Rows: first all, then `count` draws of whole units."""
        units = self.units
        draws = np.random.default_rng(seed).integers(len(units), size=(count, len(units)))
        return [
            np.arange(len(self.counts)),
            *(np.concatenate([units[i] for i in d]) for d in draws),
        ]

    def spearman(self, distance: np.ndarray, resamples: list[np.ndarray]) -> np.ndarray:
        rate = self.counts["rate"].to_numpy()
        return np.array([rank_correlation(distance[rows], rate[rows]) for rows in resamples])


def score_pairs(
    pairs: pd.DataFrame | PathLike, measures: Requests, images: Images = None, **options: Any
) -> ScoredPairs:
    """`options` are `viewing`, `network`, `device` and `client`."""
    table = read_pairs(pairs)
    counts = table.groupby(_PAIR)["different"].agg(different="sum", trials="size", rate="mean")
    example = picture(table, images, counts.index[0][0])
    setting = options.get("viewing") or Viewing(), options.get("network") or "auto"
    resolved = resolve(measures, example, *setting, options.get("device", "auto"))
    wanted = {measure.sweep.key: np.ones(1) for measure in resolved}

    def jobs() -> Iterator[Any]:
        for key in counts.index:
            first, second = (picture(table, images, name) for name in key)
            if first.shape != second.shape:
                raise InputError(
                    f"{key[0]} has shape {first.shape} and {key[1]} {second.shape}. The pictures "
                    "of a pair must be the same size."
                )
            if not np.array_equal(first, second):
                yield key, FrameRay(np.stack([first, second])), wanted

    found = {
        key: [read(m, tables, [1])[0] for m in resolved]
        for key, tables in sweep_rays((m.sweep for m in resolved), jobs(), options.get("client"))
    }
    if len(found) < 3:
        raise InputError(f"Only {len(found)} pairs differ in their pixels. A ranking needs three.")
    counts = counts[counts.index.isin(list(found))]
    distances = pd.DataFrame(
        [found[key] for key in counts.index], columns=[m.name for m in resolved]
    )
    trials = table.assign(identical=~pd.MultiIndex.from_frame(table[_PAIR]).isin(counts.index))
    network = next((m.network for m in resolved if m.network), None)
    return ScoredPairs(trials, counts.reset_index(), distances, network)


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Spearman's coefficient; NaN if either side is constant."""
    from scipy.stats import rankdata  # slow to import, and most programs never come here

    a, b = (ranks - ranks.mean() for ranks in (rankdata(first), rankdata(second)))
    return float(a @ b / np.sqrt((a @ a) * (b @ b))) if a.any() and b.any() else np.nan


def _classification(distance: np.ndarray, different: np.ndarray, same: np.ndarray) -> list[float]:
    """Over trials: the AUC, the best budget, and the shares that it gets wrong each way."""
    levels, which = np.unique(np.append(distance, 0), return_inverse=True)
    yes, no = (np.bincount(which[:-1], kind, len(levels)) for kind in (different, same))
    ordered = (yes * (np.cumsum(no) - no / 2)).sum()
    auc = ordered / (yes.sum() * no.sum()) if yes.any() and no.any() else np.nan
    type_i, type_ii = no.sum() - np.cumsum(no), np.cumsum(yes)
    best, total = (type_i + type_ii).argmin(), yes.sum() + no.sum()
    return [auc, levels[best], type_i[best] / total, type_ii[best] / total]


def interval(
    name: str, values: np.ndarray, units: int = 10**6, within: Any = (-np.inf, np.inf)
) -> dict[str, float]:
    """`values[0]`, with the 95% percentile interval of the rest, which resample so many `units`."""
    rest, low, high = values[1:][~np.isnan(values[1:])], np.nan, np.nan
    if len(rest) and units > 1:
        reach = widening(units) * (np.quantile(rest, [0.025, 0.975]) - values[0])
        low, high = np.clip(values[0] + reach, *within)
    return {name: values[0], f"{name}_low": low, f"{name}_high": high}


def observers(scored: ScoredPairs, resamples: int, seed: int) -> dict[str, float]:
    """What the judgements say of themselves: false alarms, and the best correlation to hope for."""
    rng, trials = np.random.default_rng(seed), scored.trials
    alarms = trials[trials["identical"]].groupby("participant")["different"].agg(["sum", "size"])
    rates = np.full(2, np.nan)
    if len(alarms):
        drawn = rng.multinomial(len(alarms), np.full(len(alarms), 1 / len(alarms)), resamples)
        weights = np.vstack([np.ones(len(alarms)), drawn])
        rates = (weights @ alarms["sum"].to_numpy()) / (weights @ alarms["size"].to_numpy())
    by_person = trials[~trials["identical"]].pivot_table("different", _PAIR, "participant")
    said, judged, halves = by_person.fillna(0).to_numpy(), by_person.notna().to_numpy(), []
    for _ in range(_SPLITS if by_person.shape[1] > 1 else 0):
        order = rng.permutation(by_person.shape[1])
        sums, counts = (
            np.array([one[:, order[i::2]].sum(axis=1) for i in (0, 1)]) for one in (said, judged)
        )
        in_both = counts.all(axis=0)
        halves.append(rank_correlation(*(sums[:, in_both] / counts[:, in_both])))
    half = pd.Series(halves, dtype=float).mean()
    # Spearman-Brown gives the reliability of the whole; a noiseless measure can reach its root.
    ceiling = np.sqrt(2 * half / (1 + half)) if half > 0 else np.nan
    return interval("false_alarm_rate", rates, len(alarms), (0, 1)) | {
        "split_half": half,
        "ceiling": ceiling,
    }


def summarise(scored: ScoredPairs, resamples: int, seed: int) -> pd.DataFrame:
    draws, shared = scored.resamples(resamples, seed), observers(scored, resamples, seed)
    units, different = len(scored.units), scored.counts["different"].to_numpy()
    same, rows = scored.counts["trials"].to_numpy() - different, []
    for name, column in scored.distances.items():
        distance = column.to_numpy()
        found = [_classification(distance[i], different[i], same[i]) for i in draws]
        auc, epsilon, type_i, type_ii = np.array(found).T
        row = interval("spearman", scored.spearman(distance, draws), units, (-1, 1))
        row |= interval("auc", auc, units, (0, 1)) | {"epsilon": epsilon[0]}
        row |= interval("type_i", type_i, units, (0, 1)) | interval(
            "type_ii", type_ii, units, (0, 1)
        )
        if np.isnan(row["spearman"]):
            warn(f"{name} has no rank correlation: it, or the detection rate, never varies.")
        rows.append({"measure": name, **row, **shared, "pairs": len(distance)})
    return marked(pd.DataFrame(rows), is_simulated(scored.trials), scored.network)


def evaluate_pairs(
    pairs: pd.DataFrame | PathLike,
    measures: Requests = CLASSICAL,
    images: Images = None,
    *,
    viewing: Viewing | None = None,
    network: Any = "auto",
    device: str = "auto",
    client: Any = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> pd.DataFrame:
    """Score measures against same/different judgements: a row a measure.

    `images` is a folder, or a dict from names to arrays; by default the folder of the pairs' file.
    Pairs of identical pictures give the `false_alarm_rate`, and the others everything else:

    - `spearman`: the rank correlation of distance with the share who said "different"
    - `auc`: the chance that a trial answered "different" is farther than one answered "same"
    - `type_i`, `type_ii`: at the best budget `epsilon`, the shares of trials answered "same"
      outside it, and "different" inside it
    - `split_half`, `ceiling`: how well halves of the observers agree, and the correlation that a
      perfect measure would reach

    Columns that end in `_low` and `_high` are 95% bootstrap intervals.
    """
    options = {"viewing": viewing, "network": network, "device": device, "client": client}
    return summarise(score_pairs(pairs, requested(measures), images, **options), resamples, seed)
