"""The screens that people had."""

import numpy as np
import pandas as pd

from . import style
from .style import Figure, blank_figure, styled


@styled
def screens(table: pd.DataFrame, assumed: float) -> Figure:
    """How many participants had how many `pixels_per_degree`, by `gamut`."""
    figure = blank_figure(2.2, table, width=5.6)
    axes, table = figure.subplots(), table.dropna(subset="pixels_per_degree")
    values = table["pixels_per_degree"]
    edges = np.geomspace(min(values.min(), assumed) / 1.2, max(values.max(), assumed) * 1.2, 25)
    gamuts = {name: list(rows) for name, rows in values.groupby(table["gamut"])}
    axes.hist(list(gamuts.values()), list(edges), stacked=True, label=list(gamuts))
    axes.axvline(assumed, color=style.GREY, ls="--", label="assumed")
    axes.set(xlabel="picture's pixels per degree", ylabel="participants")
    axes.locator_params(axis="y", integer=True)
    figure.legend(loc="outside right center")
    return figure
