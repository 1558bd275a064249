"""Psychometric functions over their trials, and people's verdicts on attacks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.special import ndtri

from ..plots import style
from ..plots.style import (
    BLUE,
    COLUMN,
    GREY,
    ORANGE,
    Figure,
    attack_rows,
    blank_figure,
    grid,
    log_axis,
    styled,
)
from ..stimuli.protocol import GUARD
from .psychometric import weibull

_COLOURED = 6  # participants; the others are drawn in grey, without their trials
_PANELS = 12
_BIN_DB = 3


def psychometric_curves(trials: pd.DataFrame, fitted: pd.DataFrame) -> list[Callable[[], Figure]]:
    """Each ray's curves from `fit_trials`, over the trials. A dot's area counts its trials."""
    fitted = fitted[fitted["direction"] != GUARD]
    rays = list(fitted.groupby(["image", "direction"]).groups)
    starts = range(0, len(rays), _PANELS)
    return [partial(_page, trials, fitted, rays[start : start + _PANELS]) for start in starts]


@styled
def _page(trials: pd.DataFrame, fitted: pd.DataFrame, rays: list[tuple[str, str]]) -> Figure:
    columns = min(len(rays), 3)
    figure = blank_figure(1.8 * -(-len(rays) // columns) + 0.5, fitted, max(4.4, 2.4 * columns))
    people = sorted(fitted["participant"].unique())
    colours = dict(zip(people[:_COLOURED], style.COLOURS, strict=False))
    shown = dict(iter(trials.groupby(["participant", "image", "direction"])))
    for axes, (image, direction) in zip(grid(figure, len(rays), columns), rays, strict=True):
        fits = fitted[(fitted["image"] == image) & (fitted["direction"] == direction)]
        for _, fit in fits.iterrows():
            own = shown[fit["participant"], image, direction]
            _draw(axes, own, fit, colours.get(fit["participant"]))
        yes_no = "present" in trials
        axes.set(title=f"{image[:16]}, {direction[:18]}", xlabel="scale")
        axes.set(
            ylabel="d′" if yes_no else "share correct", ylim=(-1, 5) if yes_no else (-0.05, 1.05)
        )
        log_axis(axes, "x")
    handles = [Line2D([], [], color=colour, label=who[:24]) for who, colour in colours.items()]
    if others := len(people) - len(colours):
        handles.append(Line2D([], [], color="#cccccc", label=f"{others} others"))
    figure.legend(handles=handles, loc="outside upper center", ncols=min(len(handles), 4))
    return figure


def _draw(axes: Axes, trials: pd.DataFrame, fit: pd.Series, colour: str | None) -> None:
    yes_no = "present" in trials
    changed = trials[(trials["scale"] > 0) & (trials["present"] if yes_no else True)]
    along = np.geomspace(changed["scale"].min() / 1.3, changed["scale"].max() * 1.3, 100)
    at = np.append(along, fit["scale"])
    if yes_no:
        curve = (at / fit["scale"]) ** fit["slope"]
    else:
        curve = weibull(at, fit["scale"], fit["slope"], fit["lapse"], fit["chance"])
    if fit["bound"] == "point":  # a bound says where the curve is not
        axes.plot(
            along,
            curve[:-1],
            color=colour or "#cccccc",
            lw=1 if colour else 0.5,
            zorder=2 if colour else 1,
        )
    if not colour:
        return
    marker = {"point": "|", "lower": ">", "upper": "<"}[fit["bound"]]
    axes.plot(fit["scale"], curve[-1], marker, color=colour, ms=9 if marker == "|" else 5)
    absent = trials[~trials["present"]] if yes_no else trials
    for _, rows in changed.groupby(np.round(20 * np.log10(changed["scale"]) / _BIN_DB)):
        height = rows["correct"].mean()
        if yes_no:
            alike = absent[absent["scale"].isin(rows["scale"])]
            height = _z(rows["response"]) - _z((alike if len(alike) else absent)["response"])
        area = 150 * len(rows) / max(len(changed), 40)
        middle = np.exp(np.log(rows["scale"]).mean())
        axes.scatter(middle, height, area + 2, colour, alpha=0.55, lw=0, zorder=3)


def _z(yes: pd.Series) -> float:
    """Half a trial each way keeps all yes, and all no, finite."""
    return ndtri((yes.sum() + 0.5) / (len(yes) + 1))


@styled
def detection(result: Any) -> Figure:
    """People's share correct on each attack, against chance, the margin and the prediction."""
    rows, margin = result.summary, result.margin
    figure = blank_figure(0.3 * len(rows) + 1, rows, width=COLUMN)
    axes, places = figure.subplots(), range(len(rows))
    axes.axvspan(0.5 - margin, 0.5 + margin, color="#e6e6e6", lw=0, label="margin")
    axes.axvline(0.5, color=GREY, lw=0.6)
    axes.hlines(places, rows["ci_low"], rows["ci_high"], BLUE)
    axes.plot(rows["correct"], places, "o", color=BLUE, ms=4, label="observed, 95%")
    axes.plot(rows["predicted"], places, "x", color=ORANGE, ms=5, label="predicted")
    axes.set(xlabel="share correct", xlim=(min(0.47 - margin, rows["ci_low"].min()), 1.02))
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    attack_rows(axes, rows["attack"])
    figure.legend(loc="outside upper center", ncols=3, columnspacing=1)
    return figure
