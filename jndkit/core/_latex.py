"""Tables as LaTeX."""

import pandas as pd

_ESCAPES = str.maketrans(
    {
        **{char: "\\" + char for char in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "*": "{*}",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "∞": r"$\infty$",
        "−": "$-$",
        "′": "$'$",
        "°": r"$^\circ$",
        "²": "$^2$",
        "κ": r"$\kappa$",
    }
)


def escaped(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)


def table(cells: pd.DataFrame, align: list[str], caption: str, narrow: bool) -> str:
    sides = "".join(side[0] for side in align)
    styled = cells.reset_index(drop=True).style.hide()
    body = styled.to_latex(
        column_format=sides, caption=caption, hrules=True, position_float="centering"
    )
    if narrow:
        body = body.replace("\\centering", r"\centering\footnotesize\setlength{\tabcolsep}{3pt}")
    return "% Needs \\usepackage{booktabs}.\n" + body
