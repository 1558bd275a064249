"""Figures of people's answers: box plots, survival curves and kappa."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ..measures.table import label as measure_label
from ..scoring import Distances
from ..stimuli.directions import ADVERSARIAL
from . import style
from .style import Figure, blank_figure, grid, log_axis, pages, styled

Pages = list[Callable[[], Figure]]


def rests_on(distances: Distances, measures: Sequence[str]) -> pd.DataFrame:
    """What a figure of these measures rests on: the cohort, and a network only if it matters."""
    deep = any(name.startswith("dnn_") for name in measures)
    network = distances.network if deep else distances.study.attack_network()
    return distances.cohort.marked(pd.DataFrame(index=[0]), network)


def box_plots(distances: Distances, measures: Sequence[str]) -> Pages:
    """The paper's Figures 5 and 6: the distance of each just-noticeable image, give-ups dropped."""
    import seaborn

    answers = distances.cohort.answers

    def draw(images: list[str]) -> Figure:
        source = rests_on(distances, measures)
        figure = blank_figure(1.35 * len(measures) + 0.9, source)
        panels = figure.subplots(len(measures), len(images), sharey="row", squeeze=False)
        for column, image in enumerate(images):
            rows = answers["image"] == image
            order = list(answers.loc[rows, "direction"].unique())
            for axes, measure in zip(panels[:, column], measures, strict=True):
                values = distances.at_answers.loc[rows, measure].dropna()
                names = answers.loc[values.index, "direction"]
                seaborn.boxplot(
                    x=names, y=values, order=order, ax=axes, color=style.SKY, saturation=1,
                    linewidth=0.6, linecolor="black", fliersize=1.5, width=0.65,
                )  # fmt: skip
                for box in axes.patches:
                    if order[round(box.get_path().vertices[:4, 0].mean())] in ADVERSARIAL:
                        box.set_facecolor(style.ORANGE)
                axes.set(xlabel="", ylabel=measure_label(measure), xticks=range(len(order)))
                last = axes is panels[-1, column]
                axes.set_xticklabels(order if last else [], rotation=90)
                axes.grid(axis="y")
            panels[0, column].set_title(image)
        for axes, measure in zip(panels[:, 0], measures, strict=True):
            if (distances.at_answers[measure] > 0).any():
                log_axis(axes, "y")
        return figure

    return pages(draw, list(answers["image"].unique()))


