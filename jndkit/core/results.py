"""What every result can do: show itself in a terminal and in Jupyter, as a figure, and as LaTeX."""

import html
import pkgutil
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from .tables import TextTable, number


class Shown:
    """A subclass gives its table for readers, and its figure's function as `module:name`."""

    _figure: ClassVar[str]

    def readable(self) -> tuple[pd.DataFrame, str]:
        """A narrow table with worded headings and intervals, and its caption."""
        raise NotImplementedError

    def plot(self) -> Any:
        """A matplotlib figure. It is looked up by name, so that computing never loads plotting."""
        return pkgutil.resolve_name(self._figure)(self)

    def to_latex(self) -> str:
        """A table that fits one column of a paper. It needs the package booktabs."""
        return TextTable(*self.readable()).latex(narrow=True)

    def __repr__(self) -> str:
        table = TextTable(*self.readable())
        return f"{table.cells.to_string(index=False)}\n{table.caption}"

    def _repr_html_(self) -> str:
        table = TextTable(*self.readable())
        shown = f"{table.cells.to_html(index=False)}<p>{html.escape(table.caption)}</p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{shown}</div>'


def with_interval(rows: pd.DataFrame, form: str = "") -> list[str]:
    """`12 [8, 17]` for each row of (value, low, high). With no interval, the value alone."""
    text = form.format if form else number
    return [
        text(v) + ("" if np.isnan([a, b]).any() else f" [{text(a)}, {text(b)}]")
        for v, a, b in rows.to_numpy(float)
    ]
