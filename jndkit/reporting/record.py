"""The record that each notebook keeps of its work, and the rule for when that work is current."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NotRequired

from filelock import FileLock
from pydantic import BaseModel
from typing_extensions import TypedDict  # before Python 3.12, pydantic cannot check typing's own

from ..core import sha256

STIMULI = "01_stimuli"
STAGES = (STIMULI, "02_cleaning", "03_distances", "04_censored_analysis", "05_figures")
RECORDS = ".notebooks"  # their place in a results folder

# The notebooks of one run agree on each of these inputs that they depend on.
_SHARED_INPUTS = {
    "code",
    "study_sha256",
    "rays_sha256",
    "responses_sha256",
    "measures",
    "network",
    "network_sha256",
    "recompute_attacks",
}


class Item(TypedDict):
    """One thing that a notebook showed."""

    kind: str  # "text", "warning", "table" or "figure"
    text: str  # the sentence, or the caption
    headline: NotRequired[bool]  # whether the sentence opens the report
    file: NotRequired[str]  # a table's CSV or a figure's PNG, within the results folder
    html: NotRequired[str]  # a table as the report shows it
    long: NotRequired[bool]  # whether the report folds the table away
    cell: NotRequired[str | None]  # in JupyterLab, the cell that showed it
    execution: NotRequired[str | None]  # and which run of that cell it was


class Record(BaseModel):
    """What one notebook has done."""

    inputs: dict[str, Any]  # see `Setup.inputs`
    items: list[Item] = []  # in the order in which they were shown
    written: dict[str, str] = {}  # each file's hash
    read: dict[str, str | None] = {}  # earlier stages' tables, and their hashes; None if made anew
    cited_data: list[str] = []  # names of sets of human data
    cited_measures: list[str] = []
    finished: bool = False

    def agrees(self, other: "Record") -> bool:
        """Whether the two can belong to one run."""
        both = _SHARED_INPUTS & self.inputs.keys() & other.inputs.keys()
        return "code" in both and all(self.inputs[key] == other.inputs[key] for key in both)

    def headlines(self) -> list[str]:
        return [item["text"] for item in self.items if item.get("headline")]

    def warnings(self) -> list[str]:
        return [item["text"] for item in self.items if item["kind"] == "warning"]


def records(folder: Path) -> dict[str, Record]:
    """Every record in a results folder, by its notebook's name and in the notebooks' order."""
    files = sorted((folder / RECORDS).glob("*.json"))
    return {file.stem: Record.model_validate_json(file.read_bytes()) for file in files}


def current(folder: Path, settings: Record | None = None) -> dict[str, Record]:
    """The records that are current by the rule of `core.freshness`.

    Each was made with the software and inputs of `settings`, from earlier tables that are current
    themselves and have not changed since.
    """
    found: dict[str, Record] = {}
    for name, record in records(folder).items():
        tables_are_as_read = all(
            table_hash(folder, found, file) == as_read for file, as_read in record.read.items()
        )
        if tables_are_as_read and record.agrees(settings or record):
            found[name] = record
    return found


def table_hash(folder: Path, writers: dict[str, Record], file: str) -> str | None:
    """Of a file as it is now, with any edit by hand. None if none of `writers` wrote it."""
    was_written = any(file in record.written for record in writers.values())
    if was_written and (folder / file).exists():
        return sha256(folder / file)
    return None


def steady(folder: Path) -> AbstractContextManager[object]:
    """Within this block no other notebook changes a record, in this folder or one beside it."""
    return FileLock(folder.parent / ".lock") if folder.exists() else nullcontext()
