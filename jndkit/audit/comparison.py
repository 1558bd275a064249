"""How visible attacks are: each one's pictures against the clean ones."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ..analysis.estimators import mean_interval
from ..core import InputError, PathLike, Viewing, as_rgb, marked
from ..core.display import Display
from ..core.results import Shown, with_interval
from ..experiment.of_pairs import pair_study, repeats_for
from ..measures.requests import Requests, requested, resolve
from ..measures.table import label
from ..trials.verdicts import MARGIN, people_needed
from .picture_sets import PictureSet

_RESERVED = ("attack", "image", "noticed", "pictures", "ci_low", "ci_high")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Shown):
    """What `compare` found. `noticed` is a model's prediction, and no observation of people.

    Attributes
    ----------
    pairs : `attack, image`, a column a measure, and `noticed`: the share of people, 0-1
    summary : a row an attack: `attack, noticed, ci_low, ci_high, pictures`, and each measure's
        median. `noticed` is the mean over pictures, and the interval is 95% over pictures.
    """

    pairs: pd.DataFrame
    summary: pd.DataFrame
    measures: list[str]
    display: Display
    advice: str
    _clean: PictureSet
    _attacks: dict[Any, tuple[PictureSet, list[int]]]
    _figure = "jndkit.audit.plots:comparison"

    def pictures(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The clean and the attacked image of a row of `pairs`, in 0-255."""
        return _pair(self._clean, *self._attacks[self.pairs["attack"][row]], row % len(self._clean))

    def study(self, folder: PathLike) -> Path:
        """Write a forced-choice study of these very pairs, for `jndkit serve`."""
        rows = self.pairs[["attack", "image"]].itertuples()
        pairs = ((str(row.image), str(row.attack), *self.pictures(row.Index)) for row in rows)
        return pair_study(folder, pairs, self.display)

    def plan(self, margin: float = MARGIN) -> pd.DataFrame:
        """For that study: the chance that so many people show an invisible attack to be so."""
        return people_needed(len(self._clean), repeats_for(len(self.pairs)), margin)

    def readable(self) -> tuple[pd.DataFrame, str]:
        rows = self.summary
        shares = with_interval(100 * rows[["noticed", "ci_low", "ci_high"]], "{:.0f}")
        table = pd.DataFrame({"Attack": rows["attack"], "Notice (%)": shares})
        table = table.join(
            rows[self.measures].rename(columns=lambda m: label(m).removeprefix("pixel "))
        )
        caption = (
            f"Predicted share of people who notice, with a 95% interval over {len(self._clean)} "
            f"pictures, and median distances (norms in 0-255 units). {self.display} {self.advice}"
        )
        return table.join(rows.filter(["network"])), caption.strip()


def compare(
    clean: Any,
    attacks: Mapping[str, Any] | Any,
    measures: Requests = ("visibility", "linf", "l2"),
    *,
    magnification: float | None = None,
    screen: Any = None,
    distance_cm: float | None = None,
    viewing: Viewing | None = None,
    network: Any = "auto",
    device: str = "auto",
    progress: bool = False,
) -> Comparison:
    """Predict how many people would notice each attack, beside the usual distances.

    Parameters
    ----------
    clean : a folder; N x 3 x H x W in 0-1; or a list of H x W x 3 in 0-255
    attacks : the same for each attack, by name. Folders are matched by file name, whatever the
        extension, and anything else by order.
    magnification : how many times enlarged the pictures are shown
    screen, distance_cm : such as `"24in 1920x1080"` and 60. They set `viewing`'s pixels per degree.
    network : for DNN distances

    One pair is in memory at a time.
    """
    from ..visibility import share_noticing

    display, named = Display.of(viewing, magnification, screen, distance_cm), requested(measures)
    if clash := set(named) & set(_RESERVED):
        raise InputError(f"A measure is called {clash.pop()!r}, as a column is. Rename it.")
    originals = PictureSet(clean, "The clean pictures")
    given = attacks if isinstance(attacks, Mapping) else {"attack": attacks}
    sets = {name: PictureSet(source, f"The attack {name}") for name, source in given.items()}
    if not sets:
        raise InputError("No attack was given. Pass {name: pictures}.")
    matched = {name: (pictures, pictures.partners(originals)) for name, pictures in sets.items()}
    example = as_rgb(originals[0])
    advice = display.advice(max(example.shape[:2]))
    hidden = {} if named.get("visibility") == "visibility" else {"noticed": "visibility"}
    resolved = resolve(named | hidden, example, display.viewing, network, device)

    def rows() -> Iterator[list[Any]]:
        for attack, (pictures, places) in matched.items():
            for index, name in enumerate(originals.names):
                pair = _pair(originals, pictures, places, index)
                yield [attack, name, *(measure(*pair) for measure in resolved)]

    found = tqdm(rows(), "Comparing", len(sets) * len(originals), unit="pair", disable=not progress)
    pairs = pd.DataFrame(found, columns=["attack", "image", *named, *hidden])
    pairs["noticed"] = share_noticing(pairs["noticed" if hidden else "visibility"].to_numpy())
    summary = pd.DataFrame(
        [
            (
                attack,
                *mean_interval(group["noticed"].to_numpy()),
                len(group),
                *group[[*named]].median(),
            )
            for attack, group in pairs.groupby("attack", sort=False)
        ],
        columns=["attack", "noticed", "ci_low", "ci_high", "pictures", *named],
    )
    used = next((measure.network for measure in resolved if measure.network), None)
    tables = marked(pairs, False, used), marked(summary, False, used)
    return Comparison(*tables, list(named), display, advice, originals, matched)


def _pair(clean: PictureSet, attack: PictureSet, places: list[int], index: int) -> Any:
    first, second = as_rgb(clean[index]), as_rgb(attack[places[index]])
    if first.shape != second.shape:
        raise InputError(
            f"{attack.what}: {clean.names[index]} is {second.shape[1]} x {second.shape[0]}, and "
            f"its clean partner {first.shape[1]} x {first.shape[0]}. Save both at one size."
        )
    return first, second
