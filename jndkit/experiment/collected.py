"""The answers that a study folder has collected, and their export."""

import csv
import io
import itertools
import json
import warnings
from pathlib import Path

import pandas as pd

from ..core import DATA, InputError, PathLike, read_text, sha256, to_csv, warn, write_atomic
from ..responses.answers import KEY
from ..responses.either import holds_trials, read_either
from ..study import Study
from ..study.cleaning import PROGRESS
from ..study.folder import find_folder, load_study, settings_of
from . import database
from .admission import TRY_OUT, UNFINISHED, is_try_out, nobody_is_left, reasons_in
from .decisions import read_decisions

EXPORT = "responses.csv"
_EDITED = "is not as jndkit exported it"
_EXPORT_HASHES = ".exports.json"  # by a file's name, the hash of each export that was written to it


def has_files(folder: Path) -> bool:
    """Whether lab machines have saved anything into `responses/`."""
    return any(entry.is_file() for entry in (folder / "responses").glob("[!.]*"))


def collected_answers(folder: Path, columns: dict[str, str]) -> pd.DataFrame | None:
    """The server's answers, and the files that lab machines saved into `responses/`."""
    table = _stored_answers(folder, columns)
    export = folder / EXPORT
    if table is None:
        started = database.enrolled(folder)
        if started and not export.exists():
            raise nobody_is_left(TRY_OUT if is_try_out(name) else UNFINISHED for name in started)
    elif export.exists() and was_edited(folder, export, table):
        warn(
            f"{export} {_EDITED}, and is not analysed: the study's answers are those in "
            f"{database.FILE} and responses/. To analyse your edit, pass that file as the "
            "responses."
        )
    return table


def _stored_answers(folder: Path, columns: dict[str, str]) -> pd.DataFrame | None:
    served = database.read_answers(folder)
    if served is not None and served.empty:
        served = None
    if not has_files(folder):
        return served
    saved = read_either(folder / "responses", columns)
    if served is None:
        return saved
    if holds_trials(served) != holds_trials(saved):
        raise InputError(
            f"{folder}: {database.FILE} and responses/ hold answers to different tasks. Move "
            "responses/ away, and analyse it with --responses."
        )
    return pd.concat([served, saved], ignore_index=True)


def exported_table(study: Study) -> pd.DataFrame:
    """Every answer that the study holds."""
    return with_left_out(study, read_either(study.responses))


def with_left_out(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """For other software, the column `left_out` says who stays out of jndkit's analysis."""
    reasons = reasons_in(study, table, read_decisions(study.folder))
    if not reasons and not set(PROGRESS) <= set(table.columns):
        return table
    return table.assign(left_out=[reasons.get(person, "") for person in table["participant"]])


def export(study: PathLike, file: PathLike | None = None) -> Path:
    """Write the collected answers as CSV, by default to `responses.csv` in the study's folder.

    A file that was edited by hand is left as it is, and the export is written beside it.
    """
    folder = find_folder(study)
    is_bundled = folder.parent == DATA
    if file:
        asked = Path(file)
    elif is_bundled:
        asked = Path(f"{folder.name}-responses.csv")
    else:
        asked = folder / EXPORT
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", f".* {_EDITED}")  # it is said below, with what was done
        table = exported_table(load_study(study))
    if asked.resolve() == _file_of_answers(folder):
        return asked  # it is what the study reads, so it holds every answer already
    if asked.exists():
        _refuse_to_lose_answers(asked, table)
    target = _first_that_is_unedited(folder, asked, table)
    if target != asked:
        warn(f"{asked} {_EDITED}, so it is left as it is. Wrote {target}.")
    write_atomic(target, to_csv(table))
    if not is_bundled:
        remember_export(folder, target)
    return target


def _file_of_answers(folder: Path) -> Path | None:
    """The one file that the study reads its answers from, if it has such a file."""
    source = settings_of(folder).responses
    if source.file:
        return (folder / source.file).resolve()
    if source.simulate or _stored_answers(folder, source.columns) is not None:
        return None
    return folder / EXPORT


def _refuse_to_lose_answers(file: Path, table: pd.DataFrame) -> None:
    in_the_file = read_either(file).value_counts(KEY)
    in_the_export = table.value_counts(KEY).reindex(in_the_file.index, fill_value=0)
    if (in_the_file > in_the_export).any():
        raise InputError(f"{file} holds answers that this export lacks. Choose another --out.")


def _first_that_is_unedited(folder: Path, asked: Path, table: pd.DataFrame) -> Path:
    """`responses.csv`, or else `responses-2.csv`, and so on."""
    target = asked
    numbers = itertools.count(2)
    while target.exists() and was_edited(folder, target, table):
        target = asked.with_stem(f"{asked.stem}-{next(numbers)}")
    return target


def was_edited(folder: Path, file: Path, answers: pd.DataFrame) -> bool:
    """Whether a file differs from what jndkit exported to it."""
    hashes = export_hashes(folder)
    if file.name in hashes:
        return sha256(file) not in hashes[file.name]
    # Nothing is on record, so it counts as an export if each of its rows could be one.
    old_rows = list(csv.DictReader(io.StringIO(read_text(file))))
    if not old_rows:
        return False
    columns = [name for name in old_rows[0] if name != "left_out"]
    new_rows = csv.DictReader(io.StringIO(to_csv(read_either(answers))))
    possible = {tuple(row.get(name) for name in columns) for row in new_rows}
    return any(tuple(str(row[name]) for name in columns) not in possible for row in old_rows)


def export_hashes(folder: Path) -> dict[str, list[str]]:
    file = folder / _EXPORT_HASHES
    return json.loads(read_text(file)) if file.exists() else {}


def remember_export(folder: Path, file: Path) -> None:
    hashes = export_hashes(folder)
    hashes[file.name] = sorted({*hashes.get(file.name, []), sha256(file)})
    write_atomic(folder / _EXPORT_HASHES, json.dumps(hashes, indent=1))
