"""A verdict on an attack, in words that need no statistics."""

import pandas as pd

from ..core import is_simulated
from .shares import CHANCE, Design, least_design
from .sizes import design_to_show_invisible, people_to_show_visible

_CLEARLY = 0.001  # a p at which a share below chance is no longer put down to luck


def finding(row: pd.Series, trials: pd.DataFrame, margin: float) -> str:
    """One attack's verdict, what it rests on, and what would settle it.

    `row` is the attack's row of `Detection.summary`, and `trials` are its trials.
    """
    sentences = [f"{row['attack']}: {row['verdict']}.", _what_was_found(row, trials)]
    if row["verdict"] == "invisible":
        sentences.append(
            f"That is enough to show that, over such people and pictures, the share is under "
            f"{_percent(CHANCE + margin)}. A rare picture may still show the attack."
        )
    elif row["verdict"] == "visible":
        sentences += _why_visible(row, margin)
    else:
        sentences += _why_undecided(row, trials, margin)
    return " ".join(sentences)


def _what_was_found(row: pd.Series, trials: pd.DataFrame) -> str:
    if is_simulated(trials):
        who = _counted(row["people"], "simulated observer", "simulated observers")
    else:
        who = _counted(row["people"], "person", "people")
    pictures = _counted(row["pictures"], "picture", "pictures")
    return (
        f"{who} judged {pictures}, and {row['correct']:.0%} of {row['trials']:,} answers were "
        f"right (95% interval {row['ci_low']:.0%} to {row['ci_high']:.0%}). Guessing gives 50%."
    )


def _why_visible(row: pd.Series, margin: float) -> list[str]:
    sentences = ["That is too many right answers to be luck."]
    if row["people"] == 1 or row["pictures"] == 1 or row["ci_low"] <= CHANCE:
        sentences.append(
            "The attack was seen here, but the study is too small to say how often other people "
            "would see it, or on other pictures."
        )
    if row["correct"] < CHANCE + margin:
        sentences.append(
            f"The share is under {_percent(CHANCE + margin)}, so a larger study may yet put it "
            "within the margin that counts as invisible."
        )
    return sentences


def _why_undecided(row: pd.Series, trials: pd.DataFrame, margin: float) -> list[str]:
    if row["correct"] < CHANCE and row["p_guessing"] < _CLEARLY:
        return [
            "That is too many wrong answers to be luck. Check whether the keys or the scoring "
            "were swapped."
        ]

    now = Design(row["people"], row["pictures"])
    least = least_design(margin)
    sentences = ["That could be luck, but does not show the attack to be invisible."]
    if now.people < least.people or now.pictures < least.pictures:
        sentences.append(
            f"The study is too small for that, which takes at least {least.people} people and "
            f"{least.pictures} pictures."
        )

    needed = design_to_show_invisible(trials, margin)
    if needed is None:
        sentences.append("No study of a practical size would show it with this margin.")
    else:
        sentences.append(
            f"If nobody can see the attack, {_more(now, needed)} would settle it, at least 4 "
            "times in 5."
        )
    if row["correct"] >= CHANCE + margin:
        people = people_to_show_visible(row["correct"], trials_each=row["trials"] / now.people)
        larger = Design(max(people, now.people + 1), now.pictures)
        sentences.append(f"If it is seen as often as here, {_more(now, larger)} would.")
    return sentences


def _more(now: Design, needed: Design) -> str:
    parts = []
    if needed.people > now.people:
        parts.append(_counted(needed.people - now.people, "more person", "more people"))
    if needed.pictures > now.pictures:
        parts.append(_counted(needed.pictures - now.pictures, "more picture", "more pictures"))
    return " and ".join(parts)


def _counted(count: int, one: str, several: str) -> str:
    return f"1 {one}" if count == 1 else f"{count:,} {several}"


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
