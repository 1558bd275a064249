"""Human data as the fitter takes them: pairs of tensors, with what people made of each."""

import numpy as np
import pandas as pd

from .. import datasets
from ..analysis import thresholds
from ..core import PathLike, Viewing
from ..core.pixels import as_tensor
from ..study import Cohort, Study, clean, load_study
from ..trials.pairs import Images, picture, score_pairs
from ._least_squares import Stimulus
from ._scores import false_alarm_rate

_ROUNDING = 1e-9


def at_thresholds(study: Study, cohort: Cohort) -> tuple[list[Stimulus], pd.DataFrame]:
    """Each ray at its threshold, unless that is only a bound; and those rays' names."""
    rays = thresholds(cohort).query("estimator == 'lognormal' and bound == 'point'")
    shown = []
    for row in rays.itertuples():
        ray = study.ray(row.image, row.direction)
        # On a ray of whole steps, people first see the step at or above their threshold.
        scale = np.ceil(row.scale - _ROUNDING) if ray.quantize else row.scale
        pair = (as_tensor(ray.origin), as_tensor(ray.at(scale)))
        shown.append(Stimulus(study.name, row.direction, pair, ray.viewing or study.viewing))
    return shown, rays[["image", "direction"]].reset_index(drop=True)


def judged(
    name: str, pairs: pd.DataFrame | PathLike, images: Images, viewing: Viewing
) -> tuple[list[Stimulus], pd.DataFrame]:
    """Each pair whose pixels differ; and those pairs' names and rates."""
    scored = score_pairs(pairs, "linf", images)
    guess = false_alarm_rate(scored)
    shown = []
    for row in scored.counts.itertuples():
        reference = as_tensor(picture(scored.trials, images, row.reference))
        image = as_tensor(picture(scored.trials, images, row.image))
        shown.append(Stimulus(name, row.reference, (reference, image), viewing, row.rate, guess))
    return shown, scored.counts[["reference", "image", "rate"]]


def of_set(name: str) -> list[Stimulus]:
    """The stimuli of one of the benchmark's sets."""
    data = datasets.named(name)
    if data.kind == "pairs":
        shown, _ = judged(name, data.load(data.folder()), data.pictures(), data.viewing)
    else:
        study = load_study(name)
        shown, _ = at_thresholds(study, clean(study))
    return shown
