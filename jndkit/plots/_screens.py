"""The screens that people had."""

import numpy as np
import pandas as pd

from . import style
from .style import Figure, blank_figure, styled


@styled
def screens(table: pd.DataFrame, assumed: float) -> Figure:
    """Draw how many participants had how many pixels per degree, by their screen's colour gamut.

    Parameters
    ----------
    table : DataFrame
        A row for each participant, with `pixels_per_degree` and `gamut`.
    assumed : float
        The pixels per degree that the study assumes, which a line marks.

    Returns
    -------
    Figure
    """
    measured = table.dropna(subset="pixels_per_degree")
    values = measured["pixels_per_degree"]
    lowest = min(values.min(), assumed) / 1.2
    highest = max(values.max(), assumed) * 1.2
    edges = np.geomspace(lowest, highest, 25)
    by_gamut = {gamut: list(rows) for gamut, rows in values.groupby(measured["gamut"])}

    figure = blank_figure(2.2, table, width=5.6)
    axes = figure.subplots()
    axes.hist(list(by_gamut.values()), bins=list(edges), stacked=True, label=list(by_gamut))
    axes.axvline(assumed, color=style.GREY, ls="--", label="assumed")
    axes.set(xlabel="picture's pixels per degree", ylabel="participants")
    axes.locator_params(axis="y", integer=True)
    figure.legend(loc="outside right center")
    return figure
