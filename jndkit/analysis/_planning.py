"""How many participants a wanted interval on kappa takes, by simulation from a pilot."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from .._errors import InputError, choices
from ..responses._simulate import correlated_normals
from ..responses._table import stamped
from ..scoring import Distances
from . import _estimators
from ._kappa import noise_floor
from ._thresholds import cells_by_image, resampled


def plan(
    pilot: Distances,
    measure: str,
    sizes: Iterable[int] = (10, 20, 40, 80, 160, 320),
    cohorts: int = 20,
    personal_share: float = 0.4,
    seed: int = 0,
) -> pd.DataFrame:
    """The factor F of kappa's interval [kappa/F, kappa F] to expect from each number of people.

    Cohorts are drawn at random from the pilot's log-normal fits, and analysed by the `lognormal`
    estimator. `personal_share` is the assumed share of a threshold's variance that follows the
    person from ray to ray. `factor` is the median over cohorts, `factor_90` their 90th percentile.
    """
    if measure not in pilot.measures:
        raise InputError(f"{measure!r} was not scored. {choices(measure, pilot.measures)}")
    rng, counts, rows = np.random.default_rng(seed), list(sizes), []
    for image, cells in cells_by_image(pilot.cohort):
        cells = [cell for cell in cells if not cell.lognormal[1][0]]
        fits = np.array([_estimators.fit_lognormal(c.scale, c.gave_up, c.weights) for c in cells])
        if len(cells) < 2 or not fits[:, 1].any():
            raise InputError(f"The pilot gives no spread for two rays of {image}. Run more people.")
        mu, sigma = fits[..., 0].T
        curves = [pilot._curves[image, cell.direction, measure] for cell in cells]
        for size in counts:
            floors = []
            for _ in range(cohorts):
                true = np.exp(
                    mu + sigma * correlated_normals(rng, size, len(cells), personal_share)
                )
                weights, values = resampled(size, 200, int(rng.integers(2**32))), []
                for scale, cell, curve in zip(true.T, cells, curves, strict=True):
                    scale = np.maximum(np.rint(scale), 1) if curve.stepped else scale
                    data = np.minimum(scale, cell.limit), scale > cell.limit, weights
                    values.append(curve.through(_estimators.lognormal(*data, cell.limit)[0]))
                floors.append(noise_floor(np.array(values)))
            rows.append((image, measure, size, *np.quantile(floors, [0.5, 0.9])))
    table = pd.DataFrame(rows, columns=["image", "measure", "participants", "factor", "factor_90"])
    return stamped(table, True, pilot.network)
