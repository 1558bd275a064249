"""How many participants and trials a wanted interval on kappa takes, by simulation from a pilot."""

import itertools
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..analysis import estimators
from ..analysis.condition import noise_floor
from ..analysis.rays import RayAnswers, answers_by_image, resampled
from ..core import InputError, choices
from ..responses import cells
from ..scoring import Distances
from ..scoring.curve import Curve
from ..study.simulation import correlated_normals
from ..trials import psychometric
from .staircase import next_scale

_OBSERVERS = 160  # simulated staircases for each number of trials


def plan(
    pilot: Distances,
    measure: str,
    sizes: Iterable[int] = (10, 20, 40, 80, 160, 320),
    cohorts: int = 20,
    personal_share: float = 0.4,
    seed: int = 0,
    trials: Iterable[int] | None = None,
) -> pd.DataFrame:
    """The factor F of kappa's interval [kappa/F, kappa F] to expect from each number of people.

    Cohorts are drawn at random from the pilot's log-normal fits, and analysed by the `lognormal`
    estimator. `personal_share` is the assumed share of a threshold's variance that follows the
    person from ray to ray. `factor` is the median over cohorts, `factor_90` their 90th percentile.

    With `trials`, such as (20, 40, 80), the study is a forced choice with that many on each ray's
    staircase, and the table has a column `trials`. Each threshold then gets the error of a
    simulated staircase and its fit, in place of the error that the pilot's own fits had.
    """
    if measure not in pilot.measures:
        raise InputError(f"{measure!r} was not scored. {choices(measure, pilot.measures)}")
    rng, counts, rows = np.random.default_rng(seed), list(sizes), []
    errors = {n: _staircase_errors(rng, pilot, n) for n in trials} if trials else {0: np.zeros(1)}
    for image, groups in answers_by_image(pilot.cohort):
        groups = [group for group in groups if not group.lognormal[1][0]]
        fits = np.array([estimators.fit_lognormal(c.scale, c.gave_up, c.weights) for c in groups])
        if len(groups) < 2 or not fits[:, 1].any():
            raise InputError(f"The pilot gives no spread for two rays of {image}. Run more people.")
        mu, sigma = fits[..., 0].T
        if trials:
            own = [np.nan_to_num(group.error[~group.gave_up] ** 2).mean() for group in groups]
            sigma = np.sqrt(np.maximum(sigma**2 - own, 0))
        curves = [pilot.curves[image, group.direction, measure] for group in groups]
        for length, size in itertools.product(errors, counts):
            floors = []
            for _ in range(cohorts):
                logs = mu + sigma * correlated_normals(rng, size, len(groups), personal_share)
                logs += rng.choice(errors[length], logs.shape) if length else 0
                weights = resampled(size, 200, int(rng.integers(2**32)))
                floors.append(_floor(np.exp(logs), groups, curves, weights, whole=not length))
            rows.append((image, measure, size, length, *np.quantile(floors, [0.5, 0.9])))
    columns = ["image", "measure", "participants", "trials", "factor", "factor_90"]
    return pilot.marked(
        pd.DataFrame(rows, columns=columns).drop(columns=[] if trials else "trials")
    )


def _floor(
    scales: np.ndarray,
    groups: list[RayAnswers],
    curves: list[Curve],
    weights: np.ndarray,
    whole: bool,
) -> float:
    """The noise floor of one cohort. `scales` has a row a participant, and a column a ray."""
    values = []
    for scale, group, curve in zip(scales.T, groups, curves, strict=True):
        scale = np.maximum(np.rint(scale), 1) if curve.stepped and whole else scale
        data = np.minimum(scale, group.limit), scale > group.limit, weights
        values.append(curve.through(estimators.lognormal(*data, group.limit)[0]))
    return noise_floor(np.array(values), np.full(len(values), len(scales)))


def _staircase_errors(rng: np.random.Generator, pilot: Distances, trials: int) -> np.ndarray:
    """Log fitted less log true threshold, of observers like the pilot's; by default of slope 3."""
    if not isinstance(trials, int | np.integer) or not 1 <= trials <= 1000:
        raise InputError(f"trials holds {trials!r}. Expected whole numbers from 1 to 1000.")
    answers = pilot.cohort.answers
    slope = cells.numbers(answers, "slope").median() if "slope" in answers else 3
    # A staircase starts at its ray's end, so what counts is how far below that a threshold lies.
    seen = answers.loc[~answers["gave_up"], ["image", "direction", "scale"]]
    seen = seen.merge(pilot.cohort.censoring[["image", "direction", "limit"]])
    if seen.empty:
        raise InputError("The pilot has no threshold within its rays. Use stronger changes.")
    true, runs = rng.choice(np.maximum(128 * seen["scale"] / seen["limit"], 2), _OBSERVERS), []
    for threshold in true:
        scales: list[int] = []
        outcomes: list[bool] = []
        for luck in rng.random(trials):
            scales.append(next_scale(outcomes, 128))
            outcomes.append(luck < psychometric.weibull(scales[-1], threshold, slope, lapse=0.02))
        runs.append(psychometric.counted(np.array(scales), np.array(outcomes)))
    return np.log(psychometric.fit(runs, np.arange(_OBSERVERS) // 8)[:, 0] / true)