def survival_curves(distances: Distances) -> Pages:
    """For each direction, the share who have not yet noticed the change (Kaplan-Meier)."""
    from lifelines import KaplanMeierFitter

    answers = distances.cohort.answers

    def draw(images: list[str]) -> Figure:
        shown = answers[answers["image"].isin(images)]
        by_direction = shown.groupby("direction", sort=False)
        columns = min(len(by_direction), 5) if len(by_direction) <= 20 else 9
        rows = -(-len(by_direction) // columns)
        figure = blank_figure(rows * (1.35 if rows < 5 else 0.95) + 0.7, rests_on(distances, []))
        panels = grid(figure, len(by_direction), columns, sharex=True, sharey=True)
        first = shown.loc[shown["scale"] > 0, "scale"].min() / 1.5
        for axes, (direction, trials) in zip(panels, by_direction, strict=True):
            for image, group in trials.groupby("image"):
                fit = KaplanMeierFitter().fit(group["scale"], ~group["gave_up"])
                scales, colour = (
                    np.maximum(fit.timeline, first),
                    style.COLOURS[images.index(str(image))],
                )
                axes.step(scales, fit.survival_function_, where="post", color=colour, lw=1)
                low, high = fit.confidence_interval_.to_numpy().T
                axes.fill_between(scales, low, high, step="post", color=colour, alpha=0.12, lw=0)
            axes.axhline(0.5, color=style.GREY, lw=0.5, ls=":")
            axes.set_title(str(direction), fontsize=7 if columns <= 5 else 6)
        for axes in panels[-columns:]:
            axes.tick_params(labelbottom=True)
            axes.set_xlabel("scale")
        panels[0].set(xscale="log", ylim=(0, 1.03), yticks=[0, 0.5, 1])
        log_axis(panels[0], "x")
        figure.supylabel("share who have not noticed yet", fontsize=8)
        handles = [
            Line2D([], [], color=style.COLOURS[i], label=name) for i, name in enumerate(images)
        ]
        figure.legend(handles=handles, loc="outside upper center", ncols=len(images))
        return figure

    return pages(draw, list(answers["image"].unique()))


def forest(kappa: pd.DataFrame, per_page: int | None = style.PER_PAGE) -> Pages:
    """Kappa with its interval, against the noise floor that a perfect measure would stay under."""
    measures, estimators = (list(kappa[name].unique()) for name in ("measure", "estimator"))
    finite = kappa[["kappa", "ci_high", "noise_floor"]].replace(np.inf, np.nan)
    right = 3 * finite.max(axis=None)

    def draw(images: list[str]) -> Figure:
        across = min(len(images), style.PER_PAGE)
        figure = blank_figure((0.42 * len(measures) + 0.8) * -(-len(images) // across) + 0.3, kappa)
        panels = grid(figure, len(images), across, sharex=True, sharey=True)
        for axes, image in zip(panels, images, strict=True):
            for row in kappa[kappa["image"] == image].itertuples():
                index = estimators.index(row.estimator)
                height = measures.index(row.measure) + 0.19 * (index - (len(estimators) - 1) / 2)
                _interval(axes, row, height, index, right)
            axes.set(title=image, xlabel="κ (1 is perfect)", xscale="log", xlim=(0.85, right))
            log_axis(axes, "x", ticks=8)
            axes.grid(axis="x")
        panels[0].set_yticks(range(len(measures)), map(measure_label, measures))
        panels[0].set_ylim(len(measures) - 0.5, -0.5)
        looks = zip(estimators, style.COLOURS, "osD^", strict=False)
        handles = [
            *(Line2D([], [], color=c, marker=m, ms=3, label=name) for name, c, m in looks),
            Line2D(
                [], [], color=style.GREY, marker=">", mfc="white", ms=4, ls="", label="lower bound"
            ),
            Patch(color="#cccccc", label="noise floor"),
        ]
        figure.legend(handles=handles, loc="outside upper center", ncols=6, columnspacing=1.2)
        return figure

    images = list(kappa["image"].unique())
    return pages(draw, images, per_page or len(images))


def result(found: Any) -> Figure:
    """Kappa by the log-normal median, for a `Result`. `forest` has every estimator, by pages."""
    rows = found.kappa[found.kappa["estimator"] == "lognormal"]
    return forest(rows, per_page=None)[0]()


def _interval(axes: Axes, row: Any, height: float, index: int, right: float) -> None:
    floor, low, value, high = (
        min(getattr(row, name), right / 1.2)
        for name in ("noise_floor", "ci_low", "kappa", "ci_high")
    )
    open_ended = row.bound == "lower" or np.isinf(row.kappa)
    axes.barh(height, floor - 1, 0.19, left=1, color="#cccccc", lw=0)
    axes.plot(
        [low, value if np.isnan(high) else high], [height] * 2, color=style.COLOURS[index], lw=1
    )
    marker, face, size = (">", "white", 4) if open_ended else ("osD^"[index], None, 2.8)
    axes.plot(value, height, marker, color=style.COLOURS[index], mfc=face, ms=size)


@styled
def published_against_regenerated(comparison: pd.DataFrame) -> Figure:
    """Each cell of the paper's Tables 2 and 3 against ours, by its status."""
    figure = blank_figure(3.4, comparison, width=5.6)
    axes = figure.subplots()
    ends = np.array([2, 1e6])
    axes.fill_between(
        ends, ends / 10, ends * 10, color="#eeeeee", lw=0, label="within a factor of 10"
    )
    axes.plot(ends, ends, color=style.GREY, lw=0.6)
    for index, (status, cells) in enumerate(comparison.groupby("status")):
        axes.loglog(
            cells["published"], cells["regenerated"], "os^"[index], ms=4, label=status, alpha=0.8
        )
    axes.set(
        xlabel="published κ (misprint corrected)", ylabel="regenerated κ", xlim=ends, ylim=ends
    )
    log_axis(axes, "x")
    log_axis(axes, "y")
    figure.legend(loc="outside right center")
    return figure


@styled
def give_up_bias(bias: pd.DataFrame) -> Figure:
    """How far kappa is inflated as more people give up on the direction in its denominator."""
    figure = blank_figure(2.6, bias, width=5.6)
    axes = figure.subplots()
    for (name, rows), colour in zip(
        bias.groupby("estimator", sort=False), style.COLOURS, strict=False
    ):
        points = rows[~rows["bound"]]
        axes.plot(
            points["gave_up_percent"], points["kappa_ratio"], "o-", ms=2.5, color=colour, label=name
        )
    if bias["bound"].any():
        start = bias.loc[bias["bound"], "gave_up_percent"].min()
        axes.axvspan(start, 100, color="#eeeeee", lw=0, label="kaplan_meier gives\nonly a bound")
    axes.set(xlabel="share who gave up (%)", ylabel="reported κ / true κ", xlim=(0, 85))
    log_axis(axes, "y")
    figure.legend(loc="outside right center")
    return figure
