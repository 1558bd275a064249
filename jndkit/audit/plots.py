"""Figures for an attack's paper: who would notice, who did, and what a classifier withstands."""

import math

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from ..core import footnote
from ..measures.table import label
from ..plots.style import (
    BLUE,
    COLUMN,
    ORANGE,
    Figure,
    attack_rows,
    blank_figure,
    grid,
    log_axis,
    styled,
)
from ._accuracy import Robustness
from ._compared import Comparison

_MOST_ACROSS = 4  # panels
_ROW_INCHES = 0.33
_AXIS_INCHES = 0.6
_JITTER = 0.25  # of a row, so that equal values do not hide each other
_WIDE_RANGE = 30  # values that span this factor get a logarithmic axis


@styled
def comparison(result: Comparison) -> Figure:
    """Draw each attack's pairs, by the share predicted to notice and by each measure.

    Parameters
    ----------
    result : Comparison
        What `compare` returned. Only the pairs that count are drawn.

    Returns
    -------
    Figure
        A panel for each quantity, with a row for each attack.
    """
    summary = result.summary
    names = summary["attack"].tolist()
    columns = ["noticed", *result.measures]
    across = min(len(columns), _MOST_ACROSS)
    height = (_ROW_INCHES * len(names) + _AXIS_INCHES) * math.ceil(len(columns) / across)
    figure = blank_figure(height, f"{result.display} {footnote(summary)}")
    panels = grid(figure, len(columns), across, sharey=True)

    pairs = result.pairs[result.pairs["counted"]]
    rows = np.array([names.index(attack) for attack in pairs["attack"]])
    heights = rows + np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(pairs))
    for axes, column in zip(panels, columns, strict=True):
        axes.scatter(pairs[column], heights, s=5, color=BLUE, alpha=0.45, lw=0)
        axes.plot(summary[column], summary.index, "D", color=ORANGE, ms=4, mec="black", mew=0.4)
        if column == "noticed":
            _as_shares(axes, summary)
        else:
            _as_distances(axes, pairs[column], column)
    attack_rows(panels[0], names)
    return figure


def _as_shares(axes: Axes, summary: pd.DataFrame) -> None:
    axes.hlines(summary.index, summary["ci_low"], summary["ci_high"], color="black", lw=1)
    for row in summary[summary["noticed"].isna()].itertuples():
        reason = "moved pixels" if row.pictures else "no success"
        axes.text(0.5, row.Index, reason, ha="center", va="center", color="grey")
    axes.set(xlabel="predicted to notice; ◆ mean", xlim=(-0.03, 1.03))
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))


def _as_distances(axes: Axes, values: pd.Series, measure: str) -> None:
    axes.set_xlabel(f"{label(measure)}; ◆ median")
    if values.min() > 0 and values.max() > _WIDE_RANGE * values.min():
        log_axis(axes, "x")
    else:
        largest = values.max() if values.any() else 1
        axes.set_xlim(-0.03 * largest, 1.05 * largest)


@styled
def robustness(result: Robustness) -> Figure:
    """Draw accuracy against the budget, from the least distance found for each picture.

    Parameters
    ----------
    result : Robustness
        What `robustness` returned.

    Returns
    -------
    Figure
        One column wide. Pictures within the smallest budget were attacked no further, so the line
        is loosest there.
    """
    rows = result.accuracy
    distances = result.images["distance"].to_numpy()
    note = f"{result.alarm} An upper bound. {footnote(rows)} {result.notes}"
    figure = blank_figure(2.2, note.strip(), width=COLUMN)
    axes = figure.subplots()

    end = 1.1 * rows["budget"].max() or 1
    budgets = np.unique([0, *distances[distances < end], end])
    accuracy = [(distances > budget).mean() for budget in budgets]
    axes.step(budgets, accuracy, where="post", color=BLUE)
    axes.vlines(rows["budget"], rows["ci_low"], rows["ci_high"], color="black", lw=1)
    axes.plot(rows["budget"], rows["accuracy"], "o", color="black", ms=3)

    units = "1 is a laboratory threshold" if result.measure == "visibility" else "0-255 units"
    axes.set(xlabel=f"budget: {label(result.measure)} ({units})", xlim=(0, end))
    axes.set(ylabel="accuracy", ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    return figure
