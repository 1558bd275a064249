"""Tables as LaTeX. They need the package booktabs, and no other."""

import re
from collections import Counter
from collections.abc import Sequence

from ._latex_text import NO_GLYPH, escaped
from .errors import InputError
from .tables import TextTable

# A cell such as `≥ 12.5 [8, 17.25]`, in which only the whole part must be present.
_NUMERIC_CELL = re.compile(
    r"""
    (?P<whole> (?:[≥≤<>≈][ ]?)? [-−+]? (?:\d+|∞) )
    (?P<fraction> (?:\.\d+)? (?:e[-+]\d+)? )
    (?P<rest> [ ]?[%*†‡]* (?:[ ]\[ [-−+\d.e∞, ]+ \])? [ ]?[%*†‡]* )
    """,
    re.VERBOSE | re.ASCII,
)


def table_environment(table: TextTable, narrow: bool, label: str | None) -> str:
    """The table with its caption. A `narrow` one is set small."""
    if label is not None and not re.fullmatch(r"[A-Za-z0-9:._/+-]+", str(label)):
        raise InputError(
            f"The label is {label!r}. Expected ASCII letters, digits and any of : . _ / + -, as "
            "in tab:attacks."
        )
    sides = ""
    columns = []
    for number, side in enumerate(table.align):
        texts = list(table.cells.iloc[:, number])
        bold = list(table.bold[:, number])
        if _is_numeric(texts, side):
            sides += "r"
            columns.append(_aligned(texts, bold))
        else:
            sides += side[0]
            pairs = zip(texts, bold, strict=True)
            columns.append([_weighted(escaped(text), is_bold) for text, is_bold in pairs])

    lines = [r"\begin{table}", r"\centering"]
    if narrow:
        lines.append(r"\footnotesize\setlength{\tabcolsep}{3pt}")
    if table.caption or label:  # a label takes its number from the caption
        lines.append(rf"\caption{{{escaped(table.caption)}}}")
    if label:
        lines.append(rf"\label{{{label}}}")
    lines += [rf"\begin{{tabular}}{{{sides}}}", r"\toprule"]
    lines += [_row([escaped(heading) for heading in table.cells.columns]), r"\midrule"]
    lines += [_row(cells) for cells in zip(*columns, strict=True)]
    lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}"]

    remarks = [r"% Needs \usepackage{booktabs}."]
    if any(NO_GLYPH in line for line in lines):
        remarks.append("% A character that pdflatex cannot set stands here as its Unicode number.")
    return "\n".join([*remarks, *lines]) + "\n"


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _weighted(latex: str, bold: bool) -> str:
    return rf"\textbf{{{latex}}}" if bold else latex


def _is_numeric(texts: list[str], side: str) -> bool:
    """A column of text counts too if it holds numbers, and otherwise only blanks and dashes."""
    others = [text for text in texts if not _NUMERIC_CELL.fullmatch(text)]
    if len(others) == len(texts):
        return False
    return side == "right" or not any(re.search(r"\w", text) for text in others)


def _aligned(texts: list[str], bold: list[bool]) -> list[str]:
    """The cells of a column that is set flush right, padded so that their digits line up.

    Each fraction is padded to the width of the widest, and so is any interval that follows it.
    """
    matches = [_NUMERIC_CELL.fullmatch(text) for text in texts]
    widest_fraction: Counter[str] = Counter()
    widest_rest: Counter[str] = Counter()
    for match in matches:
        if match is not None:
            widest_fraction |= _width(match["fraction"])
            widest_rest |= _width(match["rest"])

    cells = []
    for text, match, is_bold in zip(texts, matches, bold, strict=True):
        if match is None:
            cells.append(_weighted(escaped(text), is_bold))
            continue
        cell = _weighted(_figures(match["whole"] + match["fraction"]), is_bold)
        cell += _phantom(widest_fraction - _width(match["fraction"]))
        if match["rest"]:
            cell += _weighted(_figures(match["rest"]), is_bold)
        cells.append(cell + _phantom(widest_rest - _width(match["rest"])))
    return cells


def _width(part: str) -> Counter[str]:
    """The characters that take up a part's width. All digits are as wide as a zero."""
    return Counter(re.sub(r"\d", "0", part))


def _phantom(width: Counter[str]) -> str:
    """A gap as wide as these characters."""
    if not width:
        return ""
    return rf"\phantom{{{_figures(''.join(width.elements()))}}}"


def _figures(text: str) -> str:
    """A part of a numeric cell, with a true minus sign, and with spaces of a fixed width."""
    words = text.replace("-", "−").split(" ")
    return "~".join(escaped(word) for word in words)
