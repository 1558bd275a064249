"""Counting through long work: a bar, or a file for the pipeline that runs this notebook."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from .files import write_atomic

T = TypeVar("T")
PROGRESS_FILE = "JNDKIT_PROGRESS_FILE"  # the variable that names the file


def counted(items: Iterable[T], label: str, total: int, unit: str, shown: bool) -> Iterator[T]:
    """The `items`, counted as they pass: "Scoring, ray 3 of 30" has a label, a unit and a total."""
    file = os.environ.get(PROGRESS_FILE)
    if not shown or not file:
        yield from tqdm(items, desc=label, total=total, unit=unit, disable=not shown)
        return
    for done, item in enumerate(items, start=1):
        _report(Path(file), f"{label}, {unit} {done} of {total}", share=done / total)
        yield item
    _report(Path(file), "", share=1)  # or the last count would stand through later work


def _report(file: Path, text: str, share: float) -> None:
    # Windows cannot replace a file that its reader has open. That count is then skipped.
    with contextlib.suppress(PermissionError):
        write_atomic(file, json.dumps([text, share]))
