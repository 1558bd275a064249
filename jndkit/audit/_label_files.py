"""Labels as people save and hold them, before they are matched with any picture."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ..core import InputError, PathLike, listing, read_text
from ..responses import cells
from ..responses.tables import read_table
from ._arrays import is_array_file, read_array, without_torch

# Numbers in order, a mapping from pictures' names, a table, or a file with any of these.
LabelsLike: TypeAlias = PathLike | Iterable[object] | pd.DataFrame

# `target` is missing on purpose: beside an attack, it is often the class to aim at.
_LABEL_COLUMNS = ["label", "true_label", "ground_truth", "class", "class_id", "class_index"]
_NAME_COLUMNS = ["image", "file", "filename", "filepath", "path", "name", "id"]
_NAME_COLUMNS += ["image_id", "image_name", "image_path", "image_file", "img", "picture"]

# A line of a file with no header, as in ImageNet's lists: a label, after a name or alone.
_BARE_LINE = re.compile(r"(?:(?P<name>[^,;\t]+?)[,;\t ]+)?(?P<label>\d+(?:\.\d+(?:[eE][+-]\d+)?)?)")


class Listed(NamedTuple):
    """Class numbers, and the columns that may say which picture each belongs to."""

    source: str  # for messages
    classes: np.ndarray
    names: dict[str, list[str]]  # empty if the labels go by order


def listed(labels: LabelsLike) -> Listed:
    source = "The labels"
    if isinstance(labels, str | os.PathLike):
        return _from_file(Path(labels).expanduser())
    if isinstance(labels, pd.DataFrame):
        has_named_rows = labels.index.dtype.kind == "O" and "image" not in labels
        return _from_table(labels.assign(image=labels.index) if has_named_rows else labels, source)
    if isinstance(labels, Mapping):
        return _from_mapping(labels, source)
    return Listed(source, class_numbers(labels, source), {})


def class_numbers(labels: Iterable[object], source: str) -> np.ndarray:
    message = f"{source}: expected whole class numbers, one for each picture."
    if isinstance(labels, Set) or not isinstance(labels, Iterable):
        raise InputError(message)
    try:
        values = np.array([without_torch(label) for label in labels])
    except (TypeError, ValueError):  # a lone number, or rows of unequal length
        raise InputError(message) from None
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise InputError(message)
    if not np.isfinite(values).all() or (values % 1).any():
        raise InputError(message)
    return values.astype(np.int64)


def _from_mapping(labels: Mapping[object, object], source: str) -> Listed:
    names = [str(name) for name in labels]
    return Listed(source, class_numbers(labels.values(), source), {"image": names})


def _from_file(file: Path) -> Listed:
    source = str(file)
    suffix = file.suffix.lower()
    if is_array_file(file):
        array = read_array(file, "labels", dimensions=(1, 2))
        return Listed(source, class_numbers(array, source), {})
    if suffix == ".json":
        return _from_json(file)
    if suffix in (".csv", ".tsv", ".txt"):
        bare = _from_bare_lines(read_text(file), source)
        if bare:
            return bare
    return _from_table(file, source)


def _from_bare_lines(text: str, source: str) -> Listed | None:
    """For a file with no header, or one that heads only the labels, as pandas saves an index."""
    lines = [line.replace('"', "").strip(",;\t ") for line in text.splitlines()]
    lines = [line for line in lines if line]
    has_header = bool(lines) and lines[0].lower() in _LABEL_COLUMNS
    body = lines[1:] if has_header else lines
    matches = [match for match in map(_BARE_LINE.fullmatch, body) if match]
    names = [match["name"] for match in matches if match["name"]]
    if not body or len(matches) != len(body) or len(names) not in (0, len(body)):
        return None
    classes = class_numbers([float(match["label"]) for match in matches], source)
    is_row_number = has_header and names == [str(row) for row in range(len(names))]
    return Listed(source, classes, {"image": names} if names and not is_row_number else {})


def _from_json(file: Path) -> Listed:
    """A list of numbers, an object from names to numbers, or a table of records."""
    source = str(file)
    try:
        # As tuples of pairs, since a dict would keep only the last label of a repeated name.
        saved = json.loads(read_text(file), object_pairs_hook=tuple)
    except json.JSONDecodeError:  # it may have a record on each line
        return _from_table(file, source)
    if isinstance(saved, tuple):
        classes = class_numbers([label for _, label in saved], source)
        return Listed(source, classes, {"image": [name for name, _ in saved]})
    if isinstance(saved, list) and any(isinstance(row, tuple) for row in saved):
        return _from_table(file, source)
    return Listed(source, class_numbers(saved, source), {})


def _from_table(given: Path | pd.DataFrame, source: str) -> Listed:
    table = _with_a_label_column(given)
    classes = _label_column(table, source)
    # `image` is the documented name. Any other must prove itself by naming the pictures.
    name_columns = ["image"] if "image" in table else [c for c in _NAME_COLUMNS if c in table]
    names = {column: cells.names(table, column, optional=True).tolist() for column in name_columns}
    # A file may hold its names in a column with no heading, which the table has lost.
    labels_alone = isinstance(given, pd.DataFrame) and given.shape[1] == 1
    if not names and not labels_alone:
        raise InputError(
            f"{source} has no column image, but has {listing(table.columns)}. Call the one that "
            "names the pictures image. To match by order, give the labels alone, one on each line."
        )
    return Listed(source, classes, names)


def _with_a_label_column(given: Path | pd.DataFrame) -> pd.DataFrame:
    errors = []
    for column in _LABEL_COLUMNS:
        others = [other for other in _LABEL_COLUMNS if other != column]
        try:
            return read_table(given, [column], [*others, *_NAME_COLUMNS])
        except InputError as error:
            errors.append(error)
    # The reader of tables may advise a column mapping, which labels do not take.
    raise InputError(str(errors[0]).replace(", or pass a column mapping", ""))


def _label_column(table: pd.DataFrame, source: str) -> np.ndarray:
    """A table may also give its classes in words. But all that give numbers must agree."""
    present = [column for column in _LABEL_COLUMNS if column in table]
    numeric = [c for c in present if pd.to_numeric(table[c], errors="coerce").notna().any()]
    readings = []
    for column in numeric or present[:1]:
        numbers = cells.numbers(table, column)
        not_whole = ~(numbers % 1 == 0)
        if not_whole.any():
            cells.refuse(table, not_whole, column, "Expected the number of a class.")
        readings.append(numbers.to_numpy(np.int64))
    if any((reading != readings[0]).any() for reading in readings):
        raise InputError(
            f"{source} gives different labels in the columns {listing(numeric)}. Keep one of them."
        )
    return readings[0]
