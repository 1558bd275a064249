"""Figures of tolerance spaces, and of Doppelgangers on real rays."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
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
from ._classifiers import Labels
from ._space import ToleranceSpace
from .rays import Doppelgangers

_FILLS = [COLOURS[i] for i in (5, 1, 2, 4, 6)]  # none is the red of an adversarial link
_NOTE_RADII = np.array([1.62, 1.42])  # notes are wider than high, so they lie on an ellipse


@styled
def spaces(
    panels: Mapping[str, tuple[ToleranceSpace, Labels | None]],
    notes: Mapping[str, Sequence[str]] | None = None,
) -> Figure:
    """Draw small spaces as graphs, side by side.

    Parameters
    ----------
    panels : dict
        For each title, a space and a classifier's labels, or None for no classifier.
    notes : dict, optional
        For a title, the text beside each point. By default it is the point's label.

    Returns
    -------
    Figure
        A panel for each space, with adversarial Doppelgangers linked in red.
    """
    figure = blank_figure(2.35, width=max(2.4 * len(panels), 4.8))
    all_axes = grid(figure, len(panels), len(panels))
    colour_of: dict[str, str] = {}  # shared, so that a label keeps its colour from panel to panel
    any_adversarial = False
    for axes, (title, (space, labels)) in zip(all_axes, panels.items(), strict=True):
        names = [""] * len(space)
        fills = ["white"] * len(space)
        if labels is not None:
            names = _label_names(labels)
            for name in names:
                colour_of.setdefault(name, _FILLS[len(colour_of) % len(_FILLS)])
            fills = [colour_of[name] for name in names]
            any_adversarial |= not space.is_regular(labels)
        _draw_graph(axes, space, names, fills, notes=(notes or {}).get(title, names))
        axes.set_title(title)

    handles = [Line2D([], [], color=GREY, lw=0.9, label="Doppelgangers")]
    if any_adversarial:
        handles.append(Line2D([], [], color=RED, lw=2, label="adversarial Doppelgangers"))
    figure.legend(handles=handles, loc="outside lower center", ncols=2)
    return figure


def _label_names(labels: Labels) -> list[str]:
    names = pd.Series(labels).fillna("NA")
    if names.dtype.kind in "iu":  # bare numbers would read as the points' own
        return [f"class {number}" for number in names]
    return [str(name) for name in names]


def _draw_graph(
    axes: Axes, space: ToleranceSpace, names: list[str], fills: list[str], notes: Iterable[str]
) -> None:
    """The points lie on a circle, clockwise from the top."""
    angle = np.pi / 2 - 2 * np.pi * np.arange(len(space)) / len(space)
    x = np.cos(angle)
    y = np.sin(angle)
    for i, j in zip(*space.adjacency.nonzero(), strict=True):
        if names[i] == names[j]:
            axes.plot(x[[i, j]], y[[i, j]], color=GREY, lw=0.9, zorder=1)
        else:
            axes.plot(x[[i, j]], y[[i, j]], color=RED, lw=2, zorder=1)
    axes.scatter(x, y, s=190, c=fills, edgecolors="black", linewidths=0.6, zorder=2)
    for point, note in enumerate(notes):
        place = (x[point], y[point])
        axes.annotate(str(point), place, ha="center", va="center", fontsize=7)
        axes.annotate(str(note), tuple(_NOTE_RADII * place), ha="center", va="center", fontsize=7)
    axes.set(aspect="equal", xlim=(-1.8, 1.8), ylim=(-1.55, 1.7))
    axes.axis("off")


@styled
def weber(space: ToleranceSpace, labels: Labels) -> Figure:
    """Draw a Weber space's relation, and the entropy of a classifier on it.

    Parameters
    ----------
    space : ToleranceSpace
        From `ToleranceSpace.from_weber`, with its magnitudes in order.
    labels : array_like
        A label for each magnitude, with one border between classes.

    Returns
    -------
    Figure
        Two panels. The ambiguity region is shaded.
    """
    figure = blank_figure(2.5, width=5.6)
    left, right = figure.subplots(1, 2)
    values = np.asarray(space.points)

    related = space.adjacency.toarray()
    left.pcolormesh(values, values, related, cmap="Blues", vmax=1.4, rasterized=True)
    left.set(title="x and y look the same", aspect="equal")
    left.set(xlabel="magnitude x", ylabel="magnitude y")

    right.plot(values, space.conceptual_entropy(labels), color=BLUE)
    region = values[space.ambiguity_region(labels)]
    right.axvspan(region.min(), region.max(), color="#eeeeee", lw=0)
    right.set(title="Ambiguity at a class border")
    right.set(xlabel="magnitude x", ylabel="conceptual entropy (nats)")
    return figure


@styled
def entropy_along(found: Doppelgangers) -> Figure:
    """Draw the conceptual entropy at each scale of each ray.

    Parameters
    ----------
    found : Doppelgangers
        What `doppelgangers` returns.

    Returns
    -------
    Figure
        A row for each ray, with marks at the JND and at the first change of label.
    """
    along = found.along
    rays = along.groupby(["image", "direction"], sort=False)
    figure = blank_figure(0.125 * len(rays) + 0.95, along)
    axes = figure.subplots()
    most_entropy = max(along["entropy"].max(), np.log(2))
    several_images = along["image"].nunique() > 1
    names = []
    for row, ((image, direction), ray) in enumerate(rays):
        mesh = _draw_ray(axes, row, ray[ray["scale"] > 0], most_entropy)
        names.append(f"{image} {direction}" if several_images else direction)

    in_whole_steps = (along["scale"] % 1 == 0).all()
    axes.set_yticks(range(len(names)), names, fontsize=6)
    axes.set_xlabel("scale" if in_whole_steps else "scale (contrast)")
    axes.set_ylim(len(names) - 0.5, -0.5)
    log_axis(axes, "x")
    bar = figure.colorbar(mesh, ax=axes, label="conceptual entropy (nats)", shrink=0.5, aspect=25)
    bar.ax.set_ylim(0, most_entropy)
    handles = [
        Line2D([], [], color=GREEN, marker="|", ms=7, mew=1.8, ls="", label="invisible up to here"),
        Line2D([], [], color=RED, marker="o", ms=3, ls="", label="first change of label"),
    ]
    figure.legend(handles=handles, loc="outside upper center", ncols=2)
    return figure


def _draw_ray(axes: Axes, row: int, ray: pd.DataFrame, most_entropy: float) -> QuadMesh:
    scales = ray["scale"].to_numpy()
    # On the log axis, each scale's cell reaches halfway to its neighbours.
    between = np.sqrt(scales[1:] * scales[:-1])
    edges = np.concatenate(
        [[scales[0] ** 2 / between[0]], between, [scales[-1] ** 2 / between[-1]]]
    )
    mesh = axes.pcolormesh(
        edges,
        [row - 0.42, row + 0.42],
        [ray["entropy"]],
        cmap="Purples",
        vmin=0,
        vmax=1.25 * most_entropy,  # the darkest shades would hide the marks
        rasterized=True,
    )
    axes.plot(edges[ray["invisible"].sum()], row, "|", color=GREEN, ms=7, mew=1.8)
    if ray["changed"].any():
        first_change = scales[ray["changed"]][0]
        axes.plot(first_change, row, "o", color=RED, ms=3, mec="white", mew=0.3)
    return mesh
