"""The researcher's view of each participant: how far they got, and whether to approve them."""

from typing import Any

import pandas as pd
from scipy.special import bdtrc

from ..core import number
from ..stimuli.protocol import GUARD
from ..study import Study
from ..study.cleaning import guard_faults
from ..trials.fitting import catch_answers

IDLE_MINUTES = 15


def overview(study: Study, people: pd.DataFrame, answers: pd.DataFrame) -> list[dict[str, Any]]:
    """A row for each of `people`, from `Sessions.tables`."""
    own, now, rows = dict(iter(answers.groupby("participant"))), pd.Timestamp.now("UTC"), []
    for person in people.to_dict("records"):
        given = own.get(person["participant"], answers.iloc[:0])
        real, began = given[given["direction"] != GUARD], pd.Timestamp(person["consented_at"])
        last = pd.Timestamp(given["answered_at"].max()) if len(given) else began
        idle = (now - last).total_seconds() > 60 * IDLE_MINUTES
        finished = len(given) >= person["trials"]
        verdict, reason = _verdict(study, given, real) if finished else ("", "")
        measured = real["pixels_per_degree"].dropna()
        count = real["correct" if study.protocol.forced_choice else "gave_up"].sum()
        person |= {"state": "finished" if finished else "left" if idle else "working"}
        person |= {"answered": len(given), "verdict": verdict, "reason": reason}
        person |= {
            "score": f"{count} of {len(real)}",
            "minutes": (last - began).total_seconds() / 60,
        }
        rows.append(
            person | {"pixels_per_degree": number(measured.median()) if len(measured) else ""}
        )
    return rows


def _verdict(study: Study, given: pd.DataFrame, real: pd.DataFrame) -> tuple[str, str]:
    choosing = study.protocol.forced_choice
    guards = catch_answers(given) if choosing else given[given["direction"] == GUARD]
    if study.guard and (faults := guard_faults(guards, study.guard)):
        return "failed", faults
    if not choosing and real["gave_up"].all():
        return "check", "gave up on every real trial"
    if choosing and bdtrc(real["correct"].sum() - 1, len(real), 0.5) > 0.05:
        return "check", "no better than guessing on the real trials"
    return "passed", ""
