"""One look for every figure: Okabe-Ito colours, plain text, readable at a paper's full width."""

import contextlib
import functools
import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib import figure, ticker
from matplotlib.axes import Axes

from ..core import footnote

BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW, GREY = COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#D55E00"),
    *("#CC79A7", "#56B4E9", "#F0E442", "#666666"),
)
WIDTH = 7.2
COLUMN = 3.45  # inches: one column of a two-column paper
PER_PAGE = 3

_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "axes.prop_cycle": cycler(color=COLOURS),
    "image.interpolation": "none",
    "pdf.fonttype": 42,
    "text.parse_math": False,  # users' names may hold dollar signs
    "savefig.dpi": 200,
}
_FONT_SIZES = [
    "font.size",
    "axes.titlesize",
    "xtick.labelsize",
    "ytick.labelsize",
    "legend.fontsize",
]
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

P = ParamSpec("P")
R = TypeVar("R")


class Figure(figure.Figure):
    """Keeps its style when saved or shown, without touching the user's own rcParams."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # Ticks are made only when the figure is drawn, which may be after its `look` has ended.
        self._look: Any = {name: mpl.rcParams[name] for name in _STYLE}

    def savefig(self, *arguments: Any, **options: Any) -> None:  # type: ignore[override]
        with mpl.rc_context(self._look):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        return _saved(self, format="png", dpi=120)


@contextlib.contextmanager
def look(font_size: float = 8) -> Iterator[None]:
    """jndkit's style, for a `with` block or as a decorator. All text grows with `font_size`."""
    sizes: Any = {name: _STYLE[name] * font_size / _STYLE["font.size"] for name in _FONT_SIZES}
    with mpl.rc_context(_STYLE | sizes), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "vert: bool")  # seaborn passes matplotlib an old argument
        yield


def styled(draw: Callable[P, R]) -> Callable[P, R]:
    return look()(draw)


def blank_figure(height: float, source: pd.DataFrame | str = "", width: float = WIDTH) -> Figure:
    """A blank figure, with a footer that says what `source` rests on."""
    note = textwrap.fill(source if isinstance(source, str) else footnote(source), int(width * 19))
    footer = 0.06 + 0.13 * len(note.splitlines()) if note else 0
    blank = Figure((width, height + footer))
    share = footer / (height + footer)
    blank.set_layout_engine("constrained", rect=(0, share, 1, 1 - share))
    blank.text(0.008, 0.04 / (height + footer), note, fontsize=7, color=RED, va="bottom")
    return blank


def grid(blank: Figure, count: int, columns: int, **options: Any) -> list[Axes]:
    axes = list(blank.subplots(-(-count // columns), columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    return axes[:count]


def pages(
    draw: Callable[[list[str]], Figure], images: Sequence[str], each: int = PER_PAGE
) -> list[Callable[[], Figure]]:
    """A few images to a page. Each is drawn when called, so memory does not grow with them."""
    starts = range(0, len(images), each)
    return [functools.partial(styled(draw), list(images[i : i + each])) for i in starts]


def log_axis(axes: Axes, which: str, ticks: int = 6) -> None:
    getattr(axes, f"set_{which}scale")("log")
    axis = getattr(axes, f"{which}axis")
    low, high = axis.get_view_interval()
    steps = (1,) if high / low > 60 else (1, 2, 5)
    axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=ticks if len(steps) == 1 else 9))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: _power(value)))
    axis.set_minor_locator(ticker.NullLocator())


def _power(value: float) -> str:
    if 0.005 < value < 5001:
        return f"{value:g}"
    digit, exponent = f"{value:.0e}".split("e")
    return f"{digit}·" * (digit != "1") + "10" + str(int(exponent)).translate(_SUPERSCRIPT)


def picture(axes: Axes, image: np.ndarray, title: str = "", fontsize: float = 7.5) -> None:
    axes.imshow(np.rint(image).astype(np.uint8), cmap="gray", vmin=0, vmax=255)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    axes.set_title(title, fontsize=fontsize, pad=3)


def rendered(drawn: figure.Figure) -> tuple[bytes, bytes]:
    """PNG and PDF, with no date inside, so that the same figure gives the same bytes."""
    engine = drawn.get_layout_engine()
    if engine and isinstance(drawn, Figure):
        # Left to itself, matplotlib draws a figure once more for each file, to lay it out.
        with mpl.rc_context(drawn._look):
            drawn.set_dpi(mpl.rcParams["savefig.dpi"])
            engine.execute(drawn)
            drawn.set_layout_engine(None)
    png = _saved(drawn, format="png")
    return png, _saved(drawn, format="pdf", metadata={"CreationDate": None})


def _saved(drawn: figure.Figure, **options: Any) -> bytes:
    buffer = io.BytesIO()
    drawn.savefig(buffer, **options)
    return buffer.getvalue()


def attack_rows(axes: Axes, names: Any) -> None:
    axes.set_yticks(range(len(names)), [str(name)[:24] for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
