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
from ..reporting.parameters import flag
from ..reporting.record import RECORDS, Record, current, records, steady
from ._plan import Step

# Names of jndkit's own, and numbers. Anything else may be a user's code or file, or depend on one.
_PLAIN_VALUE = r"timm/[\w.]+|[\w,\s]*|[\d.]+"
# These parameters may be any path: their content is hashed, or they change no result.
_ANY_VALUE = ("study", "responses", "out", "scheduler")
_LEADERBOARD = "07_leaderboard"


class Unchanged:
    """Keeps a fingerprint of each step that has run. `inputs` hashes the study and its answers."""

    def __init__(self, inputs: str) -> None:
        self._key = digest(inputs, software(), os.environ.get("JNDKIT_MIRROR"))

    def note(self, step: Step) -> None:
        """Remember a step that has just run."""
        with steady(step.folder):
            write_atomic(_fingerprint_file(step), self._fingerprint(step))

    def holds(self, step: Step) -> bool:
        """Whether the step may be skipped."""
        noted = _fingerprint_file(step)
        if not noted.exists():
            return False
        with steady(step.folder):  # an earlier notebook may be running
            record = current(step.folder).get(step.notebook)
            return (
                record is not None
                and _hashes_see_all_inputs(step, record)
                and not _has_downloads_to_retry(step)
                and noted.read_text() == self._fingerprint(step)
                and _files_are_as_written(step, record)
            )

    def _fingerprint(self, step: Step) -> str:
        record = records(step.folder)[step.notebook].model_dump_json()
        sets_present = []
        if step.notebook == _LEADERBOARD:
            sets_present = list(datasets.table()["present"])
        rays = None
        if step.waits_for:  # it takes the rays of that step's folder
            earlier = records(step.waits_for.folder)[step.waits_for.notebook]
            rays = earlier.inputs.get("rays_sha256")
        return digest(self._key, sha256(step.source), step.parameters, sets_present, record, rays)


def _fingerprint_file(step: Step) -> Path:
    return step.folder / RECORDS / f"{step.notebook}.fingerprint"


def _hashes_see_all_inputs(step: Step, record: Record) -> bool:
    """They do not see what a user's own function, module or further studies depend on."""
    if os.environ.get("JNDKIT_CACHE") == "off":
        return False
    if step.parameters.get("studies") or "network_sha256" in record.inputs:
        return False
    values = [value for name, value in step.parameters.items() if name not in _ANY_VALUE]
    return all(re.fullmatch(_PLAIN_VALUE, str(value)) for value in values)


def _has_downloads_to_retry(step: Step) -> bool:
    """The leaderboard fetches each licensed set, so one that is absent failed to download."""
    if step.notebook != _LEADERBOARD or flag("quick", step.parameters.get("quick")) or offline():
        return False
    sets = datasets.table()
    licensed = sets[sets["licence"] != "none stated"]
    return not licensed["present"].all()


def _files_are_as_written(step: Step, record: Record) -> bool:
    pages = [step.executed, step.folder / "report.html", step.folder.parent / "index.html"]
    if not all(page.exists() for page in pages):
        return False
    for name, as_written in record.written.items():
        file = step.folder / name
        if not file.exists() or sha256(file) != as_written:
            return False
    return True
