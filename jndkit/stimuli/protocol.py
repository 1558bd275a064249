"""Guard trials and the order of trials (the paper's Figure 4)."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from .directions import seeded
from .rays import FrameRay, project

GUARD = "guard"
CATCH = "catch"  # in the column `bound`, it tells a catch trial from the paper's guards

_GUARD_NOISE = 64  # its standard deviation in 8-bit levels, which nobody who looks can miss
_GUARD_LIMIT = 128  # the same as the paper's other rays, so that a guard does not stand out


def guard_ray(picture: np.ndarray, onset: int = 20, seed: int = 0) -> FrameRay:
    """The picture below the scale `onset`, and a very noisy copy from there on."""
    noise = seeded(seed, GUARD).normal(0, _GUARD_NOISE, picture.shape)
    frames = np.stack([picture, project(picture + noise)])
    scales = np.arange(_GUARD_LIMIT + 1)
    return FrameRay(frames, steps=np.where(scales < onset, 0, 1))


def trial_table(
    rays: Iterable[tuple[str, str]], guards: int, seed: int, participant: str = ""
) -> pd.DataFrame:
    """A seeded shuffle of every (image, direction) and the guard trials, numbered from 1."""
    trials = list(rays) + [(GUARD, GUARD)] * guards
    order = seeded(seed, "order", participant).permutation(len(trials))
    rows = [(number, *trials[place]) for number, place in enumerate(order, start=1)]
    return pd.DataFrame(rows, columns=["trial", "image", "direction"])
