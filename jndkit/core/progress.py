"""Counting through long work: a bar, or a file for the pipeline that runs this notebook."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from .files import write_atomic

T = TypeVar("T")
PROGRESS_FILE = "JNDKIT_PROGRESS_FILE"  # the variable that names it


def counted(items: Iterable[T], label: str, total: int, unit: str, shown: bool) -> Iterator[T]:
    if not (shown and (file := os.environ.get(PROGRESS_FILE))):
        yield from tqdm(items, label, total, unit=unit, disable=not shown)
        return
    for done, item in enumerate(items, start=1):
        write_atomic(Path(file), json.dumps([f"{label}, {unit} {done} of {total}", done / total]))
        yield item
    write_atomic(Path(file), json.dumps(["", 1]))  # or the count stands through later work
