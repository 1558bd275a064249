"""A results folder. It holds one run: what was made with other settings is taken out of it."""

import json
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel

from ..core import InputError, sha256, write_atomic
from ..core.freshness import versions
from . import html, locks

STAGES = ("01_stimuli", "02_cleaning", "03_distances", "04_censored_analysis", "05_figures")
# The notebooks of one run agree on each of these that they depend on.
_SHARED = """code study_sha256 rays_sha256 responses_sha256 measures network network_sha256
    recompute_attacks"""
_RESULTS = [("tables",), ("figures",), ("stimuli",)]  # the only places that files are taken from


class Record(BaseModel):
    """What one notebook has done, as kept in `.notebooks/`."""

    inputs: dict[str, Any]
    items: list[dict[str, Any]] = []  # text, warnings, tables and figures, as they were shown
    written: dict[str, str] = {}  # each file's hash
    read: dict[str, str | None] = {}  # earlier stages' tables, and their hashes; None if made anew
    finished: bool = False

    def agrees(self, other: "Record") -> bool:
        both = set(_SHARED.split()) & self.inputs.keys() & other.inputs.keys()
        return "code" in both and all(self.inputs[key] == other.inputs[key] for key in both)

    def texts(self, key: str, value: Any) -> list[str]:
        return [item["text"] for item in self.items if item.get(key) == value]


def records(folder: Path) -> dict[str, Record]:
    files = sorted((folder / ".notebooks").glob("*.json"))
    return {file.stem: Record.model_validate_json(file.read_bytes()) for file in files}


def current(folder: Path, settings: Record | None = None) -> dict[str, Record]:
    """The records that are current by the rule of `core.freshness`.

    Each was made with the software and inputs of `settings`, from earlier tables that are current
    themselves and have not changed since.
    """
    found: dict[str, Record] = {}
    for name, record in records(folder).items():
        fresh = all(table_hash(folder, found, file) == h for file, h in record.read.items())
        if fresh and record.agrees(settings or record):
            found[name] = record
    return found


def table_hash(folder: Path, kept: dict[str, Record], file: str) -> str | None:
    """Of a file as it is now, with any edit by hand. None if none of `kept` wrote it."""
    listed = any(file in record.written for record in kept.values())
    return sha256(folder / file) if listed and (folder / file).exists() else None


def steady(folder: Path) -> AbstractContextManager[object]:
    """Within this block no other notebook changes a record, in this folder or one beside it."""
    return FileLock(folder.parent / ".lock") if folder.exists() else nullcontext()


def save(folder: Path, name: str, record: Record, starting: bool) -> None:
    """Store a notebook's record, and take out what no longer belongs to the run."""
    folder.mkdir(parents=True, exist_ok=True)
    with steady(folder):
        _save(folder, name, record, starting)


def _save(folder: Path, name: str, record: Record, starting: bool) -> None:
    if not starting and name not in current(folder):
        raise InputError(
            f"Since {name} began, another notebook has changed what it rests on in {folder}. Run "
            "all its cells again."
        )
    locks.hold(folder, name)
    gone = [
        other
        for other, old in records(folder).items()
        if (starting if other == name else not old.agrees(record))
    ]
    for other in gone:
        locks.refuse_if_running(folder, other)
    for other in gone:
        _remove(folder, other, executed_too=other != name)
    write_atomic(folder / ".notebooks" / f"{name}.json", record.model_dump_json())
    if record.finished:  # until now, the tables that later stages read might yet come out the same
        for other in records(folder).keys() - current(folder).keys() - {name}:
            _remove(folder, other, executed_too=True)
    if gone or starting or record.finished:
        _publish(folder)
    if record.finished:
        locks.release(folder, name)


def _remove(folder: Path, name: str, executed_too: bool) -> None:
    """Edited files, and a reader's answers, are never deleted: they move to `replaced/`."""
    for file, known in records(folder)[name].written.items():
        if Path(file).parts[:-1] in _RESULTS and (folder / file).exists():
            if (now := sha256(folder / file)) != known or file == "tables/my_responses.csv":
                kept = folder / "replaced" / f"{now[:8]}_{Path(file).name}"
                write_atomic(kept, (folder / file).read_bytes())
            (folder / file).unlink()
    if executed_too:
        (folder / "notebooks" / f"{name}.ipynb").unlink(missing_ok=True)
    (folder / ".notebooks" / f"{name}.json").unlink()


def _summary(folder: Path) -> dict[str, Any]:
    every = current(folder)
    done = {name: record for name, record in every.items() if record.finished}
    provenance: dict[str, Any] = {"network": None}
    for record in every.values():
        provenance |= record.inputs
    provenance["network"] = provenance["network"] or provenance.get("attack_network")
    provenance["quick"] = any(record.inputs["quick"] for record in every.values())
    provenance["stages"] = list(done)
    expected = (
        [*STAGES, *every]
        if provenance.get("study") == folder.name and "12_judged_pairs" not in every
        else every
    )
    return {
        "folder": folder.name,
        "title": provenance.pop("title", folder.name),
        "provenance": provenance,
        "lacking": [name for name in dict.fromkeys(expected) if name not in done],
        "findings": [text for record in done.values() for text in record.texts("headline", True)],
        "done": done,
    }


def _publish(folder: Path) -> None:
    summary, sections, warned = _summary(folder), [], set[str]()
    summary["provenance"]["versions"] = versions()
    for name, record in summary["done"].items():
        items = [item for item in record.items if item["text"] not in warned]
        warned.update(record.texts("kind", "warning"))
        for item in items:
            if item["kind"] == "figure" and (file := folder / item["file"]).exists():
                item["address"] = html.png_address(file.read_bytes())
        sections.append(
            {"title": name.partition("_")[2].replace("_", " ").capitalize(), "items": items}
        )
    write_atomic(folder / "provenance.json", json.dumps(summary["provenance"], indent=1) + "\n")
    write_atomic(folder / "report.html", html.page("report", sections=sections, **summary))

    index = folder.parent / "index.html"
    if not index.exists() or b'content="jndkit"' in index.read_bytes():  # never somebody's own page
        reports = [_summary(kept.parent) for kept in sorted(folder.parent.glob("*/.notebooks"))]
        reports.sort(key=lambda report: min(report["done"], default="9"))
        write_atomic(index, html.page("index", title="jndkit: results", reports=reports))
