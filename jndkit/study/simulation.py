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
from ._study import Study


def correlated_normals(
    rng: np.random.Generator, people: int, rays: int, share: float
) -> np.ndarray:
    """Standard normal scores, of whose variance `share` belongs to the person."""
    own, trial = rng.normal(size=(people, 1)), rng.normal(size=(people, rays))
    return np.sqrt(share) * own + np.sqrt(1 - share) * trial


def cohort_parameters(study: Study) -> pd.DataFrame:
    """The simulator's parameters: `parameter, value, status, reason`."""
    file = (study.folder or Path()) / "cohort.toml"
    if not file.is_file():
        raise InputError(f"The study {study.name!r} has no simulated cohort.")
    return pd.DataFrame(
        [{"parameter": name} | entry for name, entry in _entries(tomllib.loads(read_text(file)))]
    )


def _entries(section: Mapping[str, Any], prefix: str = "") -> list[tuple[str, dict[str, Any]]]:
    found: list[tuple[str, dict[str, Any]]] = []
    for name, entry in section.items():
        found += (
            [(prefix + name, entry)] if "value" in entry else _entries(entry, f"{prefix}{name}.")
        )
    return found


def calibrated_cohort(study: Study, file: Path) -> pd.DataFrame:
    """Attentive participants share out each ray's log-normal quantiles; the seed only deals them.

    Random draws would rarely meet the published figures, and nobody should hunt for a seed.
    """
    value = {name: entry["value"] for name, entry in _entries(tomllib.loads(read_text(file)))}
    rng = seeded(study.seed, "cohort")
    enrolled, attentive = value["enrolled"], value["attentive"]
    # A ray that was added to the study has no parameters here, and gets no answers.
    rays = [
        (image, direction) for image, direction in study.rays if f"{direction}.{image}" in value
    ]

    scores = correlated_normals(rng, enrolled, len(rays), value["personal_share"])
    ranks = scores[:attentive].argsort(axis=0).argsort(axis=0)
    scores[:attentive] = ndtri((ranks + 0.5) / attentive)
    scores[attentive:] *= value["inattentive_spread"]
    medians = np.array([value[f"{direction}.{image}"] for image, direction in rays])
    sigmas = np.array([value.get(f"{d}.sigma_{i}") or value[f"{d}.sigma"] for i, d in rays])
    thresholds = np.maximum(np.rint(medians * np.exp(sigmas * scores)), 1)

    onset = study.guard.onset if study.guard else 0
    guards = study.guard.trials if study.guard else 0
    overshoot = value["guard_overshoot"]
    guard_scales = onset + rng.choice(len(overshoot), (enrolled, guards), p=overshoot)
    for row in guard_scales[attentive:] if guards else []:
        lapses = rng.choice(guards, rng.integers(1, guards + 1), replace=False)
        row[lapses] = rng.choice(value["guard_lapses"], len(lapses))

    rows = []
    for number, person in enumerate(rng.permutation(enrolled), start=1):
        name = f"sim{number:02}"
        answers = dict(zip(rays, thresholds[person], strict=True))
        guard_answers = iter(guard_scales[person])
        for trial, image, direction in study.trials(name).itertuples(index=False):
            if direction != GUARD and (image, direction) not in answers:
                continue
            scale = next(guard_answers) if direction == GUARD else answers[image, direction]
            limit = value["adversarial_most"] if direction in ADVERSARIAL else value["limit"]
            gave_up = scale > limit and direction not in ADVERSARIAL
            rows.append((name, image, direction, float(min(scale, limit)), bool(gave_up), trial))
    return pd.DataFrame(rows, columns=[*COLUMNS, "trial"]).assign(responses=SIMULATED)
