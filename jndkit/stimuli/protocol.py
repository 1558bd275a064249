"""Guard trials and the order of trials (the paper's Figure 4)."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from .directions import seeded
from .rays import FrameRay, project

GUARD = "guard"
CATCH = "catch"  # in the column `bound`, it tells a catch trial from the paper's guards


def guard_ray(picture: np.ndarray, onset: int = 20, seed: int = 0) -> FrameRay:
    """The picture up to scale `onset`, and a very noisy copy from there on."""
    noisy = project(picture + seeded(seed, GUARD).normal(0, 64, picture.shape))
    return FrameRay(np.stack([picture, noisy]), np.arange(129) >= onset)


def trial_table(
    rays: Iterable[tuple[str, str]], guards: int, seed: int, participant: str = ""
) -> pd.DataFrame:
    """A seeded shuffle of every (image, direction) and the guard trials."""
    trials = [*rays, *[(GUARD, GUARD)] * guards]
    order = seeded(seed, "order", participant).permutation(len(trials))
    rows = [(number, *trials[i]) for number, i in enumerate(order, start=1)]
    return pd.DataFrame(rows, columns=["trial", "image", "direction"])
