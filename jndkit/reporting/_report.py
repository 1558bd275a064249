"""A results folder's report, provenance and references, and the index of all the reports."""

import json
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ..core import write_atomic
from ..core.freshness import versions
from . import _numbering, _references, html
from .record import RECORDS, STAGES, Item, Record, current

_OURS = b'content="jndkit"'  # every page that jndkit writes names it as its generator
_FORMATS = {".csv": "CSV", ".md": "Markdown", ".tex": "LaTeX", ".png": "PNG", ".pdf": "PDF"}


@dataclass(frozen=True)
class Entry:
    """An item in its place in a report. Only a table or a figure has more than the item."""

    item: Item
    name: str = ""  # of its files
    downloads: tuple[tuple[str, str], ...] = ()  # each file's format and path

    @property
    def anchor(self) -> str:
        return f"{self.item['kind']}-{self.name}"

    @property
    def label(self) -> str:
        """Such as "Table 2". It is empty unless one of the papers numbers this result."""
        return _numbering.label(self.name)

    @property
    def is_in_contents(self) -> bool:
        return bool(self.name) and "(Continued.)" not in self.item["text"]

    @property
    def summary(self) -> str:
        """The first sentence of its caption."""
        caption = self.item["text"].removeprefix(f"{self.label}. ")
        return re.split(r"(?<=\.) ", caption)[0]


@dataclass(frozen=True)
class Section:
    """What one notebook showed."""

    notebook: str
    entries: list[Entry]

    @property
    def title(self) -> str:
        return self.notebook.partition("_")[2].replace("_", " ").capitalize()


@dataclass(frozen=True)
class Report:
    """A results folder, as its current records describe it."""

    folder: Path
    title: str
    provenance: dict[str, Any]
    finished: dict[str, Record]
    lacking: list[str]  # the notebooks that it needs, and that have not finished
    sections: list[Section]
    paper: _references.Reference | None  # the one that it regenerates

    @property
    def findings(self) -> list[str]:
        return [text for record in self.finished.values() for text in record.headlines()]

    @property
    def numbered(self) -> list[Entry]:
        """The tables and figures that have a number in a paper: tables first, and in order."""
        entries = [entry for section in self.sections for entry in section.entries if entry.label]
        return sorted(entries, key=lambda entry: (entry.item["kind"] != "table", entry.label))

    def picture(self, item: Item) -> str:
        """A figure as an address that holds it, so that the report can be sent as one file."""
        file = self.folder / item["file"]
        return html.png_address(file.read_bytes()) if file.exists() else ""


def publish(folder: Path) -> None:
    """Write the folder's report, provenance and references, and the index beside the folder."""
    report = read_report(folder)
    provenance = json.dumps(report.provenance | {"versions": versions()}, indent=1)
    write_atomic(folder / "provenance.json", provenance + "\n")

    references = _references.of_run(report.finished, str(report.provenance["network"]))
    bibliography = _references.bibliography(references)
    write_atomic(folder / "references.bib", bibliography)

    index = folder.parent / "index.html"
    index_is_ours = not index.exists() or _OURS in index.read_bytes()
    page = html.page(
        "report",
        title=report.title,
        report=report,
        provenance=provenance,
        references=references,
        bibliography=bibliography,
        has_index=index_is_ours,
    )
    write_atomic(folder / "report.html", page)
    if index_is_ours:
        write_atomic(index, _index_of(folder.parent))


def read_report(folder: Path) -> Report:
    begun = current(folder)
    finished = {name: record for name, record in begun.items() if record.finished}

    provenance: dict[str, Any] = {"network": None}
    for record in begun.values():
        provenance.update(record.inputs)
    provenance["network"] = provenance["network"] or provenance.get("attack_network")
    provenance["quick"] = any(record.inputs["quick"] for record in begun.values())
    provenance["stages"] = list(finished)
    title = provenance.pop("title", folder.name)

    needed = list(begun)
    # A study's own folder needs the five stages, unless it is a study of fixed pairs.
    if provenance.get("study") == folder.name and "12_judged_pairs" not in begun:
        needed = [*STAGES, *(name for name in begun if name not in STAGES)]
    lacking = [name for name in needed if name not in finished]

    paper = None
    if "08_doppelgangers" in begun:
        paper = _references.works()["kamberov2025"].reference()
        title = f"Kamberov (2025): {title}"
    elif provenance.get("study") == folder.name == "sen2020":
        paper = _references.works()["sen2020"].reference()
    return Report(folder, title, provenance, finished, lacking, _sections(finished), paper)


def _sections(finished: dict[str, Record]) -> list[Section]:
    """A warning that several notebooks gave is in the first one's section only."""
    sections = []
    warned: set[str] = set()
    for notebook, record in finished.items():
        items = [item for item in record.items if item["text"] not in warned]
        sections.append(Section(notebook, [_entry(item, record) for item in items]))
        warned.update(record.warnings())
    return sections


def _entry(item: Item, record: Record) -> Entry:
    if "file" not in item:
        return Entry(item)
    file = PurePosixPath(item["file"])
    files = {name: str(file.with_suffix(suffix)) for suffix, name in _FORMATS.items()}
    downloads = tuple((name, path) for name, path in files.items() if path in record.written)
    return Entry(item, file.stem, downloads)


def _index_of(out: Path) -> str:
    reports = [read_report(found.parent) for found in sorted(out.glob(f"*/{RECORDS}"))]
    # In the order of their first notebooks. A report with none comes last.
    reports.sort(key=lambda report: min(report.finished, default="99"))
    return html.page(
        "index",
        title="jndkit: results",
        papers=[report for report in reports if report.paper],
        others=[report for report in reports if not report.paper],
    )
