"""A notebook's run: earlier stages' tables come in; tables, figures and text go out."""

import hashlib
import inspect
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, Self

import pandas as pd

from .. import analysis
from ..core import errors, footnote, listing, marked, read_bytes, sha256, to_csv, write_atomic
from ..core.files import file_name
from ..core.tables import TextTable
from ..measures.measure import Function
from ..measures.requests import Request
from ..responses.answers import COLUMNS
from ..responses.tables import read_table
from ..scoring import Distances, score
from ..stimuli import Ray
from ..study import Cohort, clean
from ..study.cleaning import matched
from . import _cells, _measures, _rays, _stages, html
from . import folder as results
from .conditions import Conditions

STIMULI = results.STAGES[0]
_SHORT_TABLE, _LONG_TABLE = 12, 150  # rows shown in a notebook, and in a report


class Run(Conditions):
    """What one notebook reads and writes.

    A notebook makes one with `from_parameters`. `table`, `figure` and `say` each show a result
    and keep it in `<out>/<folder>/`, and `finish` adds them to the report there. `folder` is by
    default the study's name. `cohort`, `distances` and `kappa` are what earlier stages wrote.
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
        recompute_attacks: Any = False,
    ) -> None:
        errors.issued.clear()
        given = {"responses": responses, "measures": measures, "network": network, "quick": quick}
        given |= {"download": download, "device": device, "scheduler": scheduler}
        super().__init__(study, out, recompute_attacks=recompute_attacks, **given)
        self.folder = self.out / (folder or self.study.name)
        self.inputs["title"] = folder.capitalize() if folder else self.study.title
        self._notebook, self._started = notebook, False
        self._record = results.Record.model_construct(inputs=self.inputs)
        self._as_loaded = self.study  # without the rays of notebook 01
        if notebook != STIMULI and (folder is None or responses is not None):
            self._take_rays()

    @classmethod
    def from_parameters(cls, notebook: str, names: Mapping[str, Any], **fixed: Any) -> Self:
        """The run of a notebook, whose `globals()` are `names`. `fixed` are further arguments."""
        arguments = inspect.signature(cls).parameters.keys() - {"notebook", "folder"}
        given = {name: names[name] for name in arguments & names.keys()}
        return cls(notebook, **given | fixed)

    def keep_rays(self, pictures: Iterable[tuple[str, Mapping[str, Ray]]]) -> None:
        """Make these rays the study's, here and in the later notebooks.

        Each item is a picture's name, and its rays by direction. Only the rays that differ from the
        study's own are written.
        """
        edited = _rays.edited(self._as_loaded, pictures)
        content = _rays.packed(edited)
        self._use_rays(content if edited else None)
        self._write(_rays.FILE, content)
        changed = [" ".join(key) for key in edited if key in self._as_loaded.rays]
        if changed:
            self.warn(
                f"These rays differ from the study's own: {listing(changed)}. Answers that were "
                "given to the study's own do not belong to them."
            )

    def choose(self, functions: Iterable[Function]) -> dict[str, Request]:
        """What to score: the run's measures as these functions define them, and any further ones.

        One of the paper's nine that has no function here is left out. A function that is just as
        jndkit ships it is replaced by the built-in measure.
        """
        chosen = _measures.as_defined(self.measures, functions, lambda: self.classifier.name)
        own = [name for name, request in chosen.items() if callable(request)]
        as_written = [name for name in own if chosen[name] is not self.measures.get(name)]
        if as_written:
            self.say(f"Scored by this notebook's own code, with no cache: {listing(as_written)}.")
        return chosen

    @cached_property
    def thresholds(self) -> pd.DataFrame:
        """`responses`. If those were fitted to trials, the fits as 01b_forced_choice wrote them."""
        files = self._earlier("01b_forced_choice", "fitted") if self.has_trials else []
        return matched(self.study, read_table(files[0], COLUMNS)) if files else self.responses

    @cached_property
    def cohort(self) -> Cohort:
        """The cleaned answers, as 02_cleaning wrote them."""
        if files := self._earlier("02_cleaning", "answers"):
            return _stages.read_cohort(self.study, self.thresholds, *files)
        return clean(self.study, self.thresholds)

    @cached_property
    def distances(self) -> Distances:
        """The scored answers, as 03_distances wrote them."""
        if files := self._earlier("03_distances", "distances", "ladders"):
            return _stages.read_distances(self.study, self.thresholds, *files)
        return score(self.study, self.cohort, self.measures, progress=True, **self.compute)

    @cached_property
    def kappa(self) -> pd.DataFrame:
        """The kappa table, as 04_censored_analysis wrote it."""
        files = self._earlier("04_censored_analysis", "kappa")
        return _stages.read_kappa(*files) if files else analysis.kappa(self.distances)

    def say(self, text: str, headline: bool = False) -> None:
        """A finding, as plain text. A `headline` also opens the report, and is in the index."""
        self._show(_paragraph(text), kind="text", text=text, headline=headline)

    def warn(self, text: str) -> None:
        """A warning, which the report and the command's output repeat."""
        errors.warn(text)

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table, with a column that says so if the answers are simulated."""
        return marked(table, self.simulated)

    def table(
        self,
        name: str,
        table: pd.DataFrame,
        caption: str,
        typeset: bool = False,
        readable: tuple[pd.DataFrame, str] | None = None,
    ) -> None:
        """Write `tables/<name>.csv`; with `typeset`, Markdown and LaTeX too.

        A result's `readable()` is then shown and typeset in the table's place, a column wide.
        """
        file = f"tables/{file_name(name)}"
        self._write(f"{file}.csv", to_csv(table))
        table, caption = readable or (table, caption)
        labelled = _label(name) + caption
        if typeset:
            self._write(f"{file}.md", TextTable(table, labelled).markdown())
            self._write(f"{file}.tex", TextTable(table, caption).latex(narrow=bool(readable)))
        shown, kept = (
            html.table_html(table, labelled, len(table) if typeset else most, f"{file}.csv")
            for most in (_SHORT_TABLE, _LONG_TABLE)
        )
        long = len(table) > _SHORT_TABLE and not typeset
        text = f"{labelled} {footnote(table)}"
        self._show(shown, kind="table", text=text, file=f"{file}.csv", html=kept, long=long)

    def figure(self, name: str, figure: Any, caption: str) -> None:
        """Write `figures/<name>` as PNG and PDF. A list of pages gets `_2`, `_3` and so on."""
        from ..plots.style import rendered

        for number, page in enumerate(figure if isinstance(figure, list) else [figure], start=1):
            file = f"figures/{file_name(name)}" + f"_{number}" * (number > 1)
            png, pdf = rendered(page() if callable(page) else page)
            self._write(f"{file}.png", png)
            self._write(f"{file}.pdf", pdf)
            text = _label(name) + "(Continued.) " * (number > 1) + caption
            picture = f'<img src="{html.png_address(png)}" width="860" alt="{escape(text)}">'
            self._show(picture + _paragraph(text), kind="figure", text=text, file=f"{file}.png")

    def finish(self) -> None:
        """Add this notebook to `report.html`, `provenance.json` and the index of all reports."""
        self._take_warnings()
        self._record.finished = True
        self._save()
        print(f"Wrote {self.folder / 'report.html'}")

    def _earlier(self, stage: str, *names: str) -> list[Path]:
        """An earlier stage's tables, if it made them with these settings."""
        _ = self.judgements  # they are among the settings
        kept, files = results.current(self.folder, self._record), [f"tables/{n}.csv" for n in names]
        hashes = {file: results.table_hash(self.folder, kept, file) for file in files}
        self._record.read |= hashes
        if not all(hashes.values()):
            self._say_not_current(stage, names[0], files[0])
            return []
        if any(kept[stage].written[file] != now for file, now in hashes.items()):
            self.say(f"The table {names[0]} was edited after {stage} wrote it. The edit is used.")
        return [self.folder / file for file in files]

    def _say_not_current(self, stage: str, name: str, file: str) -> None:
        if (self.folder / file).exists():
            why = "was made with other settings, inputs or code"
        else:
            why = "is missing"
        self.say(
            f"The table {name} of {stage} {why}, so it is made afresh here, by jndkit's own rules. "
            f"If you have edited {stage}, run it first."
        )

    def _take_rays(self) -> None:
        """Use the rays that 01_stimuli added or changed, if it ran with these settings."""
        folder = self.out / self.study.name
        with results.steady(folder):
            stimuli = results.records(folder).get(STIMULI)
            content = read_bytes(folder / _rays.FILE) if (folder / _rays.FILE).exists() else None
        if not (stimuli and stimuli.inputs.get("rays_sha256")):
            self._use_rays(None)
        elif content and stimuli.agrees(self._record):
            self._use_rays(content)
        else:
            self._use_rays(None)
            self.say(
                f"The rays that you edited in {STIMULI} were made with other settings, inputs or "
                "code, so the study's own are used here. Run it again to use yours."
            )

    def _use_rays(self, content: bytes | None) -> None:
        self.study = _rays.applied(self._as_loaded, content) if content else self._as_loaded
        self.inputs["rays_sha256"] = hashlib.sha256(content).hexdigest() if content else None

    def _write(self, name: str, content: bytes | str) -> None:
        if not self._started:
            self._save()  # first, so that no file of an earlier run stands beside this one
        write_atomic(self.folder / name, content)
        self._record.written[name] = sha256(self.folder / name)
        self._save()

    def _save(self) -> None:
        results.save(self.folder, self._notebook, self._record, starting=not self._started)
        self._started = True

    def _take_warnings(self) -> None:
        while errors.issued:
            if (
                item := {"kind": "warning", "text": errors.issued.popleft()}
            ) not in self._record.items:
                self._record.items.append(item)

    def _show(self, content: str, **item: Any) -> None:
        from IPython.display import display

        self._take_warnings()
        self._record.items = _cells.with_item(self._record.items, item)
        if self._started:  # if a cell is run again, the report follows
            self._save()
        display({"text/plain": item["text"], "text/html": content}, raw=True)


def _paragraph(text: str) -> str:
    return f'<p class="tex2jax_ignore mathjax_ignore">{escape(text)}</p>'


def _label(name: str) -> str:
    """`table2` is the papers' "Table 2", and `fig5` or `kamberov_fig5` their "Figure 5"."""
    found = re.search(r"(?:^|_)(table|fig)(\d+)$", name)
    return f"{'Table' if found[1] == 'table' else 'Figure'} {found[2]}. " if found else ""
