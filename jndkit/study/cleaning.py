"""Cleaning: the guard rule, false alarms and censoring."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..core import SIMULATED, InputError, PathLike, choices, is_simulated, listing, marked, warn
from ..core.applications import provided
from ..responses.answers import refuse_repeats
from ..responses.cells import numbers, refuse
from ..responses.either import holds_trials, read_either
from ..stimuli.protocol import CATCH, GUARD
from ..stimuli.rays import MAX_STEPS, Ray
from ._study import Study
from .settings import Guard


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Cleaned answers.

    Attributes
    ----------
    answers : kept participants' trials, without guards or false alarms. Give-ups have a scale.
    exclusions : `participant, reason` for everybody that the guard rule dropped
    censoring : for each ray, its limit and the counts of answers, give-ups and false alarms
    simulated : whether a simulator made the answers
    """

    answers: pd.DataFrame
    exclusions: pd.DataFrame
    censoring: pd.DataFrame
    simulated: bool

    @property
    def participants(self) -> list[str]:
        return sorted(self.answers["participant"].unique())

    def marked(self, table: pd.DataFrame, network: str | None = None) -> pd.DataFrame:
        return marked(table, self.simulated, network)

    def __repr__(self) -> str:
        kind = SIMULATED if self.simulated else "human responses"
        return f"Cohort({len(self.participants)} kept, {len(self.exclusions)} dropped, {kind})"


def matched(study: Study, responses: PathLike | pd.DataFrame | None) -> pd.DataFrame:
    """A responses table under the study's own spelling of names. Trials are fitted."""
    return thresholds_in(as_given(study, responses))


def thresholds_in(table: pd.DataFrame) -> pd.DataFrame:
    """One threshold for each participant and ray, from a table of those or of trials."""
    if holds_trials(table):
        return provided("fit_trials")(table)
    refuse_repeats(table)
    return table


def as_given(study: Study, responses: PathLike | pd.DataFrame | None) -> pd.DataFrame:
    """Responses or trials, under the study's own spelling. This needs no ray to be built."""
    if responses is None:
        responses = study.responses
    table = read_either(responses, None if isinstance(responses, pd.DataFrame) else study.columns)
    if study.stimuli_hash and "stimuli_hash" in table:
        recorded = table["stimuli_hash"].fillna("")
        if (bad := ~recorded.isin([study.stimuli_hash, ""])).any():
            remedy = f"The study's is {study.stimuli_hash}: these answers belong to other stimuli."
            refuse(table, bad, "stimuli_hash", remedy)
    spelling = {(i.casefold(), d.casefold()): (i, d) for i, d in study.rays}
    rays = table[table["direction"] != GUARD].groupby(["image", "direction"], sort=False).groups
    for (image, direction), rows in rays.items():
        if (image, direction) in study.rays:
            continue
        if known := spelling.get((image.casefold(), direction.casefold())):
            table.loc[rows, ["image", "direction"]] = known
            continue
        others = [d for i, d in study.rays if i.casefold() == image.casefold()]
        column, name = ("direction", direction) if others else ("image", image)
        remedy = f"The study has no such {column}. {choices(name, others or study.images)}"
        refuse(table, table.index.isin(rows), column, remedy)
    return table


def clean(study: Study, responses: PathLike | pd.DataFrame | None = None) -> Cohort:
    """Apply the study's guard rule, set false alarms aside, and count the give-ups."""
    table = matched(study, responses)
    return cohort_of(study, table, _exclusions(table, study.guard))


def cohort_of(study: Study, table: pd.DataFrame, exclusions: pd.DataFrame) -> Cohort:
    """The cohort in a `matched` table, without its guard trials and the people in `exclusions`."""
    kept = table[(table["direction"] != GUARD) & ~table["participant"].isin(exclusions.participant)]
    if kept.empty:
        why = f"the guard rule drops all {len(exclusions)}" if len(exclusions) else "all are guards"
        example = f" (the first: {exclusions.reason[0]})" if len(exclusions) else ""
        raise InputError(f"No answer is left to analyse: {why}{example}. Check the guard rows.")
    checked = against_rays(study, kept)
    false_alarm = checked["shows_original"] & ~checked["gave_up"]
    answers = checked.loc[~false_alarm, table.columns].reset_index(drop=True)
    if answers.empty:
        raise InputError("Every answer is a false alarm: its image equals the original.")

    answered = set(zip(answers["image"], answers["direction"], strict=True))
    unanswered = [" ".join(key) for key in study.rays if key not in answered]
    if unanswered:
        warn(f"No usable answer for {len(unanswered)} rays, left out: {listing(unanswered)}.")
    if false_alarm.any():
        warn(
            f"False alarms left out: {false_alarm.sum()}. These answers chose an image equal to "
            "the original."
        )

    counts = checked.assign(answer=~false_alarm, false_alarm=false_alarm)
    censoring = counts.groupby(["image", "direction"], sort=False, as_index=False).agg(
        limit=("ray_limit", "first"),
        answers=("answer", "sum"),
        gave_up=("gave_up", "sum"),
        false_alarms=("false_alarm", "sum"),
    )
    percent = 100 * censoring["gave_up"] / censoring["answers"].clip(lower=1)
    censoring.insert(5, "gave_up_percent", percent)
    simulated = is_simulated(table)
    return Cohort(answers, marked(exclusions, simulated), marked(censoring, simulated), simulated)


