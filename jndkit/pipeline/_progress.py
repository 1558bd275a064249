"""What a run is doing: one line that is rewritten in a terminal, or lines for a log."""

import contextlib
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from tqdm import tqdm

from ._plan import Step

_SECONDS_BETWEEN_LINES = 20  # where standard error is no terminal


class Progress:
    """Says on standard error when each step begins and ends, and how far it has counted."""

    def __init__(self, steps: list[Step]) -> None:
        self._steps = steps
        self._count_files: dict[Step, Path] = {}  # of the steps that are running
        self._in_terminal = sys.stderr.isatty()
        self._line = tqdm(bar_format="{desc}", leave=False, disable=not self._in_terminal)
        self._last_said = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._line.close()

    def skip(self, step: Step) -> None:
        self._say(f"{self._label(step)} is unchanged")

    @contextlib.contextmanager
    def running(self, step: Step, count_file: Path) -> Iterator[None]:
        """In `count_file`, the step's kernel counts through its long work."""
        start = time.monotonic()
        if not self._in_terminal:
            self._say(f"{self._label(step)} ...")
        self._count_files[step] = count_file
        yield
        del self._count_files[step]
        self._say(f"{self._label(step)} took {time.monotonic() - start:.0f} s")

    def aside(self) -> contextlib.AbstractContextManager[None]:
        """A block for other output, which would otherwise run into the line."""
        return tqdm.external_write_mode(sys.stderr)

    def show(self) -> None:
        running = list(self._count_files.items())  # a copy, since other threads change it
        line = " | ".join(_doing(step, file) for step, file in running)
        if self._in_terminal:
            self._line.set_description_str(line)
        elif running and time.monotonic() - self._last_said > _SECONDS_BETWEEN_LINES:
            self._last_said = time.monotonic()
            self._say(line)

    def _label(self, step: Step) -> str:
        number = self._steps.index(step) + 1
        return f"[{number}/{len(self._steps)}] {step.folder.name}: {step.notebook}"

    def _say(self, line: str) -> None:
        tqdm.write(line, file=sys.stderr)


def _doing(step: Step, count_file: Path) -> str:
    name = f"{step.folder.name}: {step.notebook}"
    try:
        count, _ = json.loads(count_file.read_bytes())
    except (OSError, ValueError):  # it has not counted yet, is writing just now, or has finished
        return name
    return f"{name} ({count})" if count else name
