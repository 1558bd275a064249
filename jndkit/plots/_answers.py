"""Figures of people's answers: box plots and survival curves."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..measures.table import label as measure_label
from ..scoring import Distances
from ..stimuli.directions import ADVERSARIAL
from . import style
from .style import Figure, Pages, blank_figure, grid, log_axis, pages


def rests_on(distances: Distances, measures: Sequence[str]) -> pd.DataFrame:
    """Find what a figure of these measures rests on: the cohort, and a network if it matters.

    Parameters
    ----------
    distances : Distances
        The scored answers.
    measures : list of str
        The measures that the figure shows.

    Returns
    -------
    DataFrame
        One row of marks, from which `style.blank_figure` writes the figure's footer.
    """
    has_dnn_distance = any(name.startswith("dnn_") for name in measures)
    network = distances.network if has_dnn_distance else distances.study.attack_network()
    return distances.cohort.marked(pd.DataFrame(index=[0]), network)


def box_plots(distances: Distances, measures: Sequence[str]) -> Pages:
    """Draw the paper's Figures 5 and 6: the distances of just-noticeable images.

    Give-ups are left out, and attacks are orange.

    Parameters
    ----------
    distances : Distances
        The scored answers.
    measures : list of str
        Each gets a row of panels.

    Returns
    -------
    list of callable
        A page for every three images. Calling one draws its figure.
    """
    images = list(distances.cohort.answers["image"].unique())
    return pages(partial(_page_of_boxes, distances, measures), images)


def _page_of_boxes(distances: Distances, measures: Sequence[str], images: list[str]) -> Figure:
    answers = distances.cohort.answers
    figure = blank_figure(1.35 * len(measures) + 0.9, rests_on(distances, measures))
    panels = figure.subplots(len(measures), len(images), sharey="row", squeeze=False)
    for column, image in zip(panels.T, images, strict=True):
        directions = answers.loc[answers["image"] == image, "direction"]
        for axes, measure in zip(column, measures, strict=True):
            _boxes(axes, directions, distances.at_answers.loc[directions.index, measure])
            axes.set_ylabel(measure_label(measure))
        column[0].set_title(image)
        column[-1].set_xticklabels(directions.unique(), rotation=90)
    for axes, measure in zip(panels[:, 0], measures, strict=True):
        if (distances.at_answers[measure] > 0).any():
            log_axis(axes, "y")
    return figure


def _boxes(axes: Axes, directions: pd.Series, values: pd.Series) -> None:
    """A box for each direction. `values` are NaN for give-ups."""
    import seaborn

    order = list(directions.unique())
    noticed = values.dropna()
    seaborn.boxplot(
        x=directions[noticed.index],
        y=noticed,
        order=order,
        ax=axes,
        color=style.SKY,
        saturation=1,
        linewidth=0.6,
        linecolor="black",
        fliersize=1.5,
        width=0.65,
    )
    # A direction on which everybody gave up has no box, so each box is known by its place.
    for box in axes.patches:
        corners = np.asarray(box.get_path().vertices)[:4]
        place = round(corners[:, 0].mean())
        if order[place] in ADVERSARIAL:
            box.set_facecolor(style.ORANGE)
    axes.set(xlabel="", xticks=range(len(order)), xticklabels=[])
    axes.grid(axis="y")


def survival_curves(distances: Distances) -> Pages:
    """Draw, for each direction, the share who have not yet noticed the change (Kaplan-Meier).

    Parameters
    ----------
    distances : Distances
        The scored answers. Only their scales and give-ups are used.

    Returns
    -------
    list of callable
        A page for every three images. Calling one draws its figure.
    """
    images = list(distances.cohort.answers["image"].unique())
    return pages(partial(_page_of_curves, distances), images)


def _page_of_curves(distances: Distances, images: list[str]) -> Figure:
    answers = distances.cohort.answers
    on_page = answers[answers["image"].isin(images)]
    by_direction = on_page.groupby("direction", sort=False)
    colours = dict(zip(images, style.COLOURS, strict=False))
    start = on_page.loc[on_page["scale"] > 0, "scale"].min() / 1.5  # a log axis has no 0

    is_crowded = len(by_direction) > 20
    columns = 9 if is_crowded else min(len(by_direction), 5)
    rows = math.ceil(len(by_direction) / columns)
    row_height = 1.35 if rows < 5 else 0.95
    figure = blank_figure(rows * row_height + 0.7, rests_on(distances, []))
    panels = grid(figure, len(by_direction), columns, sharex=True, sharey=True)

    for axes, (direction, on_rays) in zip(panels, by_direction, strict=True):
        for image, on_ray in on_rays.groupby("image"):
            _survival_curve(axes, on_ray, start, colours[image])
        axes.axhline(0.5, color=style.GREY, lw=0.5, ls=":")
        axes.set_title(str(direction), fontsize=6 if is_crowded else 7)
    for axes in panels[-columns:]:
        axes.tick_params(labelbottom=True)
        axes.set_xlabel("scale")
    panels[0].set(xscale="log", ylim=(0, 1.03), yticks=[0, 0.5, 1])
    log_axis(panels[0], "x")
    figure.supylabel("share who have not noticed yet", fontsize=8)
    handles = [Line2D([], [], color=colour, label=image) for image, colour in colours.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(images))
    return figure


def _survival_curve(axes: Axes, on_ray: pd.DataFrame, start: float, colour: str) -> None:
    """One ray's curve, in its 95% band."""
    from lifelines import KaplanMeierFitter

    fit = KaplanMeierFitter().fit(on_ray["scale"], event_observed=~on_ray["gave_up"])
    scales = np.maximum(fit.timeline, start)
    low, high = fit.confidence_interval_.to_numpy().T
    axes.step(scales, fit.survival_function_, where="post", color=colour, lw=1)
    axes.fill_between(scales, low, high, step="post", color=colour, alpha=0.12, lw=0)
