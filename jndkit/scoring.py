"""Distances: of one pair, along one ray, and of every answer in a study."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ._curve import Curve
from ._errors import InputError, choices
from ._pixels import as_numbers, as_pair
from ._sweeping import Wanted, rows_at, sweep_rays
from .measures import _dnn
from .measures._measure import Measure
from .measures._registry import PAPER_MEASURES, Request, Requests, resolve
from .responses import Cohort
from .responses._table import COLUMNS, stamped
from .stimuli import Ray
from .stimuli._directions import ADVERSARIAL
from .study import Study, Viewing

__all__ = ["Distances", "distance", "label_ladder", "ladder", "score"]


def distance(
    reference: Any,
    image: Any,
    measure: Request = "l2",
    *,
    network: Any = "auto",
    viewing: Viewing | None = None,
    device: str = "auto",
) -> float:
    """The distance from `reference` to `image`: H x W x 3 or H x W, in 0-255, uint8 or float.

    `measure` is a built-in name or a function `f(reference, image)`, which gets float arrays.

    >>> distance(np.zeros((1, 1), np.uint8), np.full((1, 1), 16, np.uint8), "l2")
    16.0
    """
    first, second = as_pair(reference, image)
    return resolve([measure], first, viewing or Viewing(), network, device)[0](first, second)


def ladder(
    ray: Ray,
    measures: Requests,
    scales: Iterable[float] | None = None,
    *,
    network: Any = "auto",
    viewing: Viewing | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """Distances from `ray.origin` to `ray.at(scale)`: a row a scale, a column a measure.

    `scales` defaults to every whole scale of a stepped ray, or a 2 dB grid on a continuous one.
    """
    index = _scales(ray, scales)
    resolved = resolve(measures, ray.origin, viewing or Viewing(), network, device)
    wanted = {measure.sweep.key: np.unique(index).astype(float) for measure in resolved}
    [(_, tables)] = sweep_rays((m.sweep for m in resolved), [(None, ray, wanted)])
    return pd.DataFrame({m.name: _read(m, tables, index) for m in resolved}, index=index)


def label_ladder(
    ray: Ray, network: Any = "auto", scales: Iterable[float] | None = None, device: str = "auto"
) -> pd.DataFrame:
    """A network's verdict at each scale: `label, name, probability`."""
    from .networks import load_network

    index, network = _scales(ray, scales), load_network(network, device)
    sweep = _dnn.network_sweep(network)
    [(_, tables)] = sweep_rays([sweep], [(None, ray, {sweep.key: np.unique(index).astype(float)})])
    table = pd.DataFrame(rows_at(tables[sweep.key], index), index=index, columns=_dnn.COLUMNS)
    names = {label: network.class_name(label) for label in table["label"].unique()}
    table = table.assign(name=table["label"].map(names)).astype({"label": int})
    return table[["label", "name", "probability"]]


def _scales(ray: Ray, scales: Iterable[float] | None) -> pd.Index:
    if not isinstance(ray, Ray):
        raise InputError(f"Got a {type(ray).__name__}. Expected a Ray, such as study.ray(...).")
    if scales is None:
        scales = np.insert(_grid(ray, ray.limit, ray.limit, costly=False), 0, 0)
    values = as_numbers(list(scales) if isinstance(scales, Iterable) else [scales], "The scales")
    if values.ndim != 1 or not len(values) or values.min() < 0:
        raise InputError("The scales must be a list of numbers that are 0 or more, as range(129).")
    return pd.Index(values, name="scale")


def _grid(ray: Ray, limit: float, smallest_answer: float, costly: bool) -> np.ndarray:
    if ray.quantize:
        return np.arange(1, int(limit) + 1)
    # 80 dB down from the limit, and further if need be to end 20 dB under every answer.
    steps = max(40, int(np.ceil(10 * np.log10(10 * limit / smallest_answer))))
    down = np.union1d(np.arange(0, steps, 3 if costly else 1), [steps])
    return limit * 10 ** (-down[::-1] / 10)


def _read(measure: Measure, tables: dict[str, np.ndarray], scales: Any) -> np.ndarray:
    return measure.checked(rows_at(tables[measure.sweep.key], scales)[:, measure.column])


