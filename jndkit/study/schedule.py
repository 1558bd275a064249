"""Which trials a participant meets, in which order."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..stimuli.directions import seeded
from ..stimuli.protocol import GUARD, trial_table
from .settings import Protocol

CATCH_SCALE = 128  # the guard ray is at its noisiest here, whatever its onset

Trial = tuple[str, str, float]  # image, direction and scale


def schedule(
    rays: Iterable[tuple[str, str]], protocol: Protocol, guards: int, seed: int, participant: str
) -> pd.DataFrame:
    """`trial, image, direction`. A forced choice adds `scale`, empty where a staircase decides."""
    shuffled_for = participant if protocol.order == "per_participant" else ""
    if not protocol.forced_choice:
        return trial_table(rays, guards, seed, shuffled_for)
    trials = _choices(list(rays), protocol)
    trials += [(GUARD, GUARD, CATCH_SCALE)] * guards
    order = seeded(seed, "order", shuffled_for).permutation(len(trials))
    rows = [(number, *trials[index]) for number, index in enumerate(order, start=1)]
    return pd.DataFrame(rows, columns=["trial", "image", "direction", "scale"])


def _choices(rays: list[tuple[str, str]], protocol: Protocol) -> list[Trial]:
    """The forced choices, not yet shuffled: listed pairs, fixed scales, or a staircase a ray."""
    one_round: list[Trial] = []
    if protocol.pairs:
        for image, direction, scale in protocol.pairs:
            if (image, direction) in rays:
                one_round.append((image, direction, scale))
        return one_round * protocol.repeats
    if protocol.scales:
        for image, direction in rays:
            one_round += [(image, direction, scale) for scale in protocol.scales]
        return one_round * protocol.repeats
    one_round = [(image, direction, np.nan) for image, direction in rays]
    return one_round * protocol.trials_per_ray
