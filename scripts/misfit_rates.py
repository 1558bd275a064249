"""How often the test of a psychometric fit warns, for honest and for faulty simulated observers.

    python scripts/misfit_rates.py [--studies 200]

A study is one observer on one ray, or on four where the table says so. It counts as warned of if
any of its curves is. Nothing here is evidence about people.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import ndtr

import jndkit as jk
from jndkit.experiment.staircase import next_scale
from jndkit.trials.psychometric import weibull

SCALES = np.geomspace(2, 64, 8)

# It gives the probability of a correct answer at a scale, for a threshold.
Observer = Callable[[np.ndarray, float], np.ndarray]


def honest(rng: Generator) -> Observer:
    """A slope of 1.5 to 5, and lapses on up to 6% of trials."""
    return partial(weibull, slope=rng.uniform(1.5, 5), lapse=rng.uniform(0, 0.06))


def honest_of_another_shape(rng: Generator) -> Observer:
    """Signal detection with a d' that is a power of the scale, which is no Weibull."""
    power = rng.uniform(1, 2.5)
    return lambda scale, threshold: 0.01 + 0.98 * ndtr((scale / threshold) ** power / np.sqrt(2))


def blind(rng: Generator) -> Observer:
    return lambda scale, threshold: np.full(np.shape(scale), 0.5)


def swapped_keys(rng: Generator) -> Observer:
    observer = honest(rng)
    return lambda scale, threshold: 1 - observer(scale, threshold)


def reversed_scale(rng: Generator) -> Observer:
    observer = honest(rng)
    return lambda scale, threshold: observer(128 / scale, threshold)


def ceiling_of_80(rng: Generator) -> Observer:
    return partial(weibull, slope=rng.uniform(1.5, 5), lapse=0.2)


def constant(rng: Generator, observer: Observer, threshold: float, count: int) -> pd.DataFrame:
    scale = np.resize(SCALES, count)
    return pd.DataFrame({"scale": scale, "correct": rng.random(count) < observer(scale, threshold)})


def staircase(rng: Generator, observer: Observer, threshold: float, count: int) -> pd.DataFrame:
    scales = []
    outcomes: list[bool] = []
    for _ in range(count):
        scales.append(next_scale(outcomes, 128))
        outcomes.append(bool(rng.random() < observer(np.array(scales[-1]), threshold)))
    return pd.DataFrame({"scale": scales, "correct": outcomes})


def yes_no(rng: Generator, observer: Observer, threshold: float, count: int) -> pd.DataFrame:
    """The observer sees the change as often as in a forced choice, and else guesses."""
    scale = np.resize(SCALES, count)
    present = rng.random(count) < 0.5
    seen = 2 * observer(scale, threshold) - 1
    false_alarms = rng.uniform(0.05, 0.4)
    yes = false_alarms + present * seen * np.where(seen > 0, 1 - false_alarms, false_alarms)
    shown = np.where(present, scale, 0)
    return pd.DataFrame({"scale": shown, "present": present, "response": rng.random(count) < yes})


OBSERVERS = {
    "Honest": honest,
    "Honest, and no Weibull": honest_of_another_shape,
    "Honest, and sees nothing": blind,
    "Swaps the keys": swapped_keys,
    "Scale reversed": reversed_scale,
    "Tops out at 80%": ceiling_of_80,
}
# How the trials on a ray are run, how many they are, and the number of rays.
DESIGNS = {
    "Staircases of 40, four rays": (staircase, 40, 4),
    "240 trials": (constant, 240, 1),
    "800 trials": (constant, 800, 1),
    "Yes/no, 320 trials": (yes_no, 320, 1),
}


def is_warned_of(rng: Generator, observer: Observer, design: str) -> bool:
    run, count, rays = DESIGNS[design]
    trials = pd.concat(
        run(rng, observer, rng.uniform(6, 20), count).assign(direction=f"ray{ray}")
        for ray in range(rays)
    )
    fitted = jk.fit_trials(trials.assign(participant="simulated", image="example"))
    return bool((fitted["misfit"] != "").any())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200, help="for each honest observer")
    studies = parser.parse_args().studies
    warnings.simplefilter("ignore", jk.JndkitWarning)

    rng = np.random.default_rng(0)
    table = pd.DataFrame(index=list(OBSERVERS), columns=list(DESIGNS))
    for name, draw in OBSERVERS.items():
        # A rare false warning takes more studies to measure than a common true one.
        count = studies if name.startswith("Honest") else studies // 4
        for design in DESIGNS:
            warned = sum(is_warned_of(rng, draw(rng), design) for _ in range(count))
            table.loc[name, design] = f"{warned} of {count}"
    print(table.rename_axis("Simulated observer").to_markdown())


if __name__ == "__main__":
    main()
