"""The distances of every answer in a study."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..core import InputError, choices, marked
from ..measures.measure import Measure
from ..measures.requests import Requests, modelling_vision, requested, resolve
from ..measures.table import PAPER_MEASURES
from ..responses.answers import COLUMNS
from ..stimuli.directions import ADVERSARIAL
from ..stimuli.rays import Ray
from ..study import Cohort, Study
from ._plans import RayPlan, plan_ray
from .curve import Curve
from .sweeping import ClientLike, Wanted, sweep_rays

if TYPE_CHECKING:
    from ..networks import NetworkLike

RayKey = tuple[str, str]  # an image and a direction


@dataclass(frozen=True, eq=False, repr=False)
class Distances:
    """A cohort's answers, scored. `score` makes one.

    Attributes
    ----------
    study : Study
        The study whose rays were scored.
    cohort : Cohort
        The cleaned answers.
    at_answers : pandas.DataFrame
        A row for each row of `cohort.answers`, and a column for each measure, in that measure's
        own units. A give-up has NaN.
    network : str or None
        The name of the network behind any attack direction or DNN distance.
    curves : dict
        For each (image, direction, measure), the measure along that ray from end to end.
    """

    study: Study
    cohort: Cohort
    at_answers: pd.DataFrame
    network: str | None
    curves: dict[tuple[str, str, str], Curve]

    @property
    def measures(self) -> list[str]:
        """The names of the measures."""
        return list(self.at_answers.columns)

    @property
    def table(self) -> pd.DataFrame:
        """The answers, with a column for each measure beside them."""
        trials = self.cohort.answers[COLUMNS]
        return self.marked(trials.join(self.at_answers, rsuffix="_distance"))

    def ladders(self, image: str) -> pd.DataFrame:
        """Every measure along each of one image's rays.

        Parameters
        ----------
        image : str
            The image's name in the study.

        Returns
        -------
        pandas.DataFrame
            The columns `direction`, `measure`, `scale` and `distance`.
        """
        table = self.all_ladders
        rows = table[table["image"] == image]
        if rows.empty:
            raise InputError(f"No ray of {image!r} was scored. {choices(image, self.study.images)}")
        return rows.drop(columns=["image", "stepped", "interpolated"]).reset_index(drop=True)

    @cached_property
    def all_ladders(self) -> pd.DataFrame:
        """The `ladders` of every `image`, with two more columns.

        A ray is `stepped` if it has whole scales only, and a distance is `interpolated` if it was
        not measured.
        """
        parts = {}
        for (image, direction, measure), curve in self.curves.items():
            columns = {"distance": curve.values, "interpolated": curve.interpolated}
            parts[image, direction, measure, curve.stepped] = pd.DataFrame(columns, curve.scales)
        table = pd.concat(parts, names=["image", "direction", "measure", "stepped", "scale"])
        return marked(table.reset_index(), simulated=False, network=self.network)

    @property
    def falling(self) -> pd.DataFrame:
        """The rays along which a measure falls, and the scale after which it first does.

        The columns are `image`, `direction`, `measure` and `falls_after`.
        """
        rows = []
        for (image, direction, measure), curve in self.curves.items():
            if not curve.monotone:
                first_fall = np.argmax(curve.fallen)
                rows.append((image, direction, measure, curve.scales[first_fall - 1]))
        table = pd.DataFrame(rows, columns=["image", "direction", "measure", "falls_after"])
        return marked(table, simulated=False, network=self.network)

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Mark a table that was made from these distances with what it rests on.

        Parameters
        ----------
        table : pandas.DataFrame
            Any table.

        Returns
        -------
        pandas.DataFrame
            A copy, with a column `responses` if the answers are simulated, and a column `network`
            if a network was used.
        """
        return self.cohort.marked(table, self.network)

    def __repr__(self) -> str:
        return f"Distances({self.study.name!r}, {self.measures}, {self.cohort})"


