"""Figures of the benchmark: its stimuli, the leaderboard, and people's curves beside models'."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..core import footnote
from ..plots import style
from ..plots.style import Figure, blank_figure, grid, log_axis, picture, styled
from ..study import Study
from . import LEGEND, SIGNS, Leaderboard

_COLOURS = {"grey": "black", "red_green": style.RED, "violet": style.BLUE}
_COLOURS |= {"grating": "black", "noise": style.GREEN}
_LINES = ("-", "--", ":", "-.")
_FREQUENCY, _LIGHT = "cycles a degree", "luminance (cd/m²)"
# A panel's title, its rows of `misses`, its x column and label, and the column that parts lines.
_PANELS = [
    ("ModelFest's Gabors", "data == 'modelfest'", "frequency", _FREQUENCY, "data"),
    ("ColorFest", "data == 'colorfest'", "frequency", _FREQUENCY, "colour"),
    ("Masking", "data == 'masking'", "mask_contrast", "mask contrast", "mask"),
    (
        "Size, at 2 cycles a degree",
        "data == 'wuerger2020_colour' and frequency == 2",
        "sigma",
        "σ of the Gabor (degrees)",
        "colour",
    ),
    (
        "Light, at 1 cycle a degree",
        "data == 'wuerger2020_light' and frequency == 1",
        "luminance",
        _LIGHT,
        "colour",
    ),
    (
        "Light, at 4 cycles a degree",
        "data == 'wuerger2020_light' and frequency == 4",
        "luminance",
        _LIGHT,
        "colour",
    ),
]


@styled
def benchmark_stimuli(studies: Sequence[Study], count: int = 6) -> Figure:
    """A row a study: rays from first to last, each far above threshold."""
    figure = blank_figure(1.32 * len(studies))
    for panels, study in zip(
        figure.subplots(len(studies), count, squeeze=False), studies, strict=True
    ):
        keys = [key for key in study.rays if key[0] == study.images[0]]
        for axes, place in zip(panels, np.linspace(0, len(keys) - 1, count), strict=True):
            ray = study.ray(*(key := keys[round(place)]))
            picture(axes, ray.at(ray.limit * (1 if ray.quantize else 0.7)), key[1], 5)
        panels[0].set_ylabel(study.name, fontsize=7)
    return figure


@styled
def leaderboard(board: Leaderboard) -> Figure:
    """Each ranked measure on each set, darker where it is closer to people; and what it costs."""
    table = board.table.dropna(subset="rank").set_index("measure")
    cells = board.sets[board.sets["measure"].isin(table.index)]
    names = list(cells["data"].unique())
    figure = blank_figure(0.2 * len(table) + 1.1, f"{LEGEND} {footnote(board.table)}")
    axes, times = figure.subplots(1, 2, sharey=True, width_ratios=[len(names) + 1, 2])
    for cell in cells.itertuples():
        x, y = names.index(str(cell.data)), table.index.get_loc(cell.measure)
        pairs = cell.figure == "spearman"
        # From 12 dB to 1 dB, and from a correlation of 0.7 to 1.
        good = (cell.value - 0.7) / 0.3 if pairs else 1 - np.log(max(cell.value, 1)) / np.log(12)
        shade = mpl.colormaps["Greens" if pairs else "Blues"](0.03 + 0.85 * np.clip(good, 0, 1))
        axes.barh(y, 0.96, 0.92, x - 0.48, color=shade)
        text = "≥" * (cell.bound == "lower") + f"{cell.value:.{3 if pairs else 1}f}"
        best = cells.loc[cells["data"] == cell.data, "value"].agg("max" if pairs else "min")
        axes.text(
            *(x, y, f"{text} {SIGNS.get(str(cell.seen), '')}".strip()),
            **{"ha": "center", "va": "center_baseline", "fontsize": 7},
            color="white" if good > 0.62 else "black",
            fontweight="bold" if cell.value == best else "normal",
        )
    labels = [name.replace("_", "\n").replace(" ", "\n", 1) for name in names]
    axes.set_xticks(range(len(names)), labels, fontsize=5.5)
    axes.set_yticks(range(len(table)), table.index)
    axes.set(xlim=(-0.5, len(names) - 0.5), ylim=(len(table) - 0.5, -0.5))
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    times.scatter(table["ms_per_image"], range(len(table)), 10, style.GREY)
    times.set(xlabel="ms a pair", xscale="log")
    times.grid(axis="y")
    log_axis(times, "x", 4)
    return figure


@styled
def human_curves(board: Leaderboard, measures: Sequence[str]) -> Figure:
    """People's thresholds as points, and as lines those that each measure predicts for a set."""
    misses = board.misses.reindex(columns=board.misses.columns.union(list({p[2] for p in _PANELS})))
    shown = [(p, rows) for p in _PANELS if len(rows := misses.query(p[1]).dropna(subset=p[2]))]
    figure = blank_figure(2.3 * -(-len(shown) // 3) + 0.3)
    for axes, ((title, _, along, label, by), rows) in zip(
        grid(figure, len(shown), 3), shown, strict=True
    ):
        for series, points in rows.sort_values(along).groupby(by, sort=False):
            if series in _COLOURS or by == "data":
                _series(axes, points, along, measures, str(series))
        axes.set(title=title, xlabel=label, ylabel="threshold contrast")
        log_axis(axes, "x")
        log_axis(axes, "y")
        if by != "data":
            axes.legend(handletextpad=0.1, borderaxespad=0.1, labelspacing=0.2)
    handles = [Line2D([], [], color=style.GREY, marker="o", ms=3, ls="")]
    handles += [Line2D([], [], color=style.GREY, ls=line) for line in _LINES[: len(measures)]]
    figure.legend(handles, ["people", *measures], loc="outside upper center", ncols=5)
    return figure


def _series(axes: Axes, rows: pd.DataFrame, along: str, measures: Sequence[str], name: str) -> None:
    colour, people = _COLOURS.get(name, "black"), rows.drop_duplicates("condition")
    label = name.replace("_", "-")
    axes.plot(people[along], people["threshold"], "o", ms=3, color=colour, label=label)
    for measure, line in zip(measures, _LINES, strict=False):
        own = rows[rows["measure"] == measure]
        axes.plot(
            own[along], own["threshold"] * 10 ** (own["miss_db"] / 20), line, color=colour, lw=0.9
        )
