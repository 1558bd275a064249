"""A notebook's run: parameters on the way in; tables, figures and a report on the way out."""

from __future__ import annotations

import contextlib
import html
import importlib.metadata
import json
import platform
import sys
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from .._cache import digest
from .._errors import JndkitWarning
from .._files import file_name, sha256, write_atomic
from .._version import __version__
from ..measures._registry import CLASSICAL, PAPER_MEASURES, requested
from ..responses._cleaning import matched
from ..responses._sheets import to_csv
from ..responses._table import COLUMNS, is_simulated
from ..study import Study, load_study
from . import _html, _parameters
from ._tables import Printed

QUICK_NETWORK = "timm/resnet18.a1_in1k"
_LIBRARIES = "numpy scipy pandas scikit-image pot lifelines torch torchvision timm matplotlib"
_OPTIONAL = "cvvdp piq plenoptic flip-evaluator"
_SHORT_TABLE = 20


class Run:
    """What one notebook reads and writes.

    Give it the notebook's parameters as they came. `table`, `figure` and `say` each show a result
    and keep it for `<out>/<folder>/`, and `finish` writes the report and the provenance there.
    `folder` is by default the study's name.
    """

    def __init__(
        self,
        notebook: str,
        study: Any,
        out: Any = "results",
        *,
        responses: Any = None,
        measures: Any = None,
        network: Any = None,
        quick: Any = False,
        download: Any = False,
        device: str = "auto",
        scheduler: Any = None,
        folder: str | None = None,
    ) -> None:
        self._notebook, self._items, self._files = notebook, list[dict[str, Any]](), set[str]()
        self._inputs: dict[str, Any] = {}
        warnings.showwarning = self._show_warning
        self.quick = _parameters.flag("quick", quick)
        self.download = _parameters.flag("download", download)
        self.network = _parameters.text(network) or (QUICK_NETWORK if self.quick else None)
        self.device = device
        self.study: Study = load_study(_parameters.text(study), self.network, device)
        self.own_measures = requested(named) if (named := _parameters.names(measures)) else {}
        self.measures = self.own_measures or requested(CLASSICAL if self.quick else PAPER_MEASURES)
        self.compute = {"device": device, "client": _parameters.text(scheduler)}
        self._title = folder.capitalize() if folder else self.study.title
        out = _parameters.text(out) or "results"
        self.folder = Path(out).expanduser().resolve() / (folder or self.study.name)
        self._source = _parameters.text(responses)

    @cached_property
    def responses(self) -> pd.DataFrame:
        """The `responses` file, or else the study's own answers."""
        table = matched(self.study, self._source)
        self._inputs["responses"] = "simulated" if is_simulated(table) else "human"
        self._inputs["responses_sha256"] = digest(to_csv(table[COLUMNS]))
        return table

    def say(self, text: str) -> None:
        """A finding, as plain text."""
        self._items.append({"kind": "text", "text": text})
        _display(
            "text/html", f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(text)}</p>', text
        )

    def table(self, name: str, table: pd.DataFrame, caption: str, typeset: bool = False) -> None:
        """Write `tables/<name>.csv`; with `typeset`, Markdown and LaTeX too."""
        file = f"tables/{file_name(name)}"
        self._write(f"{file}.csv", to_csv(table))
        printed = Printed(table if typeset else table.head(_html.MOST_ROWS), caption)
        if typeset:
            self._write(f"{file}.md", printed.markdown())
            self._write(f"{file}.tex", printed.latex())
        self._note_network(table)
        shown, kept = (
            _html.table_html(printed, min(rows, len(table)), len(table), f"{file}.csv")
            for rows in (len(table) if typeset else _SHORT_TABLE, _html.MOST_ROWS)
        )
        long = len(table) > _SHORT_TABLE and not typeset
        self._items.append({"kind": "table", "text": printed.caption, "html": kept, "long": long})
        _display("text/html", shown, printed.caption)

    def figure(self, name: str, figure: Any, caption: str) -> None:
        """Write `figures/<name>` as PNG and PDF. A list of pages gets `_2`, `_3` and so on."""
        from ..plots._style import rendered

        for page, sheet in enumerate(figure if isinstance(figure, list) else [figure], start=1):
            file = f"figures/{file_name(name)}" + (f"_{page}" if page > 1 else "")
            drawn = sheet() if callable(sheet) else sheet
            if (source := getattr(drawn, "_source", None)) is not None:
                self._note_network(source)
            png, pdf = rendered(drawn)
            self._write(f"{file}.png", png)
            self._write(f"{file}.pdf", pdf)
            self._items.append({"kind": "figure", "text": caption, "file": f"{file}.png"})
            picture = (
                f'<img src="{_html.png_address(png)}" width="860" alt="{html.escape(caption)}">'
            )
            _display("text/html", f"{picture}<p>{html.escape(caption)}</p>", caption)

    def finish(self) -> None:
        """Write `provenance.json` and `report.html`, from every notebook run on the same inputs."""
        record = self.folder / ".notebooks" / f"{self._notebook}.json"
        if record.exists():
            for stale in set(json.loads(record.read_text())["files"]) - self._files:
                if Path(stale).parts[:-1] in (("tables",), ("figures",)):
                    (self.folder / stale).unlink(missing_ok=True)
        inputs = self._inputs | {"seed": self.study.seed, "study_sha256": _study_hashes(self.study)}
        own = {"inputs": inputs, "items": self._items, "files": sorted(self._files)}
        write_atomic(record, json.dumps(own))

        provenance: dict[str, Any] = {"study": self.study.name, "network": None}
        sections, warned = [], set()
        for file in sorted(record.parent.glob("*.json")):
            part = json.loads(file.read_text())
            shared = set(part["inputs"]) & set(inputs) - {"network"}
            if any(part["inputs"][key] != inputs[key] for key in shared):
                continue
            provenance |= part["inputs"]
            items = [item for item in part["items"] if item["text"] not in warned]
            warned |= {item["text"] for item in items if item["kind"] == "warning"}
            title = file.stem[3:].replace("_", " ").capitalize()
            sections.append(
                {"title": title, "items": list(filter(None, map(self._inlined, items)))}
            )
        provenance["versions"] = versions()
        write_atomic(self.folder / "provenance.json", json.dumps(provenance, indent=1) + "\n")
        write_atomic(
            self.folder / "report.html", _html.report_html(self._title, sections, provenance)
        )
        text = f"Wrote {self.folder / 'report.html'}"
        _display("text/plain", text, text)

    def _note_network(self, table: pd.DataFrame) -> None:
        if "network" in table and (used := [name for name in table["network"].dropna() if name]):
            self._inputs["network"] = used[0]

    def _inlined(self, item: dict[str, Any]) -> dict[str, Any] | None:
        if item["kind"] != "figure":
            return item
        file = self.folder / item["file"]
        return item | {"address": _html.png_address(file.read_bytes())} if file.exists() else None

    def _write(self, name: str, content: bytes | str) -> None:
        write_atomic(self.folder / name, content)
        self._files.add(name)

    def _show_warning(self, message: Any, category: type[Warning], *rest: Any, **more: Any) -> None:
        item = {"kind": "warning", "text": str(message)}
        if not issubclass(category, JndkitWarning):
            print(f"{category.__name__}: {message}", file=sys.stderr)
        elif item not in self._items:
            self._items.append(item)
            print(f"Warning: {message}", file=sys.stderr)


def _display(mime: str, content: str, plain: str) -> None:
    from IPython.display import display

    display({"text/plain": plain, mime: content}, raw=True)


def _study_hashes(study: Study) -> dict[str, str]:
    assert study._folder is not None
    if study._hash:
        return {"study.toml": sha256(study._folder / "study.toml"), "stimuli": study._hash}
    return {str(file): sha256(study._folder / file) for file in study._sources}


def versions() -> dict[str, str]:
    found = {"jndkit": __version__, "python": platform.python_version()}
    for name in f"{_LIBRARIES} {_OPTIONAL}".split():
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found
