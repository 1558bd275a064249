"""From cells of text to typed columns, with errors that name the file and the row."""

import bisect
import re
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from .._errors import InputError
from .._files import PathLike
from ._sheets import SUFFIXES, Header, as_text, read_sheet

_YES = {"true", "t", "yes", "y", "1", "1.0", "1,0", "x", "wahr", "vrai", "verdadero", "ja"}
_NO = {"false", "f", "no", "n", "0", "0.0", "0,0", "falsch", "faux", "falso", "nein"}
_EMPTY = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"}
_PLAIN_NUMBER = r"-?(0|[1-9]\d{0,14})([.,]\d+)?"


def read_cells(source: PathLike | pd.DataFrame, header: Header) -> pd.DataFrame:
    """A file, a folder of files or a DataFrame, under our column names, with `_EMPTY` unparsed."""
    if isinstance(source, pd.DataFrame):
        if missing := header.missing(list(source.columns)):
            raise InputError(f"The table has no column {', '.join(missing)}. Add or rename it.")
        if source.empty:
            raise InputError("The table has no rows.")
        table = source.set_axis(header.rename(list(source.columns)), axis=1)
        if not table.index.equals(pd.RangeIndex(len(table))):
            table = table.reset_index(drop=True)
        if table.attrs.get("rows") != len(table):
            table.attrs = {}  # rows were added or dropped, so the file's numbers no longer fit
        return table
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        raise InputError(f"Got a {type(source).__name__}. Expected a path or a DataFrame.")
    path = Path(source).expanduser()
    files = [path]
    if path.is_dir():
        files = sorted(f for f in path.iterdir() if f.suffix.lower() in SUFFIXES)
        files = [f for f in files if not re.match(r"[.~]|readme", f.name, re.IGNORECASE)]
        if not files:
            raise InputError(f"{path} holds no table. Expected files that end in .csv or .xlsx.")
    sheets, runs, count = [], [], 0
    for file in files:
        sheet = read_sheet(file, header)
        if path.is_dir() and "participant" not in sheet:
            sheet.insert(0, "participant", file.stem)
        numbers = sheet.index.to_numpy()
        starts = np.flatnonzero(np.diff(numbers, prepend=-2) != 1)
        runs += [[count + int(start), str(file), int(numbers[start])] for start in starts]
        sheets.append(sheet)
        count += len(sheet)
    table = pd.concat(sheets, ignore_index=True)
    table = table.where(table.notna(), "")
    for name in table.columns.difference(header.known):
        filled = table[name][table[name] != ""]
        if len(filled) and not re.search(r"(^|_)p?id$|Id$|ID$", name) and _numeric(filled):
            table[name] = pd.to_numeric(table[name].str.replace(",", "."))
    # Where each run of rows came from. It rides along so that later checks can name the row.
    table.attrs = {"rows": count, "runs": runs}
    return table


def _numeric(cells: pd.Series) -> bool:
    plain = cells.str.fullmatch(_PLAIN_NUMBER).all()
    return bool(plain and not cells.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").any())


def place(table: pd.DataFrame, index: Any) -> str:
    """`answers.csv, row 12`, as a spreadsheet counts rows."""
    runs = table.attrs.get("runs")
    if not runs:
        return f"The table, row {index + 1}"
    start, file, row = runs[bisect.bisect_right(runs, index, key=lambda run: run[0]) - 1]
    return f"{file}, row {row + index - start}"


def refuse(table: pd.DataFrame, bad: Any, column: str, remedy: str) -> NoReturn:
    """Stop at the first row that `bad` marks."""
    rows = table.index[np.asarray(bad)]
    value = as_text(table.loc[rows[0], column])[:60]
    others = f" ({len(rows) - 1} more like it.)" if len(rows) > 1 else ""
    shown = repr(value) if value else "empty"
    raise InputError(f"{place(table, rows[0])}: {column} is {shown}. {remedy}{others}")


def _texts(column: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    cleaned = np.array([as_text(value).strip() for value in distinct], dtype=object)
    return pd.Series(cleaned[codes], index=column.index)


def names(table: pd.DataFrame, column: str, optional: Any = False) -> pd.Series:
    """Text, where `007`, `7` and `NA` are three different things."""
    text = _texts(table[column])
    if (bad := (text == "") & ~np.asarray(optional)).any():
        refuse(table, bad, column, "Fill it in, or delete the row.")
    return text


def flags(table: pd.DataFrame, column: str, empty_is_no: bool, **words: bool) -> pd.Series:
    text = _texts(table[column]).str.casefold()
    yes = text.isin(_YES | {word for word, value in words.items() if value})
    no = text.isin(_NO | {word for word, value in words.items() if not value})
    if (bad := ~(yes | no | (text.isin(_EMPTY) & empty_is_no))).any():
        refuse(table, bad, column, "Expected true or false, yes or no, 1 or 0.")
    return yes


def numbers(table: pd.DataFrame, column: str) -> pd.Series:
    """Floats, with NaN for empty cells. A decimal comma is understood unless it is ambiguous."""
    if table[column].dtype.kind in "iuf":
        return table[column].astype(float)
    text = _texts(table[column]).str.casefold().str.replace("−", "-").str.replace("∞", "inf")
    comma, grouped = text.str.contains(","), text.str.fullmatch(r"[1-9]\d{0,2},\d{3}")
    if grouped.any() and not (comma & ~grouped).any():
        refuse(table, grouped, column, "The comma may mark decimals or thousands. Use a point.")

    def parse(cell: str) -> float:
        try:
            return np.nan if "_" in cell else float(cell.replace(",", "."))
        except ValueError:
            return np.nan

    values = text.map(parse).astype(float)
    if (bad := values.isna() & ~text.isin(_EMPTY)).any():
        refuse(table, bad, column, "Expected a number.")
    return values
