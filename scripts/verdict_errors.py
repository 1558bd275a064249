"""How often a study of pairs reaches a wrong verdict, on simulated people and pictures.

    python scripts/verdict_errors.py [--studies 2000]

In every population but the last, the true share correct is 60%. That is the edge of the margin, so
"invisible" is wrong, and should come in at most 5% of studies. In the last, everybody guesses, so
"invisible" is right and "visible" wrong. Nothing here is evidence about people.
"""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator

from jndkit.trials.shares import MARGIN, share_test_of_arrays

# People, pictures, and how often each person judges each picture. The first is the least design.
DESIGNS = [(8, 14, 10), (10, 20, 9), (20, 20, 1), (40, 14, 10), (8, 60, 3), (30, 60, 3)]

# It draws the true share correct of each of so many people on each of so many pictures.
Population = Callable[[Generator, int, int], np.ndarray]


def alike(rng: Generator, people: int, pictures: int) -> np.ndarray:
    return np.full((people, pictures), 0.6)


def even_spread(rng: Generator, people: int, pictures: int) -> np.ndarray:
    return 0.6 + rng.uniform(-0.1, 0.1, (people, 1)) + rng.uniform(-0.1, 0.1, (1, pictures))


def skewed_pictures(rng: Generator, people: int, pictures: int) -> np.ndarray:
    return 0.5 + 0.5 * rng.beta(0.5, 2, (1, pictures))


def both_skewed(rng: Generator, people: int, pictures: int) -> np.ndarray:
    return 0.5 + 0.5 * rng.beta(1.5, 1, (people, 1)) * rng.beta(1, 2, (1, pictures))


def plain_pictures(rng: Generator, people: int, pictures: int) -> np.ndarray:
    return np.where(rng.random((1, pictures)) < 1 / 5, 1, 0.5)


def keen_people(rng: Generator, people: int, pictures: int) -> np.ndarray:
    return np.where(rng.random((people, 1)) < 1 / 3, 0.8, 0.5)


def perfect_people(rng: Generator, people: int, pictures: int) -> np.ndarray:
    return np.where(rng.random((people, 1)) < 1 / 5, 1, 0.5)


def guessing(rng: Generator, people: int, pictures: int) -> np.ndarray:
    return np.full((people, pictures), 0.5)


AT_THE_MARGIN = {
    "All alike": alike,
    "People and pictures each ±10 points": even_spread,
    "Pictures skewed": skewed_pictures,
    "People and pictures skewed": both_skewed,
    "1 picture in 5 at 100%, the rest at 50%": plain_pictures,
    "1 person in 3 at 80%, the rest at 50%": keen_people,
    "1 person in 5 at 100%, the rest at 50%": perfect_people,
}


def simulate(population: Population, design: tuple[int, int, int], studies: int) -> pd.DataFrame:
    """The test of each of so many studies."""
    people, pictures, _ = design
    person, picture, _ = np.indices(design).reshape(3, -1)
    rng = np.random.default_rng(0)
    tests = []
    for _ in range(studies):
        shares = np.broadcast_to(population(rng, people, pictures), (people, pictures))
        correct = rng.random(len(person)) < shares[person, picture]
        tests.append(vars(share_test_of_arrays(correct.astype(float), person, picture, MARGIN)))
    return pd.DataFrame(tests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000, help="for each cell of the table")
    studies = parser.parse_args().studies

    table = {}
    for design in DESIGNS:
        column = {}
        coverages = []
        for name, population in AT_THE_MARGIN.items():
            tests = simulate(population, design, studies)
            column[name] = (tests["verdict"] == "invisible").mean()
            coverages.append(((tests["ci_low"] <= 0.6) & (tests["ci_high"] >= 0.6)).mean())
        verdicts = simulate(guessing, design, studies)["verdict"]
        column["All guess: rightly invisible"] = (verdicts == "invisible").mean()
        column["All guess: wrongly visible"] = (verdicts == "visible").mean()
        column["The 95% interval's median coverage"] = np.median(coverages)
        column["Its worst coverage"] = min(coverages)
        table[", ".join(map(str, design))] = column
    shown = pd.DataFrame(table).map("{:.1%}".format)
    print(shown.rename_axis("People, pictures, repeats").to_markdown())


if __name__ == "__main__":
    main()
