"""The answers that a study folder has collected, and their export."""

from pathlib import Path

import pandas as pd

from ..core import DATA, InputError, PathLike, to_csv, write_atomic
from ..responses.answers import COLUMNS
from ..responses.either import holds_trials, read_either
from ..study.folder import find_folder, load_study
from . import database


def has_files(folder: Path) -> bool:
    return any((folder / "responses").glob("[!.]*"))


def collected_answers(folder: Path, columns: dict[str, str]) -> pd.DataFrame | None:
    """The server's answers, and the files that lab machines saved into `responses/`."""
    tables = [database.read_answers(folder)]
    if has_files(folder):
        tables.append(read_either(folder / "responses", columns))
    found = [table for table in tables if table is not None and len(table)]
    if len(found) < 2:
        return found[0] if found else None
    if holds_trials(found[0]) != holds_trials(found[1]):
        raise InputError(
            f"{folder}: {database.FILE} and responses/ hold answers to different tasks. Move "
            "responses/ away, and analyse it with --responses."
        )
    return pd.concat(found, ignore_index=True)


def export(study: PathLike, file: PathLike | None = None) -> Path:
    """Write the collected answers as CSV, by default to `responses.csv` in the study's folder."""
    folder = find_folder(study)
    table = read_either(load_study(study).responses)
    if file is None and folder.parent == DATA:
        file = f"{folder.name}-responses.csv"
    target = Path(file) if file else folder / "responses.csv"
    if target.exists():
        earlier, now = (rows.value_counts(COLUMNS[:3]) for rows in (read_either(target), table))
        if (earlier > now.reindex(earlier.index, fill_value=0)).any():
            raise InputError(
                f"{target} holds answers that this export lacks. Choose another --out."
            )
    write_atomic(target, to_csv(table))
    return target
