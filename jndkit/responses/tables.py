"""Finding a table in a file, a folder of files or a DataFrame, under jndkit's column names.

A table that was read from files remembers the file and row of each of its rows, in `attrs`, so
that a later check can say where a bad cell stands.
"""

import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from ..core import InputError, PathLike, choices, listing, warn
from ..core.tables import FORMULA
from ._rows import SEPARATORS, Rows, readings

Source: TypeAlias = PathLike | pd.DataFrame
ColumnMapping = Mapping[str, str] | None

_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".json")
_NOT_DATA = re.compile(r"[.~]|readme", re.IGNORECASE)  # hidden files, Excel's locks, and notes
_ROWS_ABOVE_HEADER = 50  # at most, for titles and notes
_NAMES_AN_ID = re.compile(r"(^|_)p?id$|Id$|ID$")
# A number that loses nothing by being one: no leading zero, no more digits than a float holds,
# and no comma that may mark thousands.
_PLAIN_NUMBER = r"(?!-?[1-9]\d{0,2},\d{3}$)-?(0|[1-9]\d{0,14})([.,]\d+)?"


class _NoTableError(InputError):
    """A file can be read, but lacks a needed column or has no rows."""


def read_table(
    source: Source,
    required: Sequence[str],
    optional: Sequence[str] = (),
    columns: ColumnMapping = None,
) -> pd.DataFrame:
    """The table that has the `required` columns, with its rows numbered from 0.

    A file's `required` and `optional` columns stay text, for `cells` to convert. In a folder, a
    file's name stands in for a missing participant.
    """
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, _Header(required, optional, columns))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Got a {type(source).__name__}. Expected a path or a DataFrame.")

    path = Path(source).expanduser()
    if path.is_dir():
        required = [name for name in required if name != "participant"]
        header = _Header(required, [*optional, "participant"], columns)
        parts = _read_folder(path, header)
    else:
        header = _Header(required, optional, columns)
        parts = {path: _read_file(path, header)}

    table = pd.concat(parts.values(), ignore_index=True)
    table = table.where(table.notna(), "")
    for name in table.columns.difference(header.known):
        table[name] = _as_numbers_if_plain(table[name])
    places = [f"{file}, row {row}" for file, part in parts.items() for row in part.index]
    _remember_places(table, places)
    return table


def trial_rows(table: pd.DataFrame, names: Sequence[str], answer: Sequence[str]) -> pd.DataFrame:
    """Without the rows that PsychoPy and jsPsych save for instructions, preloading and fixation.

    `names` are the columns that say what was shown, and `answer` those that a trial fills.
    """
    named = _any_filled(table, names)
    answered = _any_filled(table, answer)
    is_trial = named | answered
    if "trial_type" in table and (named & answered).any():
        # In jsPsych, a key pressed on any screen is a response, and any screen may carry names.
        types_of_trials = table["trial_type"][named & answered]
        is_trial = named & table["trial_type"].isin(types_of_trials)
    if not is_trial.any():  # the checks of the cells will say what is missing
        return table
    return kept_rows(table, is_trial)


def kept_rows(table: pd.DataFrame, kept: pd.Series) -> pd.DataFrame:
    """The rows that the mask `kept` marks, numbered anew. They still know their places."""
    if kept.all():
        return table
    return rows_at(table, np.flatnonzero(kept))