def against_rays(study: Study, trials: pd.DataFrame) -> pd.DataFrame:
    """The trials, ray by ray, with the columns `ray_limit` and `shows_original`.

    A give-up without a scale gets its ray's limit. An answer beyond the limit is refused.
    """
    if trials.empty:
        raise InputError("No answer is left to analyse. Check the guard rule and the guard rows.")
    groups = dict(iter(trials.groupby(["image", "direction"])))
    parts = []
    for key in study.rays:
        if key in groups:
            ray = study.rays[key]
            group, limit = _within_limit(groups[key], ray)
            unchanged = _unchanged(ray, group["scale"])
            parts.append(group.assign(ray_limit=limit, shows_original=unchanged))
    checked = pd.concat(parts, ignore_index=True)
    checked.attrs = {}
    return checked


def screens_of(answers: pd.DataFrame) -> pd.DataFrame:
    """Each participant's median `pixels_per_degree`, or NaN, and their `gamut`, or "unknown"."""
    recorded = answers.reindex(columns=["participant", "pixels_per_degree", "gamut"])
    recorded["pixels_per_degree"] = numbers(recorded, "pixels_per_degree")
    recorded["gamut"] = recorded["gamut"].astype("string").replace("", pd.NA)
    by_person = recorded.groupby("participant", as_index=False)
    screens = by_person.agg({"pixels_per_degree": "median", "gamut": "first"})
    return screens.fillna({"gamut": "unknown"})


def _exclusions(table: pd.DataFrame, rule: Guard | None) -> pd.DataFrame:
    guards = table[table["direction"] == GUARD]
    reasons = {}
    if rule is None and len(guards):
        warn("The responses hold guard trials, but the study has no guard rule: all are kept.")
    elif rule and guards.empty:
        warn("The responses hold no guard trial, so the guard rule drops nobody.")
    elif rule:
        own = dict(iter(guards.groupby("participant")))
        for who in table["participant"].unique():
            if faults := guard_faults(own.get(who, guards.iloc[:0]), rule):
                reasons[who] = faults
    return pd.DataFrame(sorted(reasons.items()), columns=["participant", "reason"])


def guard_faults(guards: pd.DataFrame, rule: Guard) -> str:
    """Why one participant's guard answers fail the rule; empty if they pass."""
    faults, count, missed = [], len(guards), guards["gave_up"].sum()
    if "bound" in guards and (guards["bound"] == CATCH).all():
        if missed > rule.misses:
            faults.append(f"missed {missed} of {count} catch trials")
    else:
        low, high = rule.accept
        answered = guards["scale"].to_numpy()[~guards["gave_up"].to_numpy()]
        if wrong := [f"{scale:g}" for scale in answered if scale < low or scale > high]:
            faults.append(f"guard answer {listing(wrong)} outside {low}-{high}")
        if missed:
            faults.append("gave up on a guard trial")
    if count < rule.trials:
        faults.append(f"{rule.trials - count} of {rule.trials} guard answers missing")
    return "; ".join(faults)


def _within_limit(group: pd.DataFrame, ray: Ray) -> tuple[pd.DataFrame, float]:
    scale, gave_up, limit = group["scale"], group["gave_up"], float(ray.limit)
    if ray.open_ended:
        if (bad := scale > MAX_STEPS).any():
            refuse(group, bad, "scale", f"Expected at most {MAX_STEPS}.")
        limit = float(np.fmax(limit, np.ceil(scale.max())))
    else:
        gave_up = gave_up | (scale == limit + 1)  # the paper writes a give-up as a >= 129
        if (bad := (scale > limit) & ~gave_up).any():
            refuse(group, bad, "scale", f"This ray ends at {limit:g}. Mark a give-up in gave_up.")
    return group.assign(scale=scale.fillna(limit).clip(upper=limit), gave_up=gave_up), limit


def _unchanged(ray: Ray, scales: pd.Series) -> pd.Series:
    """A fitted threshold between two steps is a false alarm only if both show the original."""
    scales, same = np.ceil(scales) if ray.quantize else scales, []
    for scale in np.unique(scales):
        if np.array_equal(ray.at(scale), ray.origin):
            same.append(scale)
        elif ray.follows_rule:
            break  # a straight ray never comes back to its origin
    return scales.isin(same)