@dataclass(frozen=True, eq=False, repr=False)
class Distances:
    """A cohort's answers, scored.

    Attributes
    ----------
    at_answers : a row for each row of `cohort.answers`, a column a measure; NaN for give-ups
    network : the network behind any attack direction or DNN distance, or None
    """

    study: Study
    cohort: Cohort
    at_answers: pd.DataFrame
    network: str | None
    _curves: dict[tuple[str, str, str], Curve]

    @property
    def measures(self) -> list[str]:
        return list(self.at_answers.columns)

    @property
    def table(self) -> pd.DataFrame:
        """The answers with their distances beside them."""
        trials = self.cohort.answers[COLUMNS]
        return self._stamped(trials.join(self.at_answers, rsuffix="_distance"))

    def ladders(self, image: str) -> pd.DataFrame:
        """Every measure along each of an image's rays: `direction, measure, scale, distance`."""
        parts = {
            key[1:]: pd.Series(curve.values, curve.scales, name="distance")
            for key, curve in self._curves.items()
            if key[0] == image
        }
        if not parts:
            raise InputError(f"No ray of {image!r} was scored. {choices(image, self.study.images)}")
        table = pd.concat(parts, names=["direction", "measure", "scale"]).reset_index()
        return stamped(table, False, self.network)

    @property
    def falling(self) -> pd.DataFrame:
        """The rays along which a measure falls: `image, direction, measure, falls_after`."""
        rows = [
            (*key, curve.scales[np.argmax(curve.values < curve.rising * (1 - 1e-9)) - 1])
            for key, curve in self._curves.items()
            if not curve.monotone
        ]
        table = pd.DataFrame(rows, columns=["image", "direction", "measure", "falls_after"])
        return stamped(table, False, self.network)

    def _stamped(self, table: pd.DataFrame) -> pd.DataFrame:
        return self.cohort._stamped(table, self.network)

    def __repr__(self) -> str:
        return f"Distances({self.study.name!r}, {self.measures}, {self.cohort})"


def score(
    study: Study,
    cohort: Cohort,
    measures: Requests = PAPER_MEASURES,
    *,
    network: Any = None,
    device: str = "auto",
    client: Any = None,
    progress: bool = False,
    exact_answers: bool = True,
) -> Distances:
    """Score every answered ray from end to end, and every answer on it.

    `client` is a Dask client or a scheduler's address. Without `exact_answers`, answers that fall
    between a ladder's scales are interpolated, which is enough for the estimators on scales.
    """
    cells = cohort.answers.groupby(["image", "direction"], sort=False).indices
    limits = cohort.censoring.set_index(["image", "direction"])["limit"].to_dict()
    scales, gave_up = cohort.answers["scale"].to_numpy(), cohort.answers["gave_up"].to_numpy()
    example = study.rays[next(iter(cells))].origin
    resolved = resolve(measures, example, study.viewing, network or study.network, device)
    grids: dict[Any, tuple[bool, dict[bool, np.ndarray]]] = {}

    def jobs() -> Iterator[tuple[Any, Ray, Wanted]]:
        for key, rows in cells.items():
            ray, answered = study.rays[key], scales[rows[~gave_up[rows]]]
            smallest = answered.min(initial=limits[key])
            grid = {costly: _grid(ray, limits[key], smallest, costly) for costly in (False, True)}
            grids[key] = ray.quantize, grid
            extra = answered if exact_answers else answered[:0]
            yield key, ray, {m.sweep.key: np.union1d(grid[m.costly], extra) for m in resolved}

    curves, values = {}, np.full((len(scales), len(resolved)), np.nan)
    finished = sweep_rays((measure.sweep for measure in resolved), jobs(), client)
    for key, tables in tqdm(finished, "Scoring", len(cells), unit="ray", disable=not progress):
        stepped, grid = grids.pop(key)
        rows = cells[key][~gave_up[cells[key]]]
        for column, measure in enumerate(resolved):
            along = grid[measure.costly].astype(float)
            curve = curves[*key, measure.name] = Curve(
                along, _read(measure, tables, along), stepped
            )
            at = scales[rows]
            values[rows, column] = (
                _read(measure, tables, at) if exact_answers else curve.through(at)
            )

    names = [measure.name for measure in resolved]
    in_order: dict[Any, Curve] = {
        (*key, name): curves[*key, name] for key in cells for name in names
    }
    named = next((measure.network for measure in resolved if measure.network), None)
    if any(direction in ADVERSARIAL for _, direction in cells):
        named = study._networks(named, "distances")
    return Distances(study, cohort, pd.DataFrame(values, columns=names), named, in_order)