def rows_at(table: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
    """The rows at these positions, which may repeat, numbered anew and with their places."""
    places = table.attrs.get("places", "").split("\0")
    if len(places) != len(table) or not places[0]:
        places = [place(table, index) for index in table.index]
    part = table.iloc[positions].reset_index(drop=True)
    _remember_places(part, [places[position] for position in positions])
    return part


def place(table: pd.DataFrame, index: int) -> str:
    """Where a row stands, as a spreadsheet counts rows: `answers.csv, row 12`."""
    places = table.attrs.get("places")
    if not places:
        return f"The table, row {index + 1}"
    return places.split("\0")[index]


def columns_first(table: pd.DataFrame, first: Sequence[str]) -> pd.DataFrame:
    others = [name for name in table.columns if name not in first]
    return table[[*first, *others]]


def plain(name: str) -> str:
    """A column's name as it is compared: `Gave up`, `gave_up` and `gaveUp` are one."""
    return re.sub(r"[\s_.\-\ufeff\u200b]+", "", name).casefold()


def _remember_places(table: pd.DataFrame, places: Iterable[str]) -> None:
    # pandas copies `attrs` at every step, which is quick for one string and slow for a list.
    table.attrs = {"rows": len(table), "places": "\0".join(places)}


def _any_filled(table: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    cells = table.filter(columns).astype(object)
    return (cells.notna() & ~cells.isin(["", "null"])).any(axis=1)


def _as_numbers_if_plain(column: pd.Series) -> pd.Series:
    filled = column[column != ""]
    if filled.empty or _NAMES_AN_ID.search(column.name):
        return column
    if not filled.str.fullmatch(_PLAIN_NUMBER).all():
        return column
    return pd.to_numeric(column.str.replace(",", "."))


class _Header:
    """Which columns a table needs, and what the user's file calls them."""

    def __init__(
        self, required: Sequence[str], optional: Sequence[str], columns: ColumnMapping
    ) -> None:
        self.required = required
        self.known = [*required, *optional]
        self.mapping = ours_to_theirs(columns, self.known)
        self._ours = {plain(name): name for name in self.known if name not in self.mapping}
        for ours, theirs in self.mapping.items():
            rival = self._ours.get(plain(theirs))
            if rival in self.mapping or rival in required:
                raise InputError(
                    f"The column {theirs!r} cannot be both {rival} and {ours}. If it names both, "
                    "copy it under another name."
                )
            self._ours[plain(theirs)] = ours

    def rename(self, cells: Iterable[object]) -> list[str]:
        """Our name for each cell. A column that the mapping displaces is kept, renamed."""
        names = []
        for cell in cells:
            theirs = _unescaped(str(cell).strip())
            if plain(theirs) in self._ours:
                names.append(self._ours[plain(theirs)])
            elif theirs in self.mapping:
                names.append(f"{theirs}_original")
            else:
                names.append(theirs)
        return names

    def missing(self, cells: Iterable[object]) -> list[str]:
        """The needed columns that a row does not name, under the user's names."""
        names = self.rename(cells)
        needed = dict.fromkeys([*self.required, *self.mapping])
        return [self.mapping.get(name, name) for name in needed if name not in names]


def ours_to_theirs(columns: ColumnMapping, ours: Sequence[str]) -> dict[str, str]:
    """The pandas habit is `{theirs: ours}`. The names themselves say which way was meant."""
    mapping = dict(columns or {})
    unknown = [name for name in mapping if name not in ours]
    if not unknown:
        return mapping
    if not set(mapping.values()) <= set(ours):
        raise InputError(f"The column mapping has {unknown[0]!r}. {choices(unknown[0], ours)}")
    turned: dict[str, str] = {}
    for their_name, our_name in mapping.items():
        if our_name in turned:
            raise InputError(
                f"The column mapping makes {our_name} of both {turned[our_name]!r} and "
                f"{their_name!r}. Keep one."
            )
        turned[our_name] = their_name
    return turned


def _from_frame(frame: pd.DataFrame, header: _Header) -> pd.DataFrame:
    missing = header.missing(frame.columns)
    if missing:
        raise InputError(f"The table has no column {', '.join(missing)}. Add or rename it.")
    if frame.empty:
        raise InputError("The table has no rows.")
    table = frame.set_axis(header.rename(frame.columns), axis=1).reset_index(drop=True)
    # Places hold only while the rows are still those of the files, all of them and in order.
    if not frame.index.equals(pd.RangeIndex(frame.attrs.get("rows", 0))):
        table.attrs = {}
    return table


def _read_folder(folder: Path, header: _Header) -> dict[Path, pd.DataFrame]:
    files = [
        file
        for file in sorted(folder.iterdir())
        if file.suffix.lower() in _SUFFIXES and not _NOT_DATA.match(file.name)
    ]
    if not files:
        raise InputError(f"{folder} holds no table. Expected files that end in .csv or .xlsx.")
    parts = {}
    aborted = {}
    for file in files:
        try:
            part = _read_file(file, header)
        except _NoTableError as error:
            if _holds_trials(file, header):
                raise
            aborted[file.name] = error
            continue
        if "participant" not in part:
            part.insert(0, "participant", file.stem)
        parts[file] = part
    if not parts:
        raise next(iter(aborted.values()))
    if aborted:
        warn(
            f"Files in {folder.name} that hold no table of answers, as an aborted session leaves "
            f"them, are left out: {listing(aborted)}."
        )
    return parts


def _holds_trials(path: Path, header: _Header) -> bool:
    """Whether a file that lacks a needed column has several rows under those that it does have."""
    needed = {*header.required, *header.mapping} - {"participant"}
    for _, rows in readings(path):
        for _, cells in itertools.islice(rows, _ROWS_ABOVE_HEADER):
            columns = [i for i, name in enumerate(header.rename(cells)) if name in needed]
            if not columns:
                continue
            filled = [any(row[i] for i in columns if i < len(row)) for _, row in rows]
            if sum(filled) > 1:  # a session that ended in its first trial has one
                return True
    return False


def _read_file(path: Path, header: _Header) -> pd.DataFrame:
    """The table under the first row that names every needed column, indexed by row number."""
    tables = {}
    rejected_headers = []
    for sheet, rows in readings(path):
        for _, cells in itertools.islice(rows, _ROWS_ABOVE_HEADER):
            if not header.missing(cells):
                tables[sheet] = _table_below(path, header.rename(cells), rows)
                break
            if any(cells):
                rejected_headers.append(cells)
        if tables and not sheet:  # this separator was the right one
            break

    if len(tables) > 1:
        raise InputError(
            f"{path} has a table on several sheets ({listing(tables)}). Keep one, or save each as "
            "a file in one folder."
        )
    if not tables:
        closest = min(rejected_headers, key=lambda cells: len(header.missing(cells)), default=[])
        shown = listing(cell[:30] for cell in closest) or "nothing"
        raise _NoTableError(
            f"{path} has no column {listing(header.missing(closest))}. Its likeliest header is: "
            f"{shown}. Rename the columns, or pass a column mapping."
        )
    [table] = tables.values()
    return table


def _table_below(path: Path, names: list[str], rows: Rows) -> pd.DataFrame:
    """The `rows` under a header of `names`. Columns without a name are dropped."""
    named = [name for name in names if name]
    for name in named:
        if named.count(name) > 1:
            raise InputError(f"{path} has two columns named {name!r}. Rename or remove one.")

    plain_header = [plain(name) for name in names]
    body = {}
    for number, raw_cells in rows:
        cells = [_unescaped(cell.strip()) for cell in raw_cells]
        if _is_blank_or_comment(cells) or _repeats_header(cells, plain_header):
            continue
        _check_row(f"{path}, row {number}", cells, width=len(names))
        padding = [""] * (len(names) - len(cells))
        body[number] = cells[: len(names)] + padding
    if not body:
        raise _NoTableError(f"{path} has a header but no rows under it.")
    return pd.DataFrame(list(body.values()), index=list(body), columns=names, dtype=object)[named]


def _is_blank_or_comment(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return not filled or (len(filled) == 1 and filled[0].startswith("#"))


def _repeats_header(cells: list[str], plain_header: list[str]) -> bool:
    """Files that were pasted end to end do. The first cell settles it for most rows."""
    return plain(cells[0]) == plain_header[0] and [plain(cell) for cell in cells] == plain_header


def _check_row(where: str, cells: list[str], width: int) -> None:
    if any(cells[width:]):
        raise InputError(
            f"{where}: {len(cells)} cells under {width} column names. Put quotes around any cell "
            "that holds the separator."
        )
    # Two stray quotes make one valid cell of all the rows between them.
    later_lines = [line for cell in cells if "\n" in cell for line in cell.split("\n")[1:]]
    widths = [len(re.split(f"[{SEPARATORS}]", line)) for line in later_lines]
    if width > 2 and max(widths, default=0) >= width:
        warn(f"{where}: a quoted cell holds lines that look like rows. Check it.")


def _unescaped(cell: str) -> str:
    """Without the quote that `to_csv` puts before text that a spreadsheet would run."""
    if cell.startswith("'") and re.match(FORMULA, cell):
        return cell[1:]
    return cell
