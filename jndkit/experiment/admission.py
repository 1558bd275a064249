"""Who stays out of an analysis, whatever their guard answers say.

These are try-outs, people who stopped early, and people whom the researcher set aside or erased.
"""

from collections.abc import Iterable

import pandas as pd

from ..core import InputError, listing, warn
from ..responses import cells
from ..responses.tables import kept_rows
from ..stimuli.protocol import GUARD
from ..study import Study
from ..study.cleaning import PROGRESS, Admitted, why_dropped
from . import database
from .decisions import ERASED, KEPT, SET_ASIDE, Decision, read_decisions

TRY_OUT = "try-out"
UNFINISHED = "unfinished"


def is_try_out(participant: str) -> bool:
    """A try-out is known by its id, so that it stays one in every file that its answers reach."""
    return participant.casefold().startswith(TRY_OUT)


def admit(study: Study, table: pd.DataFrame, *, are_its_own: bool) -> Admitted:
    """Take these people out of a table of responses or of trials.

    If the answers are the study's own, people of whom it holds none are counted too.
    """
    decisions = read_decisions(study.folder)
    left_out = reasons_in(study, table, decisions)
    kept = ~table["participant"].isin(left_out)
    stopped_early = _progress_of_the_unfinished(table[kept])
    if are_its_own:
        left_out |= _without_answers(study, table, decisions)
    if not kept.any():
        raise nobody_is_left(left_out.values())
    if stopped_early:
        people = [f"{person} ({progress})" for person, progress in stopped_early.items()]
        warn(f"Unfinished, but analysed with the trials that they did: {listing(people)}.")
    # The counts have done their work, and a later stage must not judge by them again.
    return Admitted(kept_rows(table, kept).drop(columns=PROGRESS, errors="ignore"), left_out)


def reasons_in(study: Study, table: pd.DataFrame, decisions: list[Decision]) -> dict[str, str]:
    """The reason for each person in the table who stays out."""
    reasons = {}
    guards_answered = table.loc[table["direction"] == GUARD, "participant"].value_counts()
    for person, progress in _progress_of_the_unfinished(table).items():
        # Whoever met every guard before they stopped can be judged like the others.
        met_every_guard = study.guard and guards_answered.get(person, 0) >= study.guard.trials
        if not met_every_guard:
            reasons[person] = f"{UNFINISHED}: {progress}"

    people = set(table["participant"])
    for person in filter(is_try_out, people):
        reasons[person] = TRY_OUT
    for made in decisions:
        if made.decision == KEPT:
            reasons.pop(made.participant, None)
        elif made.decision == SET_ASIDE and made.participant in people:
            reasons[made.participant] = _set_aside_for(made.reason)
    return reasons


def nobody_is_left(reasons: Iterable[str]) -> InputError:
    dropped = pd.DataFrame({"reason": list(reasons)})
    is_unfinished = dropped["reason"].str.startswith(UNFINISHED)
    count = is_unfinished.sum()
    if count == 0:
        cause = "Nobody is left to analyse."
    elif count == 1:
        cause = "1 person has started, and has not finished."
    else:
        cause = f"{count} people have started, and none has finished."
    others = why_dropped(dropped[~is_unfinished])
    remedy = "To analyse somebody all the same, run `jndkit set-aside STUDY ID --undo`."
    return InputError(" ".join(part for part in (cause, others, remedy) if part))


def _progress_of_the_unfinished(table: pd.DataFrame) -> dict[str, str]:
    if not set(PROGRESS) <= set(table.columns):
        return {}
    counts = pd.DataFrame({name: cells.numbers(table, name) for name in PROGRESS})
    # The rows of a partial file and of the later, whole one may stand side by side.
    latest = counts.groupby(table["participant"]).max()
    return {
        person: f"{answered:.0f} of {planned:.0f} trials"
        for person, answered, planned in latest.itertuples()
        if answered < planned
    }


def _without_answers(
    study: Study, table: pd.DataFrame, decisions: list[Decision]
) -> dict[str, str]:
    """People who agreed and have answered nothing, and people who were erased."""
    if study.folder is None:
        return {}
    reasons = {}
    answering = set(table["participant"])
    set_aside = {made.participant: made.reason for made in decisions if made.decision == SET_ASIDE}
    for person, planned in database.enrolled(study.folder).items():
        if person in answering:
            continue
        if person in set_aside:
            reasons[person] = _set_aside_for(set_aside[person])
        elif is_try_out(person):
            reasons[person] = TRY_OUT
        else:
            reasons[person] = f"{UNFINISHED}: 0 of {planned} trials"
    erased = [made for made in decisions if made.decision == ERASED]
    for number in range(1, len(erased) + 1):
        reasons[f"(erased {number})"] = "erased on request"
    return reasons


def _set_aside_for(reason: str) -> str:
    return f"{SET_ASIDE}: {reason}" if reason else SET_ASIDE
