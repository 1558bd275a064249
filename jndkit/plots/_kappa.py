"""Figures of kappa: against its noise floor, against the published values, and its bias."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ..measures.table import label as measure_label
from . import style
from .style import Figure, Pages, blank_figure, grid, log_axis, pages, styled

if TYPE_CHECKING:
    from ..analysis import Result

_MARKERS = ("o", "s", "D", "^")  # one for each estimator
_ESTIMATOR_HEIGHT = 0.19  # where a measure's row, which holds all four, has the height 1


def forest(kappa: pd.DataFrame, per_page: int | None = style.PER_PAGE) -> Pages:
    """Draw kappa with its interval, against the noise floor that a perfect measure stays under.

    Parameters
    ----------
    kappa : DataFrame
        As `jndkit.analysis.kappa` gives it, or some of its rows.
    per_page : int or None
        How many images share a page. With None, they all do.

    Returns
    -------
    list of callable
        The pages. Calling one draws its figure.
    """
    images = list(kappa["image"].unique())
    return pages(partial(_forest_page, kappa), images, per_page or len(images))


def result(found: Result) -> Figure:
    """Draw kappa by the log-normal median, on one page. `forest` draws every estimator.

    Parameters
    ----------
    found : Result
        What `jndkit.evaluate` returned.

    Returns
    -------
    Figure
    """
    rows = found.kappa[found.kappa["estimator"] == "lognormal"]
    [page] = forest(rows, per_page=None)
    return page()


def _forest_page(kappa: pd.DataFrame, images: list[str]) -> Figure:
    measures = list(kappa["measure"].unique())
    estimators = list(kappa["estimator"].unique())
    finite = kappa[["kappa", "ci_high", "noise_floor"]].replace(np.inf, np.nan)
    right_end = 3 * finite.max(axis=None)  # the same on every page

    columns = min(len(images), style.PER_PAGE)
    rows = math.ceil(len(images) / columns)
    figure = blank_figure((0.42 * len(measures) + 0.8) * rows + 0.3, kappa)
    panels = grid(figure, len(images), columns, sharex=True, sharey=True)
    middle = (len(estimators) - 1) / 2
    for axes, image in zip(panels, images, strict=True):
        for _, row in kappa[kappa["image"] == image].iterrows():
            number = estimators.index(row["estimator"])
            height = measures.index(row["measure"]) + _ESTIMATOR_HEIGHT * (number - middle)
            _one_kappa(axes, row, height, number, right_end)
        axes.set(title=image, xlabel="κ (1 is perfect)", xscale="log", xlim=(0.85, right_end))
        log_axis(axes, "x", ticks=8)
        axes.grid(axis="x")
    panels[0].set_yticks(range(len(measures)), [measure_label(name) for name in measures])
    panels[0].set_ylim(len(measures) - 0.5, -0.5)
    handles = _forest_legend(estimators)
    figure.legend(handles=handles, loc="outside upper center", ncols=6, columnspacing=1.2)
    return figure


def _one_kappa(axes: Axes, row: pd.Series, height: float, number: int, right_end: float) -> None:
    """The bar of its noise floor, its interval and its point, for the estimator of this number."""
    # An infinite value is drawn just inside the axis.
    shown = row[["noise_floor", "ci_low", "kappa", "ci_high"]].astype(float)
    shown = shown.clip(upper=right_end / 1.2)
    high = shown["kappa"] if np.isnan(shown["ci_high"]) else shown["ci_high"]
    colour = style.COLOURS[number]

    floor_width = shown["noise_floor"] - 1
    axes.barh(height, floor_width, _ESTIMATOR_HEIGHT, left=1, color=style.LIGHT_GREY, lw=0)
    axes.plot([shown["ci_low"], high], [height, height], color=colour, lw=1)
    if row["bound"] == "lower" or np.isinf(row["kappa"]):
        axes.plot(shown["kappa"], height, ">", color=colour, mfc="white", ms=4)
    else:
        axes.plot(shown["kappa"], height, _MARKERS[number], color=colour, ms=2.8)


def _forest_legend(estimators: list[str]) -> list[Artist]:
    handles: list[Artist] = []
    for name, colour, marker in zip(estimators, style.COLOURS, _MARKERS, strict=False):
        handles.append(Line2D([], [], color=colour, marker=marker, ms=3, label=name))
    bound = Line2D([], [], color=style.GREY, marker=">", mfc="white", ms=4, ls="")
    bound.set_label("lower bound")
    return [*handles, bound, Patch(color=style.LIGHT_GREY, label="noise floor")]


@styled
def published_against_regenerated(comparison: pd.DataFrame) -> Figure:
    """Draw each cell of the paper's Tables 2 and 3 against the regenerated one.

    Parameters
    ----------
    comparison : DataFrame
        As `jndkit.analysis.paper.compare` gives it. Each `status` gets a marker.

    Returns
    -------
    Figure
    """
    figure = blank_figure(3.4, comparison, width=5.6)
    axes = figure.subplots()
    ends = np.array([2, 1e6])
    axes.fill_between(
        ends, ends / 10, ends * 10, color=style.PALE_GREY, lw=0, label="within a factor of 10"
    )
    axes.plot(ends, ends, color=style.GREY, lw=0.6)
    for marker, (status, cells) in zip("os^", comparison.groupby("status"), strict=False):
        axes.loglog(cells["published"], cells["regenerated"], marker, ms=4, label=status, alpha=0.8)
    axes.set(xlabel="published κ (misprint corrected)", xlim=ends)
    axes.set(ylabel="regenerated κ", ylim=ends)
    log_axis(axes, "x")
    log_axis(axes, "y")
    figure.legend(loc="outside right center")
    return figure


@styled
def give_up_bias(bias: pd.DataFrame) -> Figure:
    """Draw how far kappa is inflated as more people give up on the direction in its denominator.

    Parameters
    ----------
    bias : DataFrame
        As `jndkit.analysis.paper.give_up_bias` gives it.

    Returns
    -------
    Figure
    """
    figure = blank_figure(2.6, bias, width=5.6)
    axes = figure.subplots()
    for name, rows in bias.groupby("estimator", sort=False):
        points = rows[~rows["bound"]]
        axes.plot(points["gave_up_percent"], points["kappa_ratio"], "o-", ms=2.5, label=name)
    if bias["bound"].any():
        start = bias.loc[bias["bound"], "gave_up_percent"].min()
        label = "kaplan_meier gives\nonly a bound"
        axes.axvspan(start, 100, color=style.PALE_GREY, lw=0, label=label)
    axes.set(xlabel="share who gave up (%)", ylabel="reported κ / true κ", xlim=(0, 85))
    log_axis(axes, "y")
    figure.legend(loc="outside right center")
    return figure
