"""From the tables that one stage wrote, back to what the next stage works with."""

import dataclasses
from pathlib import Path

import pandas as pd

from ..core.tables import networks_of
from ..responses import cells
from ..responses.answers import COLUMNS
from ..responses.tables import read_table
from ..scoring import Distances
from ..scoring.curve import Curve
from ..study import Cohort, Study
from ..study.cleaning import cohort_of, matched

_KEY = ["image", "direction", "measure"]


def read_cohort(study: Study, responses: pd.DataFrame, file: Path) -> Cohort:
    answers = matched(study, read_table(file, COLUMNS))
    left_out = sorted(set(responses["participant"]) - set(answers["participant"]))
    exclusions = pd.DataFrame({"participant": left_out, "reason": f"not in {file.name}"})
    return cohort_of(study, answers, exclusions)


def read_distances(study: Study, responses: pd.DataFrame, file: Path, along: Path) -> Distances:
    cohort = read_cohort(study, responses, file)
    ladders = _typed(along, [*_KEY, "stepped"], ["scale", "distance"])
    stepped = cells.flags(ladders, "stepped", False)
    curves = {
        key: Curve(rows["scale"].to_numpy(), rows["distance"].to_numpy(), stepped[rows.index[0]])
        for key, rows in ladders.groupby(_KEY, sort=False)
    }
    columns = {m: f"{m}_distance" if m in COLUMNS else m for m in ladders["measure"].unique()}
    at_answers = pd.DataFrame({m: cells.numbers(cohort.answers, c) for m, c in columns.items()})
    # The table of distances leaves out the answers' other columns, such as their standard errors.
    others = responses.drop(columns=["scale", "gave_up"]).drop_duplicates(COLUMNS[:3])
    answers = cohort.answers[COLUMNS].merge(others, "left", on=COLUMNS[:3])
    cohort = dataclasses.replace(cohort, answers=answers)
    return Distances(study, cohort, at_answers, next(iter(networks_of(ladders)), None), curves)


def read_kappa(file: Path) -> pd.DataFrame:
    return _typed(file, ["image", "measure"], ["kappa", "ci_low", "ci_high", "noise_floor"])


def _typed(file: Path, text: list[str], numeric: list[str]) -> pd.DataFrame:
    table = read_table(file, [*text, *numeric])
    table = table.assign(**{name: cells.numbers(table, name) for name in numeric})
    table.attrs = {}
    return table
