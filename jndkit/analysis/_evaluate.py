"""The five stages in one call."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..core import PathLike
from ..core.results import Shown, with_interval
from ..measures.requests import Requests, requested
from ..measures.table import CLASSICAL
from ..scoring import Distances, score
from ..study import Study, clean, load_study
from .condition import kappa
from .rays import RESAMPLES, estimates
from .threshold_error import agreement, error_ranges


@dataclass(frozen=True, eq=False, repr=False)
class Result(Shown):
    """What `evaluate` found. Tables that rest on a simulated cohort or a network say so."""

    kappa: pd.DataFrame
    agreement: pd.DataFrame
    distances: Distances
    resamples: int
    seed: int
    _figure = "jndkit.plots:result"

    @property
    def estimates(self) -> pd.DataFrame:
        """Each ray's threshold distance, by every estimator."""
        return estimates(self.distances)

    @property
    def exclusions(self) -> pd.DataFrame:
        return self.distances.cohort.exclusions

    @property
    def censoring(self) -> pd.DataFrame:
        return self.distances.cohort.censoring

    def errors(self, measure: str, epsilon: float) -> pd.DataFrame:
        """The type I and type II ranges of the budget `measure <= epsilon` on each ray."""
        return error_ranges(self.distances, measure, epsilon)

    def readable(self) -> tuple[pd.DataFrame, str]:
        kappas, errors = self.kappa[self.kappa["estimator"] == "lognormal"], self.agreement
        spans = with_interval(kappas[["kappa", "ci_low", "ci_high"]])
        table = {
            "Image": errors["image"],
            "Measure": errors["measure"],
            "Error (dB)": _at_least(errors["threshold_error_db"].map("{:.1f}".format), errors),
            "Kappa": _at_least(spans, kappas),
        }
        caption = (
            f"{self.distances.study.name}, {len(self.distances.cohort.participants)} participants: "
            "threshold error at the best budget, and kappa by the log-normal median with its 95% "
            "interval. A perfect measure has 0 dB and 1; ≥ marks a lower bound."
        )
        return self.distances.marked(pd.DataFrame(table)), caption


def _at_least(texts: Any, table: pd.DataFrame) -> list[str]:
    return ["≥ " * (bound == "lower") + t for t, bound in zip(texts, table["bound"], strict=True)]


def evaluate(
    study: Study | PathLike,
    responses: pd.DataFrame | PathLike | None = None,
    measures: Requests = CLASSICAL,
    *,
    network: Any = None,
    device: str = "auto",
    client: Any = None,
    resamples: int = RESAMPLES,
    seed: int | None = None,
    progress: bool = False,
    every_scale: bool = False,
) -> Result:
    """Score measures against people's thresholds.

    Parameters
    ----------
    study : a study, or what `load_study` takes
    responses : a responses table or file; by default the study's own
    measures : names and functions `f(reference, image)`, or a dict that names them
    network : the network for DNN distances; by default the study's
    client : a Dask client or a scheduler's address; without one, scoring stays in this process
    resamples, seed : of the bootstrap; the seed is by default the study's
    every_scale : run a named network on every scale and answer, and interpolate nothing
    """
    named = requested(measures)
    study = study if isinstance(study, Study) else load_study(study, network, device)
    seed = study.seed if seed is None else seed
    where = {"network": network, "device": device, "client": client, "every_scale": every_scale}
    distances = score(study, clean(study, responses), named, progress=progress, **where)
    table = kappa(distances, resamples=resamples, seed=seed)
    return Result(table, agreement(distances, resamples, seed), distances, resamples, seed)
