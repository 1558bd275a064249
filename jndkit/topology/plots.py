"""Figures of tolerance spaces, and of Doppelgangers on real rays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from ..plots.style import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    RED,
    Figure,
    blank_figure,
    grid,
    log_axis,
    styled,
)
from . import Doppelgangers, ToleranceSpace

_FILLS = [COLOURS[i] for i in (5, 1, 2, 4, 6)]


@styled
def spaces(
    panels: Mapping[str, tuple[ToleranceSpace, Any]],
    notes: Mapping[str, Sequence[str]] | None = None,
) -> Figure:
    """Small graphs from `{title: (space, labels or None)}`, with `notes` at the points."""
    figure = blank_figure(2.35, width=max(2.4 * len(panels), 4.8))
    classes: dict[str, int] = {}  # shared, so that a label keeps its colour from panel to panel
    for axes, (title, (space, labels)) in zip(
        grid(figure, len(panels), len(panels)), panels.items(), strict=True
    ):
        angle = np.pi / 2 - 2 * np.pi * np.arange(len(space)) / len(space)
        places = np.column_stack([np.cos(angle), np.sin(angle)])
        named = pd.Series([""] * len(space) if labels is None else labels).fillna("NA")
        if named.dtype.kind in "iu":  # bare numbers would read as the points' own
            named = "class " + named.astype(str)
        codes = [classes.setdefault(name, len(classes)) for name in named]
        for i, j in zip(*space.adjacency.nonzero(), strict=True):
            look = {"color": RED, "lw": 2} if codes[i] != codes[j] else {"color": GREY, "lw": 0.9}
            axes.plot(*places[[i, j]].T, zorder=1, **look)  # type: ignore[arg-type]
        fills = ["white" if labels is None else _FILLS[code % len(_FILLS)] for code in codes]
        axes.scatter(
            places[:, 0], places[:, 1], s=190, c=fills, edgecolors="black", linewidths=0.6, zorder=2
        )
        beside = (notes or {}).get(title, named)
        for point, (place, note) in enumerate(zip(places, beside, strict=True)):
            axes.annotate(str(point), place, ha="center", va="center", fontsize=7)
            axes.annotate(str(note), (1.62, 1.42) * place, ha="center", va="center", fontsize=7)
        axes.set(title=title, aspect="equal", xlim=(-1.8, 1.8), ylim=(-1.55, 1.7))
        axes.axis("off")
    handles = [Line2D([], [], color=GREY, lw=0.9, label="Doppelgangers")]
    if any(
        labels is not None and not space.is_regular(labels) for space, labels in panels.values()
    ):
        handles.append(Line2D([], [], color=RED, lw=2, label="adversarial Doppelgangers"))
    figure.legend(handles=handles, loc="outside lower center", ncols=2)
    return figure


@styled
def weber(space: ToleranceSpace, labels: Any) -> Figure:
    """A Weber space's relation, and the entropy of a classifier on it."""
    figure = blank_figure(2.5, width=5.6)
    left, right = figure.subplots(1, 2)
    values = np.asarray(space.points)
    left.pcolormesh(
        values, values, space.adjacency.toarray(), cmap="Blues", vmax=1.4, rasterized=True
    )
    left.set(
        xlabel="magnitude x", ylabel="magnitude y", title="x and y look the same", aspect="equal"
    )
    right.plot(values, space.conceptual_entropy(labels), color=BLUE)
    region = values[space.ambiguity_region(labels)]
    right.axvspan(region.min(), region.max(), color="#eeeeee", lw=0)
    right.set(
        xlabel="magnitude x",
        ylabel="conceptual entropy (nats)",
        title="Ambiguity at a class border",
    )
    return figure


@styled
def entropy_along(found: Doppelgangers) -> Figure:
    """Conceptual entropy at each scale of each ray, with the JND and the first change of label."""
    rays = found.along.groupby(["image", "direction"], sort=False)
    stepped = (found.along["scale"] % 1 == 0).all()
    figure = blank_figure(0.125 * len(rays) + 0.95, found.along)
    axes = figure.subplots()
    top = max(found.along["entropy"].max(), np.log(2))
    for row, (_, along) in enumerate(rays):
        along = along.iloc[1:]
        scales = along["scale"].to_numpy()
        middles = np.sqrt(scales[1:] * scales[:-1])
        edges = np.concatenate(
            [[scales[0] ** 2 / middles[0]], middles, [scales[-1] ** 2 / middles[-1]]]
        )
        shading = {"cmap": "Purples", "vmin": 0, "vmax": top * 1.25, "rasterized": True}
        mesh = axes.pcolormesh(edges, [row - 0.42, row + 0.42], [along["entropy"]], **shading)  # type: ignore[arg-type]
        axes.plot(edges[along["invisible"].sum()], row, "|", color=GREEN, ms=7, mew=1.8)
        for first in scales[along["changed"]][:1]:
            axes.plot(first, row, "o", color=RED, ms=3, mec="white", mew=0.3)
    names = [" ".join(key) if found.along["image"].nunique() > 1 else key[1] for key, _ in rays]
    axes.set_yticks(range(len(names)), names, fontsize=6)
    axes.set(xlabel="scale" if stepped else "scale (contrast)", ylim=(len(names) - 0.5, -0.5))
    log_axis(axes, "x")
    bar = figure.colorbar(mesh, ax=axes, label="conceptual entropy (nats)", shrink=0.5, aspect=25)
    bar.ax.set_ylim(0, top)
    handles = [
        Line2D([], [], color=GREEN, marker="|", ms=7, mew=1.8, ls="", label="invisible up to here"),
        Line2D([], [], color=RED, marker="o", ms=3, ls="", label="first change of label"),
    ]
    figure.legend(handles=handles, loc="outside upper center", ncols=2)
    return figure
