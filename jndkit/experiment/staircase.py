"""A weighted up-down staircase (Kaernbach 1991). `static/choice.js` has the same rule."""

import math
from collections.abc import Iterable

STEPS_DB = (5, 2, 1.5, 1)  # the step down after no error so far, after one, after two, after more
_STEPS_UP = 3  # three steps up for one down balance where 75% of the answers are correct


def next_scale(outcomes: Iterable[bool], limit: int) -> int:
    """The scale to show next on a ray. The staircase starts at the ray's end.

    Parameters
    ----------
    outcomes : iterable of bool
        Whether each earlier answer on this ray was correct, in order.
    limit : int
        The scale at which the ray ends.

    Returns
    -------
    int
        A whole scale from 1 to `limit`.

    Examples
    --------
    >>> [next_scale([True, True, False][:done], 128) for done in range(4)]
    [128, 72, 40, 81]
    """
    range_db = 20 * math.log10(limit)
    below_end_db = 0.0
    errors = 0
    for correct in outcomes:
        if not correct:
            errors += 1
        step = STEPS_DB[min(errors, len(STEPS_DB) - 1)]
        if correct:
            below_end_db = min(below_end_db + step, range_db)
        else:
            below_end_db = max(below_end_db - _STEPS_UP * step, 0)
    scale = limit * 10 ** (-below_end_db / 20)
    return max(1, math.floor(scale + 0.5))  # halves go up, as in JavaScript
