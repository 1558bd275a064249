"""The paper's three tables, and tables as Markdown, LaTeX and HTML."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ..responses._table import SIMULATED
from ..stimuli._directions import ADVERSARIAL, PAPER_DIRECTIONS
from ..study import Study

MARKS = ("responses", "network")
_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "≥": r"$\geq$",
    "∞": r"$\infty$",
}


def direction_table(study: Study) -> pd.DataFrame:
    """The paper's Table 1, counted from the rays: what each direction changes."""
    rows = []
    for (image, direction), ray in study.rays.items():
        changed = np.atleast_3d(ray.direction != 0)
        used = (
            "".join(np.array(list("RGB"))[changed.any(axis=(0, 1))]) if ray.origin.ndim == 3 else ""
        )
        rows.append((direction, image, changed.sum(), changed.any(axis=2).sum(), used or "grey"))
    counts = pd.DataFrame(rows, columns=["direction", "image", "values", "pixels", "channels"])

    def span(values: pd.Series) -> str:
        return "-".join(dict.fromkeys(map(str, (values.min(), values.max()))))

    table = counts.groupby("direction", sort=False).agg(
        values_changed=("values", span),
        pixels_changed=("pixels", span),
        channels=("channels", "max"),
    )
    if table.index.isin(list(PAPER_DIRECTIONS)).any():
        table["description"] = [PAPER_DIRECTIONS.get(name, "") for name in table.index]
    if attacker := study._attacker():
        table["network"] = [attacker if name in ADVERSARIAL else "" for name in table.index]
    return table.reset_index()


def kappa_table(kappa: pd.DataFrame, estimator: str) -> pd.DataFrame:
    """Kappa in the layout of the paper's Tables 2 and 3: a row an image, a column a measure.

    `smallest` names the table's smallest cell in its row, and `lower_bounds` the cells that are
    only bounds.
    """
    cells = kappa[kappa["estimator"] == estimator]
    wide = cells.pivot(index="image", columns="measure", values="kappa")
    wide = wide.loc[cells["image"].unique(), cells["measure"].unique()].rename_axis(columns=None)
    best = cells.loc[cells["kappa"].idxmin()]
    bounds = cells[cells["bound"] == "lower"].groupby("image")["measure"].agg(";".join)
    wide["smallest"] = [best["measure"] if image == best["image"] else "" for image in wide.index]
    wide["lower_bounds"] = bounds.reindex(wide.index, fill_value="")
    return wide.assign(
        **{mark: cells[mark].iloc[0] for mark in MARKS if mark in cells}
    ).reset_index()


def number(value: Any) -> str:
    """Three significant digits, or the whole number if that is longer."""
    if not isinstance(value, float | np.floating):
        return "" if value is None else str(value)
    if not np.isfinite(value):
        return "" if np.isnan(value) else "∞"
    return f"{value:.0f}" if 100 <= abs(float(value)) < 1e9 else f"{value:.3g}"


def marks(table: pd.DataFrame) -> str:
    """What a table rests on, as a line to stand under it or under a figure made from it."""
    found = {m: [v for v in table[m].dropna().unique() if v] for m in MARKS if m in table}
    parts = ["From the simulated cohort: no evidence about people."] * (
        SIMULATED in found.get("responses", [])
    )
    return " ".join(parts + [f"Network: {name}." for name in found.get("network", [])])


class Printed:
    """A table as text cells, with its bold cells and its footnote."""

    def __init__(self, table: pd.DataFrame, caption: str) -> None:
        hidden = [name for name in (*MARKS, "smallest", "lower_bounds") if name in table]
        body = table.drop(columns=hidden)
        self.caption = " ".join([caption, marks(table)]).strip()
        self.header = [str(name) for name in body.columns]
        self.numeric = [dtype.kind in "iuf" for dtype in body.dtypes]
        self.rows: list[list[tuple[str, bool]]] = []
        for cells, (_, row) in zip(body.itertuples(index=False), table.iterrows(), strict=True):
            bounds, best = row.get("lower_bounds", "").split(";"), row.get("smallest")
            named = zip(self.header, cells, strict=True)
            self.rows.append([("≥ " * (n in bounds) + number(v), n == best) for n, v in named])

    def markdown(self) -> str:
        def text(cell: str, bold: bool = False) -> str:
            plain = re.sub(r"([\\`*\[\]<>|$&~]|\b_|_\b)", r"\\\1", " ".join(cell.split()))
            return f"**{plain}**" if bold else plain

        rule = ["--:" if numeric else "---" for numeric in self.numeric]
        lines = [map(text, self.header), rule, *([text(*c) for c in row] for row in self.rows)]
        return "\n".join([text(self.caption), "", *(f"| {' | '.join(row)} |" for row in lines), ""])

    def latex(self) -> str:
        def text(cell: str, bold: bool = False) -> str:
            plain = "".join(_LATEX.get(char, char) for char in " ".join(cell.split()))
            return rf"\textbf{{{plain}}}" if bold else "{}" * plain.startswith(("[", "*")) + plain

        return "\n".join(
            [
                r"% Needs \usepackage{booktabs}.",
                r"\begin{table}",
                r"\centering\small",
                rf"\caption{{{text(self.caption)}}}",
                rf"\begin{{tabular}}{{{''.join('r' if n else 'l' for n in self.numeric)}}}",
                r"\toprule",
                " & ".join(map(text, self.header)) + r" \\",
                r"\midrule",
                *(" & ".join(text(*cell) for cell in row) + r" \\" for row in self.rows),
                r"\bottomrule",
                r"\end{tabular}",
                r"\end{table}",
                "",
            ]
        )
