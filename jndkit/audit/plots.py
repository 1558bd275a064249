"""Figures for an attack's paper: who would notice, who did, and what a classifier withstands."""

from typing import Any

import numpy as np
from matplotlib import ticker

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


@styled
def comparison(result: Any) -> Figure:
    """Each attack's pairs, by the share predicted to notice and by each measure."""
    names, columns = result.summary["attack"], ["noticed", *result.measures]
    across = min(len(columns), 4)
    height = (0.33 * len(names) + 0.6) * -(-len(columns) // across)
    figure = blank_figure(height, f"{result.display} {footnote(result.summary)}")
    panels, rng = grid(figure, len(columns), across, sharey=True), np.random.default_rng(0)
    rows = result.pairs["attack"].map(list(names).index) + rng.uniform(
        -0.25, 0.25, len(result.pairs)
    )
    for axes, column in zip(panels, columns, strict=True):
        values = result.pairs[column]
        axes.scatter(values, rows, 5, BLUE, alpha=0.45, lw=0, label="a picture")
        axes.plot(
            result.summary[column], range(len(names)), "D", color=ORANGE, ms=4, mec="black", mew=0.4
        )
        axes.set_xlabel(f"{label(column)}; ◆ median")
        if column != "noticed" and values.min() > 0 and values.max() > 30 * values.min():
            log_axis(axes, "x")
        else:
            axes.set_xlim(-0.03 * values.max(), 1.05 * values.max() or 1)
    panels[0].hlines(
        range(len(names)), result.summary["ci_low"], result.summary["ci_high"], "black", lw=1
    )
    panels[0].set(xlabel="predicted to notice; ◆ mean", xlim=(-0.03, 1.03))
    panels[0].xaxis.set_major_formatter(ticker.PercentFormatter(1))
    attack_rows(panels[0], names)
    return figure


@styled
def robustness(result: Any) -> Figure:
    """Accuracy against the budget, from the least distance found for each picture."""
    rows, found = result.accuracy, np.sort(result.images["distance"])
    note = f"An upper bound. {footnote(rows)} {result.notes}"
    figure = blank_figure(2.2, note, width=COLUMN)
    axes, end = figure.subplots(), 1.1 * rows["budget"].max() or 1
    # Pictures within the smallest budget are attacked no further, so the line is loosest there.
    budgets = np.unique([0, *found[found < end], end])
    axes.step(budgets, [(found > budget).mean() for budget in budgets], where="post", color=BLUE)
    axes.vlines(rows["budget"], rows["ci_low"], rows["ci_high"], "black", lw=1)
    axes.plot(rows["budget"], rows["accuracy"], "o", color="black", ms=3)
    units = "1 is just noticeable" if result.measure == "visibility" else "0-255 units"
    axes.set(xlabel=f"budget: {label(result.measure)} ({units})", ylabel="accuracy", xlim=(0, end))
    axes.set_ylim(-0.02, 1.02)
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    return figure
