"""Whether a notebook would only write again what it wrote before.

It would if its results are current, as in JupyterLab, and if the notebook itself, its parameters
and the files that it wrote are as they were.
"""

import os
import re
from pathlib import Path

from .. import datasets
from ..core import sha256, write_atomic
from ..core.cache import digest
from ..core.downloads import offline
from ..core.freshness import software
from ..reporting import folder as results
from ..reporting.parameters import flag
from ._plan import Step

# Names of jndkit's own, and numbers. Anything else may be a user's code or file, or depend on one.
_PLAIN = r"timm/[\w.]+|[\w,\s]*|[\d.]+"
_HASHED = ("study", "responses", "out", "scheduler")  # by their content, or of no consequence


class Unchanged:
    """`inputs` is a hash of the run's study and responses."""

    def __init__(self, inputs: str) -> None:
        self._key = digest(inputs, software(), os.environ.get("JNDKIT_MIRROR"))

    def note(self, step: Step) -> None:
        with results.steady(step.folder):
            write_atomic(self._file(step), self._fingerprint(step))

    def holds(self, step: Step) -> bool:
        if not self._file(step).exists():
            return False
        with results.steady(step.folder):  # an earlier notebook may be running
            return self._holds(step)

    def _holds(self, step: Step) -> bool:
        file, record = self._file(step), results.current(step.folder).get(step.notebook)
        if not (record and self._can_tell(step, record)):
            return False
        kept = [step.executed, step.folder / "report.html", step.folder.parent / "index.html"]
        written = {step.folder / name: known for name, known in record.written.items()}
        if not all(path.exists() for path in [*kept, *written]):
            return False
        if file.read_text() != self._fingerprint(step):
            return False
        return all(sha256(path) == known for path, known in written.items())

    def _can_tell(self, step: Step, record: results.Record) -> bool:
        given = {name: value for name, value in step.parameters.items() if name not in _HASHED}
        plain = all(re.fullmatch(_PLAIN, str(value)) for value in given.values())
        own = given.get("studies") or "network_sha256" in record.inputs
        sets = datasets.table()
        wanting = (  # a download that failed is tried again
            step.notebook == "07_leaderboard"
            and not (flag("quick", given.get("quick")) or offline())
            and not (sets["present"] | (sets["licence"] == "none stated")).all()
        )
        return plain and not (own or wanting) and os.environ.get("JNDKIT_CACHE") != "off"

    def _fingerprint(self, step: Step) -> str:
        present = list(datasets.table()["present"]) * (step.notebook == "07_leaderboard")
        record = results.records(step.folder)[step.notebook].model_dump_json()
        rays = None
        if step.waits_for:  # it takes the rays of that step's folder
            earlier = results.records(step.waits_for.folder)[step.waits_for.notebook]
            rays = earlier.inputs.get("rays_sha256")
        return digest(self._key, sha256(step.source), step.parameters, present, record, rays)

    def _file(self, step: Step) -> Path:
        return step.folder / ".notebooks" / f"{step.notebook}.fingerprint"
