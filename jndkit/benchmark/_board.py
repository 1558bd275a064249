"""A finished leaderboard, and how it shows itself."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ..core import footnote
from ..core.results import Shown, with_interval
from ..core.tables import MARKS, TextTable
from ..measures.table import label
from ._entrants import FITTED, HELD_OUT, SEEN

MEAN, COMMON = "mean over sets", "one criterion"
SIGNS = {HELD_OUT: "h", SEEN: "s", FITTED: "f"}
LEGEND = (
    "Threshold errors in dB, and rank correlations for pairs. h: fitted to the set, and scored on "
    "conditions held out. s: built with knowledge of the set. f: fitted to these very conditions, "
    "and so not ranked."
)


@dataclass(frozen=True, eq=False, repr=False)
class Leaderboard(Shown):
    """Attributes
    ----------
    table : the ranking, by the mean of a measure's ranks on thresholds and on pairs. It has a
        column a set, their mean `threshold_error_db`, and `one_criterion_db` for all sets at once.
    in_sample : models scored on the very data that they were fitted to. These have no rank.
    differences : each measure against the leader on each set, with paired 95% intervals
    pairs : the full `evaluate_pairs` table, if there were pairs
    floor_db : the threshold error that observer noise alone would give, as a mean over sets
    sets : a row for each measure and set: the `value` with its 95% interval, what the observers'
        `noise` allows, whether the measure has `seen` the set, its best `criterion`, and its error
        `at_one_criterion` for all sets. Fits of `visibility` also have the error `at_1`.
    misses : each condition's `miss_db` at the set's best criterion (positive if that is too lax),
        beside people's `threshold` and what describes the stimulus
    """

    table: pd.DataFrame
    in_sample: pd.DataFrame
    differences: pd.DataFrame
    pairs: pd.DataFrame | None
    floor_db: float
    sets: pd.DataFrame = field(default_factory=pd.DataFrame)
    misses: pd.DataFrame = field(default_factory=pd.DataFrame)
    _figure = "jndkit.benchmark.plots:leaderboard"

    def overview(self, intervals: bool = False) -> pd.DataFrame:
        """Every measure on every set as text, with the signs of `LEGEND`, and observer noise."""
        if self.sets.empty:
            return self.table

        def text(row: Any) -> str:
            digits = 3 if row.figure == "spearman" else 2 if row.value < 10 else 1
            parts = ["≥" * (row.bound == "lower") + f"{row.value:.{digits}f}"]
            parts += [
                f"({row.value_low:.{digits - 1}f}-{row.value_high:.{digits - 1}f})"
            ] * intervals
            return " ".join([*parts, SIGNS.get(row.seen, "")]).strip()

        cells = self.sets.assign(text=[text(row) for row in self.sets.itertuples()])
        wide = cells.pivot_table("text", "measure", "data", "first", sort=False)
        wide = wide.reindex([*self.table["measure"], *self.in_sample["measure"]])
        noise = cells.groupby("data")["noise"].first().dropna()
        wide.loc["observer noise"] = noise.map("{:.2f}".format)
        listed = self.table.set_index("measure")
        wide.insert(0, "rank", listed["rank"].dropna().map("{:.0f}".format))
        if listed["status"].any():
            wide["status"] = listed["status"]
        shown = wide.fillna("").rename_axis(index="measure", columns=None).reset_index()
        shown = shown[["rank", *shown.columns.drop("rank")]]
        return shown.assign(**{m: self.sets[m].iloc[0] for m in MARKS if m in self.sets})

    def readable(self) -> tuple[pd.DataFrame, str]:
        ranked = self.table.dropna(subset="rank")
        table = pd.DataFrame({"Measure": ranked["measure"].map(label)})
        headings = {MEAN: "Error (dB)", COMMON: "One criterion"}
        pairs = self.sets.query("figure == 'spearman'")["data"].unique()
        for data, heading in (headings | dict.fromkeys(pairs, "Pairs")).items():
            if len(rows := self.sets[self.sets["data"] == data]):
                rows = rows.set_index("measure").loc[ranked["measure"]]
                form = "{:.2f}" if data in pairs else "{:.1f}"
                spans = with_interval(rows[["value", "value_low", "value_high"]], form)
                table[heading] = "≥" * (rows["bound"] == "lower").to_numpy(object) + spans
        sets = self.sets["data"][~self.sets["data"].isin(headings)].unique()
        fitted = self.sets["measure"][self.sets["seen"] == HELD_OUT].unique()
        caption = (
            f"Measures against people on {', '.join(sets)}, best first, with 95% intervals. The "
            "threshold error is a mean over sets at each set's best criterion, or has one "
            "criterion for all. Pairs give a rank correlation; ≥ marks a lower bound."
        )
        caption += f" Fitted, and scored on held-out data: {', '.join(fitted)}." * bool(len(fitted))
        return table.join(ranked.filter(MARKS)), caption

    def __repr__(self) -> str:
        cells = TextTable(self.overview()).cells
        return f"{cells.to_string(index=False)}\n{LEGEND} {footnote(self.table)}".strip()

    def _repr_html_(self) -> str:
        return f"{TextTable(self.overview()).cells.to_html(index=False)}<p>{LEGEND}</p>"
