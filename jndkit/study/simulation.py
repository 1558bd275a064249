"""Simulated cohorts. Nothing made here is evidence about people, and every row says so."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..core import SIMULATED, InputError, read_text
from ..responses.answers import COLUMNS
from ..stimuli.directions import ADVERSARIAL, seeded
from ..stimuli.protocol import GUARD
from ._study import Key, Study

Toml = Mapping[str, Any]


def correlated_normals(
    rng: np.random.Generator, people: int, rays: int, share: float
) -> np.ndarray:
    """Standard normal scores, people x rays, of whose variance `share` belongs to the person."""
    of_person = rng.normal(size=(people, 1))
    of_trial = rng.normal(size=(people, rays))
    return np.sqrt(share) * of_person + np.sqrt(1 - share) * of_trial


def cohort_parameters(study: Study) -> pd.DataFrame:
    """List the parameters of a study's simulated cohort.

    Parameters
    ----------
    study : Study
        A study whose folder holds `cohort.toml`, as sen2020's does.

    Returns
    -------
    pandas.DataFrame
        Each `parameter` with its `value`, its `status` (such as published or assumed), and the
        `reason` for it.
    """
    file = (study.folder or Path()) / "cohort.toml"
    if not file.is_file():
        raise InputError(f"The study {study.name!r} has no simulated cohort.")
    entries = _entries(tomllib.loads(read_text(file)))
    return pd.DataFrame([{"parameter": name, **entry} for name, entry in entries.items()])


def _entries(section: Toml, prefix: str = "") -> dict[str, Toml]:
    """Each table that has a `value`, under its dotted name."""
    found = {}
    for name, entry in section.items():
        if "value" in entry:
            found[prefix + name] = entry
        else:
            found.update(_entries(entry, f"{prefix}{name}."))
    return found


def calibrated_cohort(study: Study, file: Path) -> pd.DataFrame:
    """The responses of the cohort that `file` describes, under shuffled names."""
    entries = _entries(tomllib.loads(read_text(file)))
    parameters = {name: entry["value"] for name, entry in entries.items()}
    # A ray that was added to the study has no parameters here, and gets no answers.
    rays = [key for key in study.rays if f"{key[1]}.{key[0]}" in parameters]

    rng = seeded(study.seed, "cohort")
    thresholds = _thresholds(rng, parameters, rays)
    guard_scales = _guard_scales(rng, parameters, study)

    rows = []
    for number, person in enumerate(rng.permutation(parameters["enrolled"]), start=1):
        name = f"sim{number:02}"
        threshold_of = dict(zip(rays, thresholds[person], strict=True))
        guard_answers = iter(guard_scales[person])
        for trial, image, direction in study.trials(name).itertuples(index=False):
            if direction == GUARD:
                threshold = next(guard_answers)
            elif (image, direction) in threshold_of:
                threshold = threshold_of[image, direction]
            else:
                continue
            if direction in ADVERSARIAL:  # in the paper, nobody gave up on an attack
                scale = min(threshold, parameters["adversarial_most"])
                gave_up = False
            else:
                scale = min(threshold, parameters["limit"])
                gave_up = bool(threshold > scale)
            rows.append((name, image, direction, float(scale), gave_up, trial))
    return pd.DataFrame(rows, columns=[*COLUMNS, "trial"]).assign(responses=SIMULATED)


def _thresholds(rng: np.random.Generator, parameters: Toml, rays: list[Key]) -> np.ndarray:
    """Whole scales, people x rays. The attentive people come first.

    They share out each ray's log-normal quantiles, and the seed only decides who gets which.
    Random draws would rarely meet the published figures, and nobody should hunt for a seed.
    """
    attentive = parameters["attentive"]
    scores = correlated_normals(
        rng, parameters["enrolled"], len(rays), parameters["personal_share"]
    )
    ranks = scores[:attentive].argsort(axis=0).argsort(axis=0)
    scores[:attentive] = ndtri((ranks + 0.5) / attentive)
    scores[attentive:] *= parameters["inattentive_spread"]

    medians = []
    sigmas = []
    for image, direction in rays:
        medians.append(parameters[f"{direction}.{image}"])
        of_this_image = parameters.get(f"{direction}.sigma_{image}")
        sigmas.append(of_this_image or parameters[f"{direction}.sigma"])
    thresholds = np.array(medians) * np.exp(np.array(sigmas) * scores)
    return np.maximum(np.rint(thresholds), 1)


def _guard_scales(rng: np.random.Generator, parameters: Toml, study: Study) -> np.ndarray:
    """Answers to the guard trials, people x trials. Each inattentive person fails one or more."""
    enrolled = parameters["enrolled"]
    if study.guard is None:
        return np.empty((enrolled, 0))
    trials = study.guard.trials
    chances = parameters["guard_overshoot"]  # of stopping 0, 1, 2, ... steps after the onset
    scales = study.guard.onset + rng.choice(len(chances), (enrolled, trials), p=chances)
    for person in range(parameters["attentive"], enrolled):
        how_many = rng.integers(1, trials + 1)
        failed = rng.choice(trials, how_many, replace=False)
        scales[person, failed] = rng.choice(parameters["guard_lapses"], how_many)
    return scales
