"""Each measure along each ray."""

import math

import pandas as pd
from matplotlib.axes import Axes

from ..measures.table import label as measure_label
from ..scoring import Distances
from . import style
from .style import Figure, blank_figure, grid, log_axis, styled

# Five colours in three kinds of line tell this many rays apart. More are all drawn alike.
_LINES = [(colour, dashes) for dashes in ("-", "--", ":") for colour in style.COLOURS[:5]]


@styled
def ladders(distances: Distances, image: str) -> Figure:
    """Draw each measure along each of an image's rays, on log axes.

    Parameters
    ----------
    distances : Distances
        The scored rays. Each measure gets a panel.
    image : str
        The image's name in the study.

    Returns
    -------
    Figure
    """
    table = distances.ladders(image).query("distance > 0")
    directions = list(table["direction"].unique())
    measures = distances.measures

    columns = min(len(measures), 3)
    figure = blank_figure(1.65 * math.ceil(len(measures) / columns) + 0.6, table)
    panels = grid(figure, len(measures), columns)
    for axes, measure in zip(panels, measures, strict=True):
        _one_measure(axes, table[table["measure"] == measure], directions)
        axes.set(xlabel="scale", ylabel=measure_label(measure))
    figure.suptitle(f"{image}: distance from the original along {len(directions)} rays", fontsize=9)
    if len(directions) <= len(_LINES):
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def _one_measure(axes: Axes, rows: pd.DataFrame, directions: list[str]) -> None:
    for number, direction in enumerate(directions):
        curve = rows[rows["direction"] == direction]
        if len(directions) <= len(_LINES):
            colour, dashes = _LINES[number]
            axes.plot(curve["scale"], curve["distance"], color=colour, ls=dashes, label=direction)
        else:
            axes.plot(curve["scale"], curve["distance"], color=style.BLUE, lw=0.5, alpha=0.5)
    if len(rows):  # a measure that is 0 everywhere has nothing for a log axis
        axes.loglog()
        log_axis(axes, "x")
        log_axis(axes, "y")
