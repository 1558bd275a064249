"""Setting a participant aside, taking them back, and erasing them."""

import csv
import io
import warnings
from pathlib import Path

import pandas as pd

from ..core import DATA, InputError, PathLike, choices, read_text, sha256, warn, write_atomic
from ..responses.either import read_either
from ..study import Study, load_study
from ..study.folder import find_folder, settings_of
from . import collected, database
from .admission import reasons_in
from .decisions import ERASED, KEPT, SET_ASIDE, made_today, read_decisions, write_decisions
from .runs import kappa_file


def set_aside(study: PathLike, participant: str, reason: str = "") -> None:
    """Leave a participant out of every analysis. Their answers stay where they are."""
    folder = _own_folder(study)
    _answers_with(load_study(folder), folder, participant)
    others = [made for made in read_decisions(folder) if made.participant != participant]
    write_decisions(folder, [*others, made_today(participant, SET_ASIDE, reason.strip())])


def take_back(study: PathLike, participant: str) -> None:
    """Undo `set_aside`. For a try-out or somebody unfinished, overrule what leaves them out."""
    folder = _own_folder(study)
    loaded = load_study(folder)
    answers = _answers_with(loaded, folder, participant)
    decisions = read_decisions(folder)
    others = [made for made in decisions if made.participant != participant]
    own = [made.decision for made in decisions if made.participant == participant]
    if SET_ASIDE in own:
        write_decisions(folder, others)
    elif participant in reasons_in(loaded, answers, decisions):
        write_decisions(folder, [*others, made_today(participant, KEPT)])
    else:
        raise InputError(
            f"{participant!r} is not set aside, so there is nothing to undo. To keep somebody who "
            "failed the guard rule, change [guard] in study.toml."
        )


def erase(study: PathLike, participant: str) -> list[Path]:
    """Delete a participant from the study's folder, and return the files that held them.

    If one of those cannot be rewritten, nothing is changed. Only a count of the erased is kept.
    """
    folder = _own_folder(study)
    decisions = read_decisions(folder)
    enrolled = database.enrolled(folder)
    people_by_file = {
        file: _people_in(file, columns, participant)
        for file, columns in _files_of_answers(folder).items()
    }
    _refuse_unknown(participant, set(enrolled).union(*people_by_file.values()))
    own_files = [file for file, people in people_by_file.items() if people == {participant}]
    shared_files = {
        file: _without_rows_of(participant, file)
        for file, people in people_by_file.items()
        if participant in people and len(people) > 1
    }

    changed = [*own_files, *shared_files]
    if participant in enrolled:
        database.erase(folder, participant)
        changed.insert(0, folder / database.FILE)
    for file in own_files:
        file.unlink()
        kappa_file(file).unlink(missing_ok=True)
    for file, text in shared_files.items():
        was_an_export = sha256(file) in collected.export_hashes(folder).get(file.name, [])
        write_atomic(file, text)
        if was_an_export:
            collected.remember_export(folder, file)
    others = [made for made in decisions if made.participant != participant]
    write_decisions(folder, [*others, made_today("", ERASED)])
    return changed


def _own_folder(study: PathLike) -> Path:
    folder = find_folder(study)
    if folder.parent == DATA:
        raise InputError(
            f"{study} is bundled with jndkit, and stays as it is. To leave somebody out, name them "
            "in notebook 02."
        )
    return folder


def _answers_with(study: Study, folder: Path, participant: str) -> pd.DataFrame:
    """The study's answers, after a check that it knows this participant."""
    enrolled = database.enrolled(folder)
    try:
        answers = study.responses
    except InputError:
        if not enrolled:
            raise
        answers = pd.DataFrame(columns=["participant", "direction"])  # nobody has answered yet
    _refuse_unknown(participant, {*enrolled, *answers["participant"]})
    return answers


def _refuse_unknown(participant: str, known: set[str]) -> None:
    if participant not in known:
        remedy = choices(participant, sorted(known)) if known else "The study has nobody yet."
        raise InputError(f"No participant has the id {participant!r}. {remedy}")


def _files_of_answers(folder: Path) -> dict[Path, dict[str, str]]:
    """Each file that may hold answers, and what it calls jndkit's columns."""
    exports = [*folder.glob("responses*.csv")]
    exports += [folder / name for name in collected.export_hashes(folder)]
    files: dict[Path, dict[str, str]] = {file: {} for file in exports}

    source = settings_of(folder).responses
    given = [*(folder / "responses").glob("[!.]*")]
    if source.file:
        given += [folder / source.file, *(folder / source.file).glob("[!.]*")]
    files |= dict.fromkeys(given, source.columns)
    return {file: files[file] for file in sorted(files) if file.is_file()}


def _people_in(file: Path, columns: dict[str, str], sought: str) -> set[str]:
    try:
        with warnings.catch_warnings(action="ignore"):  # they are about analysing the file
            return set(read_either(file, columns)["participant"])
    except InputError:
        if file.stem == sought:  # a file without a participant column is named after its own
            return {sought}
        if sought.encode() in file.read_bytes():
            warn(f"{file} is no table of answers, but holds the text {sought!r}. Check it by hand.")
        return set()


def _without_rows_of(participant: str, file: Path) -> str:
    """The text of a CSV file, less one participant's rows."""
    spellings = {participant, f"'{participant}"}  # the quote guards text that looks like a formula
    if file.suffix.lower() in (".csv", ".tsv", ".txt"):
        for separator in ",;\t":
            header, *rows = csv.reader(io.StringIO(read_text(file)), delimiter=separator)
            if "participant" not in header:
                continue
            column = header.index("participant")
            others = [
                row for row in rows if len(row) <= column or row[column].strip() not in spellings
            ]
            text = io.StringIO()
            csv.writer(text, delimiter=separator, lineterminator="\n").writerows([header, *others])
            return text.getvalue()
    raise InputError(
        f"{file} holds {participant!r} among other people, and is no plain CSV that jndkit could "
        "rewrite. Nothing was erased. Delete their rows there by hand, and run this again."
    )
