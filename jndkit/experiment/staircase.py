"""A weighted up-down staircase (Kaernbach 1991). `static/choice.js` has the same rule."""

import math
from collections.abc import Iterable

STEPS_DB = (5, 2, 1.5, 1)  # down, after no error, one, two, and more


def next_scale(outcomes: Iterable[bool], limit: int) -> int:
    """The whole scale to show after these outcomes on a ray, starting from its end.

    An error goes up three steps, so the staircase settles where 75% are correct.

    >>> [next_scale([True, True, False][:done], 128) for done in range(4)]
    [128, 72, 40, 81]
    """
    below, errors = 0.0, 0
    for correct in outcomes:
        errors += not correct
        step = STEPS_DB[min(errors, len(STEPS_DB) - 1)]
        below = min(max(below + (step if correct else -3 * step), 0), 20 * math.log10(limit))
    return max(1, math.floor(limit * 10 ** (-below / 20) + 0.5))
