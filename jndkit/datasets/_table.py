"""The table of data sets. Every module in this folder that has `SETS` adds its rows."""

import importlib
import pkgutil
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ..core import InputError, choices, first_line, listing, warn
from ._set import DataSet


def _collected() -> dict[str, DataSet]:
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = [module.name for module in found if module.name.startswith("_")]
    modules = [importlib.import_module(f"{__package__}.{name}") for name in names]
    sets = [one for module in modules for one in getattr(module, "SETS", [])]
    return {one.name: one for one in sorted(sets, key=lambda one: one.place)}


TABLE = _collected()


def table() -> pd.DataFrame:
    """A row for each set of human data, and whether it is `present` on this machine.

    Pass the name of a set of thresholds to `jndkit.load_study`. Where a set varies the light, its
    rays carry their own `viewing`.
    """
    rows = [
        {key: getattr(one, key) for key in ("name", "kind", "task", "observers", "viewing")}
        | {"licence": one.licence or "none stated", "citation": one.citation}
        | {"present": one.files.found() is not None}
        for one in TABLE.values()
    ]
    return pd.DataFrame(rows).astype({"observers": "Int64"})


def named(name: str) -> DataSet:
    if name not in TABLE:
        raise InputError(f"There is no data set {name!r}. {choices(name, TABLE)}")
    return TABLE[name]


def available(download: bool = False, among: Iterable[str] = TABLE) -> list[str]:
    """The sets that can be used, after fetching the licensed ones.

    One warning names those whose download failed. With `download` all are fetched, and a failure
    is an error.
    """
    present: list[str] = []
    failed: dict[str, str] = {}
    for one in map(named, among):
        if download or one.files.found():
            one.folder(download)
        elif not one.licence:
            continue
        elif failed:  # the others would fail alike, and each would take its time
            failed[one.name] = ""
            continue
        else:
            try:
                one.folder()
            except InputError as error:
                failed[one.name] = first_line(error)
                continue
        present.append(one.name)
    if failed:
        warn(f"Going on without {listing(list(failed))}. {next(iter(failed.values()))}")
    return present
