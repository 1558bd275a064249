"""Tables as people save them (CSV, TSV, xlsx, JSON lines), read into cells of text."""

import csv
import io
import itertools
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from .._errors import InputError, choices, first_line, listing
from .._files import MAX_FILE_BYTES, PathLike, read_bytes, read_text

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".json")
_HEADER_WITHIN = 50
_FORMULA = r"'*[=+\-@\t\r]"

Rows = Iterable[tuple[int, Sequence[str]]]


class Header:
    """Which columns a table needs, and what the user's file calls them."""

    def __init__(
        self, required: Sequence[str], optional: Sequence[str], columns: Mapping[str, str] | None
    ) -> None:
        self.required, self.known = required, [*required, *optional]
        self.mapping = dict(columns or {})
        if not set(self.mapping) <= set(self.known):
            # The pandas habit is {theirs: ours}; the names themselves say which way was meant.
            if not set(self.mapping.values()) <= set(self.known):
                wrong = next(name for name in self.mapping if name not in self.known)
                raise InputError(f"The column mapping has {wrong!r}. {choices(wrong, self.known)}")
            self.mapping = {ours: theirs for theirs, ours in self.mapping.items()}
        self._names = {_plain(self.mapping.get(name, name)): name for name in self.known}

    def rename(self, cells: Sequence[str]) -> list[str]:
        """Our name for each cell. A column that the mapping displaces is kept, renamed."""
        cells = [str(cell).strip() for cell in cells]
        kept = [f"{cell}_original" if cell in self.mapping else cell for cell in cells]
        return [self._names.get(_plain(cell), k) for cell, k in zip(cells, kept, strict=True)]

    def missing(self, cells: Sequence[str]) -> list[str]:
        names = self.rename(cells)
        needed = dict.fromkeys([*self.required, *self.mapping])
        return [self.mapping.get(name, name) for name in needed if name not in names]


def read_sheet(path: PathLike, header: Header) -> pd.DataFrame:
    """The table under the first row that names every needed column, indexed by row number."""
    closest: Sequence[str] = []
    found = []
    try:
        for label, candidate in _readings(path):
            rows = iter(candidate)
            for _, cells in itertools.islice(rows, _HEADER_WITHIN):
                if not header.missing(cells):
                    found.append((label, _below(path, header.rename(cells), rows)))
                    break
                if not closest or len(header.missing(cells)) < len(header.missing(closest)):
                    closest = cells
            if found and not label:
                break
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table ({error}). Check its quotes.") from None
    if len(found) > 1:
        raise InputError(
            f"{path} has a table on several sheets ({listing(label for label, _ in found)}). "
            "Keep one, or save each as a file in one folder."
        )
    if not found:
        raise InputError(
            f"{path} has no column {listing(header.missing(closest))}. Its likeliest header is: "
            f"{listing(c[:30] for c in closest) or 'nothing'}. Rename the columns, or pass a "
            "column mapping."
        )
    return found[0][1]


def _below(path: PathLike, names: list[str], rows: Rows) -> pd.DataFrame:
    named = [name for name in names if name]
    if len(set(named)) < len(named):
        twice = next(name for name in named if named.count(name) > 1)
        raise InputError(f"{path} has two columns named {twice!r}. Rename or remove one.")
    body, again = {}, [_plain(name) for name in names]
    for number, raw in rows:
        cells = [_unguarded(cell.strip()) for cell in raw]
        filled = [cell for cell in cells if cell]
        if not filled or (len(filled) == 1 and filled[0].startswith("#")):
            continue
        if _plain(cells[0]) == again[0] and [_plain(cell) for cell in cells] == again:
            continue  # files pasted end to end repeat their header
        if any(cells[len(names) :]):
            raise InputError(
                f"{path}, row {number}: {len(cells)} cells under {len(names)} column names. Put "
                "quotes around any cell that holds the separator."
            )
        body[number] = (cells + [""] * len(names))[: len(names)]
    if not body:
        raise InputError(f"{path} has a header but no rows under it.")
    table = pd.DataFrame(list(body.values()), index=list(body), columns=names, dtype=object)
    return table[named]


def _readings(path: PathLike) -> Iterator[tuple[str, Rows]]:
    """Each way to see rows in the file: a workbook's sheets by name, or each likely separator."""
    suffix = Path(path).suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a {suffix} workbook. Save it as .xlsx or CSV.")
    if suffix in (".xlsx", ".xlsm"):
        yield from _workbook(path)
        return
    text = read_text(path)
    if re.match(r"\s*(\[\s*)?\{", text):
        yield "", _json_rows(path, text)
        return
    csv.field_size_limit(max(csv.field_size_limit(), 10_000_000))
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        yield "", _checked_rows(path, reader)


def _checked_rows(path: PathLike, reader: Iterator[list[str]]) -> Rows:
    for number, cells in enumerate(reader, start=1):
        # An unclosed quote swallows every later row into one cell, without an error.
        if number > 1 and cells and cells[-1].endswith("\n") and cells[-1].count("\n") > 1:
            raise InputError(f"{path}, row {number}: a quote is never closed. Close or remove it.")
        yield number, cells


def _json_rows(path: PathLike, text: str) -> Rows:
    lines = [(1, text)] if text.lstrip()[0] == "[" else enumerate(text.split("\n"), start=1)
    records: dict[int, Any] = {}
    for number, line in lines:
        try:
            value = json.loads(line) if line.strip() else []
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(
                f"{path}, row {number}: not JSON ({first_line(error)}). Expected an object a line."
            ) from None
        records |= dict(enumerate(value if isinstance(value, list) else [value], start=number))
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number}: got {record!r}. Expected a JSON object.")
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    yield 0, names
    for number, record in records.items():
        yield number, [as_text(record.get(name)) for name in names]


def _workbook(path: PathLike) -> Iterator[tuple[str, Rows]]:
    import openpyxl

    raw = read_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_FILE_BYTES:
                raise ValueError(f"it unpacks to over {MAX_FILE_BYTES // 10**6} MB")
        values, typed = (
            openpyxl.load_workbook(io.BytesIO(raw), data_only=computed)
            for computed in (True, False)
        )
    except Exception as error:  # openpyxl lets zip, XML and key errors through
        raise InputError(
            f"{path} is not a readable workbook ({first_line(error)}). Save it again, or as CSV."
        ) from None

    def text(cell: Any) -> str:
        # An id such as =1+1 is stored as a formula that nobody computed.
        value = cell.value
        if value is None:
            value = typed[cell.parent.title][cell.coordinate].value if cell.data_type == "n" else ""
        padded = isinstance(value, int) and re.fullmatch("00+", cell.number_format or "")
        return as_text(value).zfill(len(cell.number_format)) if padded else as_text(value)

    for sheet in values.worksheets:
        yield sheet.title, enumerate(([text(c) for c in row] for row in sheet.iter_rows()), start=1)


def as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value)
    if pd.isna(value):
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _plain(name: str) -> str:
    return re.sub(r"[\s_.\-\ufeff\u200b]+", "", name).casefold()


def _unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and re.match(_FORMULA, cell) else cell


def to_csv(table: pd.DataFrame) -> str:
    """CSV in which no text can run as a formula. `read_sheet` takes the added quote off again."""

    def guarded(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell

    safe = table.rename(columns=guarded)
    for name in safe.select_dtypes(["object", "string"]):
        safe[name] = safe[name].map(guarded)
    return safe.to_csv(index=False, float_format="%.15g", lineterminator="\n")
