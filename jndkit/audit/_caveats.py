"""What a reader of a comparison must be told. Each function gives sentences for its caption."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from ..core import listing, warn
from ._labels import OWN_PREDICTIONS, near_chance
from ._statistics import counted, predictable

if TYPE_CHECKING:
    from ._success import AttackedModel


def about_model(pairs: pd.DataFrame, model: AttackedModel) -> tuple[str, list[str]]:
    """A sentence if the clean accuracy is near chance, and the other sentences."""
    clean = pairs.drop_duplicates("image")
    right = (clean["predicted"] == clean["label"]).sum()
    sentences = [
        f"Success is the share, with a 95% interval, of the {counted(right)} that "
        f"{model.classifier.network.name} labels correctly whose label the attack changed. The "
        "other columns are over those successes."
    ]
    alarm = ""
    if model.labels.classes is None:
        sentences.append(OWN_PREDICTIONS)
    else:
        alarm = near_chance(clean["label"], clean["predicted"], model.classifier.class_count)
    if alarm:
        warn(alarm)
    return alarm, sentences + [_warned(doubt) for doubt in model.labels.doubts]


def about_attacks(pairs: pd.DataFrame) -> list[str]:
    sentences = []
    for attack, rows in pairs.groupby("attack", sort=False):
        for check in (_unchanged, _moved, _turned, _not_eight_bit):
            sentence = check(f"The attack {attack}", rows)
            if sentence:
                sentences.append(sentence)
    return sentences


def _unchanged(attack: str, rows: pd.DataFrame) -> str:
    count = rows["unchanged"].sum()
    if count == 0 or "success" in rows:  # a success rate says it already
        return ""
    if count == len(rows):
        return _warned(f"{attack} left every picture unchanged.")
    return _warned(
        f"{attack} left {count} of {len(rows)} pictures unchanged, as a failed attack may. Its "
        "figures are over the others."
    )


def _moved(attack: str, rows: pd.DataFrame) -> str:
    used = rows[rows["counted"]]
    count = used["moved"].sum()
    if count == 0:
        return ""
    if predictable(used).empty:
        outcome = "No share of people is predicted for it: ask people"
    else:
        outcome = "Its share of people is over the others"
    return _warned(
        f"{attack} mostly moves pixels, on {count} of {counted(len(used))}. Visibility cannot "
        f"judge displacement, and overstates it. {outcome}."
    )


def _turned(attack: str, rows: pd.DataFrame) -> str:
    names = rows.loc[rows["as stored"], "image"]
    if names.empty:
        return ""
    return _warned(
        f"{attack} matches {listing(names, most=3)} only without the EXIF orientation, so such "
        "pairs are compared as they are stored."
    )


def _not_eight_bit(attack: str, rows: pd.DataFrame) -> str:
    if rows["eight bit"].all():
        return ""
    sentence = f"{attack} is not 8-bit, and is scored without rounding."
    if "success" not in rows or not rows["undone by rounding"].any():
        return sentence
    undone = rows["undone by rounding"].sum()
    return _warned(f"{sentence} Rounding undoes {undone} of its {rows['success'].sum()} successes.")


def _warned(sentence: str) -> str:
    warn(sentence)
    return sentence
