"""A study of fixed pairs: each attack is a direction whose scale 1 is the attacked image itself."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..core import InputError, PathLike, listing, warn, write_atomic
from ..core.display import Display
from ..core.files import file_name
from ..core.pixels import to_png
from ..stimuli import project
from ..study.recipe import MAX_SIDE
from .new import THREE_FIT_A_LAPTOP, new_study

_TRIALS = 180  # about ten minutes


def repeats_for(pairs: int) -> int:
    return int(np.clip(_TRIALS // pairs, 1, 20))


def pair_study(
    folder: PathLike, pairs: Iterable[tuple[str, str, np.ndarray, np.ndarray]], display: Display
) -> Path:
    """From (picture's name, attack's name, clean image, attacked image). It has catch trials."""
    if display.magnification % 1:
        raise InputError("A study shows whole pixels, so its magnification must be a whole number.")
    with tempfile.TemporaryDirectory() as scratch:
        files: dict[str, Path] = {}
        own: dict[tuple[str, str], Path] = {}
        same, rounded, side = [], False, 0
        for image, attack, *pair in pairs:
            first, second = (project(one.astype(float)) for one in pair)
            rounded |= not np.array_equal(second, pair[1])
            if np.array_equal(first, second):
                same.append(f"{image} by {attack}")
                continue
            if image not in files:
                name = file_name(image)[:90]
                clash = any(file.stem.casefold() == name.casefold() for file in files.values())
                files[image] = Path(scratch) / f"{name}{f'_{len(files)}' * clash}.png"
                write_atomic(files[image], to_png(first))
            own[files[image].stem, attack] = frames = Path(scratch) / f"pair{len(own)}" / "attack"
            write_atomic(frames / "1.png", to_png(second))
            side = max(side, *first.shape[:2])
        if not own:
            raise InputError("No pair differs in its 8-bit pixels, so there is nothing to judge.")
        if same:
            warn(f"Pairs that do not differ in 8 bits are left out of the study: {listing(same)}.")
        if rounded:
            warn("A screen shows 8 bits, so the study's attacks are rounded.")
        if side * display.magnification > THREE_FIT_A_LAPTOP:
            warn(
                f"Three pictures of {side * display.magnification:g} pixels stand side by side, "
                "which needs more than a laptop's screen. Shrinking would change them."
            )
        settings = {"scales": [1], "repeats": repeats_for(len(own)), "order": "per_participant"}
        settings |= {"magnification": int(display.magnification), **dict(display.screen)}
        options = {"directions": [], "own": own, "max_side": MAX_SIDE, "settings": settings}
        return new_study(folder, list(files.values()), task="forced-choice", **options)  # type: ignore[arg-type]
