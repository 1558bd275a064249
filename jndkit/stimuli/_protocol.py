"""Guard trials and the order of trials (the paper's Figure 4)."""

from collections.abc import Iterable

import numpy as np

from ._directions import seeded
from ._rays import FrameRay, project

GUARD = "guard"


def guard_ray(picture: np.ndarray, onset: int = 20, seed: int = 0) -> FrameRay:
    """The picture up to scale `onset`, and a very noisy copy from there on."""
    noisy = project(picture + seeded(seed, GUARD).normal(0, 64, picture.shape))
    return FrameRay(np.stack([picture, noisy]), np.arange(129) >= onset)


def trial_order(
    rays: Iterable[tuple[str, str]], guards: int, seed: int, participant: str = ""
) -> list[tuple[str, str]]:
    """A seeded shuffle of every (image, direction) and the guard trials."""
    trials = [*rays, *[(GUARD, GUARD)] * guards]
    return [trials[i] for i in seeded(seed, "order", participant).permutation(len(trials))]
