"""The sets of thresholds, in the form that `load_study` opens."""

from functools import partial
from pathlib import Path

from ..study.generated import Condition, Generator
from ._set import DataSet
from ._table import TABLE


def generators() -> dict[str, Generator]:
    return {
        one.name: Generator(one.title, one.viewing, partial(_conditions, one))
        for one in TABLE.values()
        if one.kind == "thresholds"
    }


def _conditions(data: DataSet, folder: Path) -> list[Condition]:
    # A copy of a bundled study's folder holds its own files.
    is_bundled = not data.files.address
    if is_bundled and folder.is_dir():
        return data.load(folder)
    return data.load(data.folder())
