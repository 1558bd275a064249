"""What a run is doing, and how long it has to go: a line that is rewritten, or lines for a log."""

import contextlib
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from tqdm import tqdm

from ._plan import Step

_BETWEEN_LINES = 20  # seconds, where standard error is no terminal


class Progress:
    def __init__(self, steps: list[Step]) -> None:
        self._steps, self._shares = steps, dict.fromkeys(steps, 0.0)
        self._files: dict[Step, Path] = {}
        self._started = self._said = time.monotonic()
        self._line = tqdm(bar_format="{desc}", leave=False, disable=not sys.stderr.isatty())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._line.close()

    def skip(self, step: Step) -> None:
        del self._shares[step]
        tqdm.write(f"{self._label(step)} is unchanged", sys.stderr)

    @contextlib.contextmanager
    def running(self, step: Step, file: Path) -> Iterator[None]:
        """In `file`, the step's kernel counts through its long work."""
        start = time.monotonic()
        if self._line.disable:
            tqdm.write(f"{self._label(step)} ...", sys.stderr)
        self._files[step] = file
        yield
        del self._files[step]
        self._shares[step] = 1
        tqdm.write(f"{self._label(step)} took {time.monotonic() - start:.0f} s", sys.stderr)

    def aside(self) -> Any:
        """For other output, which would run into the line."""
        return tqdm.external_write_mode(sys.stderr)

    def show(self) -> None:
        doing, now = [], time.monotonic()
        for step, file in list(self._files.items()):
            doing.append(f"{step.folder.name}: {step.notebook}")
            with contextlib.suppress(OSError):  # it has not counted yet, or has just finished
                text, share = json.loads(file.read_bytes())
                doing[-1] += f" ({text})" if text else ""
                self._shares[step] = max(self._shares[step], 0.7 * share)  # more work follows
        shares = list(self._shares.items())
        done = sum(step.weight * share for step, share in shares)
        left = sum(step.weight for step, _ in shares) - done
        if done > left / 10:
            minutes = (now - self._started) * left / done / 60
            doing.insert(0, f"About {max(minutes, 1):.0f} min left")
        if not self._line.disable:
            self._line.set_description_str(" | ".join(doing))
        elif self._files and now - self._said > _BETWEEN_LINES:
            self._said = now
            tqdm.write(" | ".join(doing), sys.stderr)

    def _label(self, step: Step) -> str:
        number = self._steps.index(step) + 1
        return f"[{number}/{len(self._steps)}] {step.folder.name}: {step.notebook}"
