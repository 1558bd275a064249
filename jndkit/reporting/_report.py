"""A results folder's `report.html` and `provenance.json`, and the index of all the reports."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core import write_atomic
from ..core.freshness import versions
from . import html
from .record import RECORDS, STAGES, Item, Record, current

_OURS = b'content="jndkit"'  # every page that jndkit writes names it as its generator


@dataclass(frozen=True)
class Section:
    """What one notebook showed."""

    title: str
    items: list[Item]


@dataclass(frozen=True)
class Report:
    """A results folder, as its current records describe it."""

    folder: Path
    title: str
    provenance: dict[str, Any]
    finished: dict[str, Record]
    lacking: list[str]  # the notebooks that it needs, and that have not finished

    @property
    def findings(self) -> list[str]:
        return [text for record in self.finished.values() for text in record.headlines()]

    def sections(self) -> list[Section]:
        """A warning that several notebooks gave is in the first one's section only."""
        sections = []
        warned: set[str] = set()
        for notebook, record in self.finished.items():
            title = notebook.partition("_")[2].replace("_", " ").capitalize()
            items = [item for item in record.items if item["text"] not in warned]
            sections.append(Section(title, items))
            warned.update(record.warnings())
        return sections

    def picture(self, item: Item) -> str:
        """A figure as an address that holds it, so that the report can be sent as one file."""
        file = self.folder / item["file"]
        return html.png_address(file.read_bytes()) if file.exists() else ""


def publish(folder: Path) -> None:
    """Write the folder's report and provenance, and the index beside the folder."""
    report = read_report(folder)
    provenance = report.provenance | {"versions": versions()}
    write_atomic(folder / "provenance.json", json.dumps(provenance, indent=1) + "\n")
    page = html.page("report", title=report.title, report=report, provenance=provenance)
    write_atomic(folder / "report.html", page)
    _write_index(folder.parent)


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
    return Report(folder, title, provenance, finished, lacking)


def _write_index(out: Path) -> None:
    index = out / "index.html"
    if index.exists() and _OURS not in index.read_bytes():
        return  # somebody's own page
    reports = [read_report(found.parent) for found in sorted(out.glob(f"*/{RECORDS}"))]
    # In the order of their first notebooks. A report with none comes last.
    reports.sort(key=lambda report: min(report.finished, default="99"))
    write_atomic(index, html.page("index", title="jndkit: results", reports=reports))