def score(
    study: Study,
    cohort: Cohort,
    measures: Requests = PAPER_MEASURES,
    *,
    network: NetworkLike | None = None,
    device: str = "auto",
    client: ClientLike = None,
    progress: bool = False,
    exact_answers: bool = True,
    every_scale: bool = False,
) -> Distances:
    """Score every answered ray from end to end, and every answer on it.

    Where the answers have a column `pixels_per_degree`, a measure that models vision scores each
    answer at its own value, and each ray's ladder at their median.

    Parameters
    ----------
    study : Study
        The rays.
    cohort : Cohort
        The answers, as `clean` returns them.
    measures : str, callable, list or dict
        Built-in names, or functions `f(reference, image)`. A dict gives their names in tables. By
        default they are the paper's nine.
    network : str, torch.nn.Module or Network, optional
        The classifier of the DNN distances. By default it is the study's.
    device : str, default "auto"
        The torch device that the network runs on.
    client : distributed.Client or str, optional
        A Dask client, or a scheduler's address, to score the rays on.
    progress : bool, default False
        Whether to show a progress bar.
    exact_answers : bool, default True
        If false, answers that fall between a ladder's scales are interpolated. That is enough for
        the estimators that work on scales.
    every_scale : bool, default False
        Unless it is set, a network that jndkit loads by name sees only some scales, and its other
        distances are interpolated. On an 8-bit ray they are the answered ones and a grid of 3 dB,
        and on a continuous ray a grid of 2 dB across the answers.

    Returns
    -------
    Distances
        The distance at each answer, and each measure's ladder along each ray.
    """
    answers = cohort.answers
    asked = requested(measures)
    rows_by_ray: dict[RayKey, np.ndarray]
    rows_by_ray = answers.groupby(["image", "direction"], sort=False).indices
    example = study.rays[next(iter(rows_by_ray))].origin
    resolved = resolve(asked, example, study.viewing, network or study.network, device)
    vision_models = [measure for measure in resolved if measure.name in modelling_vision(asked)]

    scales = answers["scale"].to_numpy()
    gave_up = answers["gave_up"].to_numpy()
    noticed_rows = {key: rows[~gave_up[rows]] for key, rows in rows_by_ray.items()}
    limits = cohort.censoring.set_index(["image", "direction"])["limit"].to_dict()
    plans: dict[RayKey, RayPlan] = {}

    # Rays are made one at a time, as they are needed, so that a large study fits in memory.
    def jobs() -> Iterator[tuple[RayKey, Ray, Wanted]]:
        for key, ray in _rays(study, answers, rows_by_ray, as_viewed=bool(vision_models)):
            plans[key] = plan_ray(
                ray,
                limits[key],
                scales[noticed_rows[key]],
                resolved,
                exact_answers=exact_answers,
                every_scale=every_scale,
            )
            yield key, ray, plans[key].wanted

    finished = sweep_rays([measure.sweep for measure in resolved], jobs(), client)
    if progress:
        from ..core.progress import counted

        finished = counted(finished, "Scoring", len(rows_by_ray), "ray", shown=True)

    curves = {}
    at_answers = {measure.name: np.full(len(answers), np.nan) for measure in resolved}
    for (image, direction), tables in finished:
        plan = plans.pop((image, direction))
        rows = noticed_rows[image, direction]
        for measure in resolved:
            curve = plan.curve(measure, tables)
            curves[image, direction, measure.name] = curve
            at_answers[measure.name][rows] = plan.at_answers(measure, tables, curve)

    if vision_models and exact_answers:
        from .viewing import at_own_viewing

        for rows, measure, values in at_own_viewing(study, answers, vision_models, client):
            at_answers[measure.name][rows] = values

    network_name = _network_name(study, resolved, list(rows_by_ray))
    return Distances(study, cohort, pd.DataFrame(at_answers), network_name, curves)


def _rays(
    study: Study, answers: pd.DataFrame, rows_by_ray: dict[RayKey, np.ndarray], as_viewed: bool
) -> Iterator[tuple[RayKey, Ray]]:
    """Each answered ray. If `as_viewed`, it has the viewing conditions that its answerers had."""
    if not as_viewed:
        for key in rows_by_ray:
            yield key, study.rays[key]
        return

    from .viewing import as_seen, measured

    pixels_per_degree = measured(answers)
    for key, rows in rows_by_ray.items():
        yield key, as_seen(study, study.rays[key], pixels_per_degree[rows])


def _network_name(study: Study, measures: list[Measure], rays: list[RayKey]) -> str | None:
    """The networks that the distances rest on: that of a measure, and that of the attacks."""
    of_measures = next((measure.network for measure in measures if measure.network), None)
    if any(direction in ADVERSARIAL for _, direction in rays):
        return study.networks(of_measures, "distances")
    return of_measures
