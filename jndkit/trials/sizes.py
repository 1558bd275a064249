"""How many people and pictures a study of pairs needs for a verdict."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .shares import (
    CHANCE,
    LEVEL,
    Design,
    effective_count,
    effective_size,
    equivalence_p,
    least_design,
    share_test_of_arrays,
)

_COHORTS = 300  # simulated for each size of a plan
_MOST_PLANNED_PICTURES = 200  # more would add time, and no power
_AMPLE_POWER = 0.95  # at which a plan ends

_POWER = 0.8  # that the advice on a larger study promises
# The advice allows for bad luck up to this quantile. It is above `_POWER`, because the variance
# will be estimated too, and is never taken as less than that of independent trials.
_LUCK = 0.95
_SIZES_TRIED = 120  # each 5% larger than the last
_MOST_GROWTH = 4  # past so many times the people, new pictures are the cheaper way


def people_needed(
    pictures: int,
    repeats: int,
    margin: float,
    sizes: Iterable[int] = (5, 8, 10, 12, 15, 20, 40, 80),
) -> pd.DataFrame:
    """`participants, power`: how often cohorts who only guess get the verdict "invisible"."""
    least = least_design(margin)
    rng = np.random.default_rng(0)
    rows = []
    for size in sizes:
        power = 0.0
        if size >= least.people and pictures >= least.pictures:
            planned_pictures = min(pictures, max(_MOST_PLANNED_PICTURES, least.pictures))
            person, picture, _ = np.indices((size, planned_pictures, repeats)).reshape(3, -1)
            verdicts = []
            for _ in range(_COHORTS):
                guesses = rng.integers(2, size=len(person))
                verdicts.append(share_test_of_arrays(guesses, person, picture, margin).verdict)
            power = verdicts.count("invisible") / _COHORTS
        rows.append({"participants": size, "power": power})
        if power > _AMPLE_POWER:
            break
    return pd.DataFrame(rows)


def design_to_show_invisible(trials: pd.DataFrame, margin: float) -> Design | None:
    """The size to which a study must grow, if all the added trials are guesses; None if vast.

    New pictures need a new study, so more people are preferred while the pictures are enough.
    """
    person, known_people = pd.factorize(trials["participant"])
    picture, known_pictures = pd.factorize(trials["image"])
    now = Design(len(known_people), len(known_pictures))
    least = least_design(margin)
    people, pictures = np.meshgrid(
        _sizes_from(max(now.people, least.people)), _sizes_from(max(now.pictures, least.pictures))
    )

    # A person's session stays as long as it is, unless it must grow to show each new picture once.
    correct = trials["correct"].to_numpy(float)
    session = len(correct) / now.people
    judged_once = session / _repeats(trials) * pictures / now.pictures
    total = people * np.maximum(session, judged_once)
    added = total - len(correct)

    variance_of_guess = CHANCE * (1 - CHANCE)
    excess_so_far = abs(correct.sum() - CHANCE * len(correct))
    bad_luck = ndtri(_LUCK) * np.sqrt(variance_of_guess * added)
    share = CHANCE + (excess_so_far + bad_luck) / total
    design_effect = len(correct) / effective_size(correct, person, picture)
    effective_trials = total**2 / (design_effect * len(correct) + added)
    # The added trials spread evenly, so pictures that have many already go on outweighing others.
    added_to_each = added / pictures
    squared_sizes = (np.bincount(picture) ** 2).sum() + added_to_each * (2 * len(correct) + added)
    p = equivalence_p(
        share,
        effective_trials,
        freedom=np.minimum(people, pictures) - 1,
        people=people - now.people + effective_count(person),
        pictures=total**2 / squared_sizes,
        margin=margin,
    )

    enough = (p < LEVEL) & (added > 0)
    by_people_alone = enough & (pictures == now.pictures) & (people <= _MOST_GROWTH * people.min())
    if by_people_alone.any():
        enough = by_people_alone
    if not enough.any():
        return None
    best = np.argmin((people + pictures)[enough])
    return Design(int(people[enough][best]), int(pictures[enough][best]))


def _sizes_from(smallest: int) -> np.ndarray:
    return np.unique(np.round(smallest * 1.05 ** np.arange(_SIZES_TRIED)))


def _repeats(trials: pd.DataFrame) -> float:
    """How often a person judged a picture, on average."""
    return trials.groupby(["participant", "image"]).size().mean()


def people_to_show_visible(share: float, trials_each: float) -> int:
    """How many people in all would beat guessing 4 times in 5, if this share is the true one."""
    spread = ndtri(1 - LEVEL / 2) * CHANCE + ndtri(_POWER) * math.sqrt(share * (1 - share))
    gain = share - CHANCE
    trials = (spread / gain) ** 2 + 1 / gain  # the second term allows for whole numbers of trials
    return math.ceil(trials / trials_each)
