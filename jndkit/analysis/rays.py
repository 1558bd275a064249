"""Human thresholds on each ray, as scales and as distances, with their bootstrap resamples."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..responses import cells
from ..responses.answers import DB
from ..scoring import Distances
from ..study import Cohort
from . import estimators
from .estimators import Estimate

ESTIMATORS = ("uncensored_median", "first_quartile", "kaplan_meier", "lognormal")
RESAMPLES = 1000


def resampled(people: int, resamples: int, seed: int) -> np.ndarray:
    """How often each person is drawn. Row 0 is the cohort itself, and each other a resample."""
    draws = np.random.default_rng(seed).multinomial(people, np.full(people, 1 / people), resamples)
    return np.vstack([np.ones(people), draws])


@dataclass(frozen=True, eq=False)
class RayAnswers:
    """The answers on one ray."""

    direction: str
    rows: np.ndarray
    scale: np.ndarray
    gave_up: np.ndarray
    limit: float
    draws: np.ndarray
    people: np.ndarray
    error: np.ndarray  # the standard error of each log scale, if it was fitted to trials; or NaN

    @property
    def weights(self) -> np.ndarray:
        return self.draws[:, self.people]

    def count(self, estimator: str) -> int:
        """How many answers an estimate rests on."""
        noticed = int((~self.gave_up).sum())
        return noticed if estimator == "uncensored_median" and noticed else len(self.scale)

    @cached_property
    def kaplan_meier(self) -> Estimate:
        return estimators.kaplan_meier(self.scale, self.gave_up, self.weights)

    @cached_property
    def lognormal(self) -> Estimate:
        return estimators.lognormal(self.scale, self.gave_up, self.weights, self.limit)


def answers_by_image(
    cohort: Cohort, resamples: int = 0, seed: int = 0
) -> Iterator[tuple[str, list[RayAnswers]]]:
    """Whole participants are resampled, and every image and measure shares the same draws."""
    answers = cohort.answers
    person, people = pd.factorize(answers["participant"], sort=True)
    draws = resampled(len(people), resamples, seed)
    scale, gave_up = answers["scale"].to_numpy(), answers["gave_up"].to_numpy()
    error = np.full(len(answers), np.nan)
    if "standard_error_db" in answers:
        error = cells.numbers(answers, "standard_error_db").to_numpy() / DB
    rows = answers.groupby(["image", "direction"]).indices
    for image, rays in cohort.censoring[cohort.censoring["answers"] > 0].groupby(
        "image", sort=False
    ):
        where = [
            (ray.direction, rows[image, ray.direction], ray.limit) for ray in rays.itertuples()
        ]
        yield (
            image,
            [
                RayAnswers(d, i, scale[i], gave_up[i], end, draws, person[i], error[i])
                for d, i, end in where
            ],
        )


def at_threshold(
    distances: Distances, image: str, group: RayAnswers, measure: str, estimator: str
) -> Estimate:
    """One ray's threshold distance in every resample."""
    curve = distances.curves[image, group.direction, measure]
    if estimator in ("kaplan_meier", "lognormal"):
        scale, bound = getattr(group, estimator)
        return curve.through(scale), bound
    answered = distances.at_answers[measure].to_numpy()[group.rows]
    shown = np.where(group.gave_up, curve.through(group.scale), answered)
    return getattr(estimators, estimator)(shown, group.gave_up, group.weights)


def as_shown(distances: Distances) -> pd.DataFrame:
    """`distances.at_answers`, in which a give-up has the largest distance that it was shown."""
    answers = distances.cohort.answers
    shown = distances.at_answers.copy()
    for (image, direction), rows in answers[answers["gave_up"]].groupby(["image", "direction"]):
        for measure in distances.measures:
            curve = distances.curves[image, direction, measure]
            shown.loc[rows.index, measure] = curve.through(rows["scale"].to_numpy())
    return shown


def thresholds(cohort: Cohort) -> pd.DataFrame:
    """Each ray's threshold scale: `image, direction, estimator, scale, bound, sigma`.

    `sigma` is the log-normal fit's deviation of log scale.
    """
    rows = []
    for image, groups in answers_by_image(cohort):
        for group in groups:
            data = group.scale, group.gave_up, group.weights
            for name in ESTIMATORS:
                scale, bound = getattr(group, name, None) or getattr(estimators, name)(*data)
                sigma = estimators.fit_lognormal(*data)[1][0] if name == "lognormal" else np.nan
                rows.append((image, group.direction, name, scale[0], kind(bound[0]), sigma))
    columns = ["image", "direction", "estimator", "scale", "bound", "sigma"]
    return cohort.marked(pd.DataFrame(rows, columns=columns))


def estimates(distances: Distances) -> pd.DataFrame:
    """Each ray's threshold distance: `image, direction, measure, estimator, distance, bound`.

    `monotone` is false where the measure falls somewhere along the ray.
    """
    rows = []
    for image, groups in answers_by_image(distances.cohort):
        for group in groups:
            for measure in distances.measures:
                key = image, group.direction, measure
                for name in ESTIMATORS:
                    value, bound = at_threshold(distances, image, group, measure, name)
                    rows.append(
                        (*key, name, value[0], kind(bound[0]), distances.curves[key].monotone)
                    )
    columns = ["image", "direction", "measure", "estimator", "distance", "bound", "monotone"]
    return distances.marked(pd.DataFrame(rows, columns=columns))


def kind(is_bound: bool | np.bool) -> str:
    return "lower" if is_bound else "point"
