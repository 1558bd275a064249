"""A classifier's accuracy against the budget of an attack."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import binomtest
from tqdm import tqdm

from ..core import InputError, PathLike, Viewing, cache, choices, marked, warn
from ..core.display import Display
from ..core.results import Shown, with_interval
from ..experiment.of_pairs import pair_study
from ..measures.table import label
from ..networks import Network, load_network
from ..scoring import distance
from ..scoring.sweeping import in_order
from ._batches import Batch, batches
from ._ensemble import MEASURES, Ensemble

_UPPER_BOUND = "Accuracy under attack is an upper bound: a stronger attack can only lower it."


@dataclass(frozen=True, eq=False, repr=False)
class Robustness(Shown):
    """What `robustness` found. Each accuracy is an upper bound on the true one.

    Attributes
    ----------
    accuracy : `budget, accuracy, ci_low, ci_high`, with Wilson's 95% interval over pictures
    images : `image, label, predicted, distance, new_label`. `distance` is the least that was found:
        0 if the picture is wrong already, and infinite if nothing fooled the network.
    adversarial : for each picture the H x W x 3 bytes at that distance; the picture itself at 0 or
        at infinity
    clean : the pictures, likewise
    signs : signs of masked gradients, which make the search miss attacks
    """

    accuracy: pd.DataFrame
    images: pd.DataFrame
    adversarial: list[np.ndarray]
    clean: list[np.ndarray]
    measure: str
    display: Display
    signs: list[str]
    notes: str
    _figure = "jndkit.audit.plots:robustness"

    def study(self, folder: PathLike) -> Path:
        """Write a forced-choice study of the attacks within the largest budget."""
        found = self.images["distance"].between(0, self.accuracy["budget"].max(), "right")
        pairs = zip(self.images["image"].astype(str), self.clean, self.adversarial, strict=True)
        chosen: Any = (
            (name, "candidate", *pair) for name, *pair in itertools.compress(pairs, found)
        )
        return pair_study(folder, chosen, self.display)

    def readable(self) -> tuple[pd.DataFrame, str]:
        rows = pd.concat(
            [accuracies(self.images["distance"], [0]), self.accuracy], ignore_index=True
        )
        rows = rows.drop_duplicates("budget", keep="last")
        shares = with_interval(100 * rows.iloc[:, 1:4], "{:.0f}")
        table = pd.DataFrame(
            {f"Budget ({label(self.measure)})": rows["budget"], "Accuracy (%)": shares}
        )
        caption = f"Accuracy on {len(self.images)} pictures, with 95% intervals. {_UPPER_BOUND}"
        caption = " ".join(filter(None, [caption, self.notes, *self.signs]))
        return table.assign(network=rows["network"]), caption


def robustness(
    model: Any,
    images: Any,
    labels: Any = None,
    budgets: Sequence[float] = (0.5, 1, 2),
    measure: str = "visibility",
    *,
    adversarial: Any = None,
    steps: int = 40,
    restarts: int = 1,
    targets: int = 2,
    batch_size: int = 32,
    magnification: float | None = None,
    screen: Any = None,
    distance_cm: float | None = None,
    viewing: Viewing | None = None,
    device: str = "auto",
    client: Any = None,
    seed: int = 0,
    progress: bool = True,
) -> Robustness:
    """The share of pictures that keep their label against every attack found within each budget.

    Parameters
    ----------
    model : a module, or anything else that `load_network` takes
    images : N x 3 x H x W in 0-1; a list of H x W x 3 in 0-255; a folder; a Dataset or a DataLoader
    labels : a class number for each; for a folder, a dict or a file of `image, label`. By default
        the Dataset's own, a folder's subfolders in order, or else the model's predictions.
    measure : `"visibility"`, or `"linf"` or `"l2"` in 0-255 units
    adversarial : your own attacks on the same pictures, or a dict of such. They count if they fool.
    steps, restarts, targets : of each attack; how many start at random; how many aim at one class
    magnification, screen, distance_cm, viewing : the display, as for `jndkit.compare`
    client : a Dask client or a scheduler's address. Each batch is a task.

    Finished batches are cached, so an interrupted run resumes.
    """
    budgets = _checked(budgets, measure, steps, batch_size)
    display, network = (
        Display.of(viewing, magnification, screen, distance_cm),
        load_network(model, device),
    )
    search = Ensemble(measure, tuple(budgets), display.viewing, steps, targets, restarts, seed)
    count, stream = batches(images, labels, adversarial, batch_size)
    rows: list[Any] = []
    clean, found, facts, notes = [], [], [], {}
    with tqdm(None, "Attacking", count, unit="picture", disable=not progress) as bar:
        for batch, best, known in _searched(network, search, stream, client):
            if measure == "visibility" and not rows:
                notes[f"{display} {display.advice(max(batch.pictures.shape[2:]))}".strip()] = True
            notes["The labels are the network's own predictions."] = batch.labels is None
            facts.append(known)
            for index, (first, second) in enumerate(zip(batch.pictures, best, strict=True)):
                predicted, new = (_label(network, one) for one in (first, second))
                truth = predicted if batch.labels is None else int(batch.labels[index])
                second, new = (second, new) if predicted == truth != new else (first, predicted)
                clean.append(_as_image(first))
                found.append(_as_image(second))
                size = distance(clean[-1], found[-1], measure, viewing=display.viewing)
                rows.append(
                    (batch.names[index], truth, predicted, np.inf if new == truth else size, new)
                )
            bar.update(len(best))
    table = pd.DataFrame(rows, columns=["image", "label", "predicted", "distance", "new_label"])
    signs = _signs(np.concatenate(facts)[table["distance"] > 0], budgets)
    for sign in signs:
        warn(sign)
    accuracy = marked(accuracies(table["distance"], budgets), False, network.name)
    said = " ".join(note for note, holds in notes.items() if holds)
    return Robustness(
        accuracy, marked(table, False, network.name), found, clean, measure, display, signs, said
    )


def accuracies(distances: pd.Series, budgets: Sequence[float]) -> pd.DataFrame:
    tests = [binomtest(int((distances > budget).sum()), len(distances)) for budget in budgets]
    rows = [
        (b, t.statistic, *t.proportion_ci(method="wilson"))
        for b, t in zip(budgets, tests, strict=True)
    ]
    return pd.DataFrame(rows, columns=["budget", "accuracy", "ci_low", "ci_high"], dtype=float)


def _checked(budgets: Any, measure: str, steps: int, batch_size: int) -> list[float]:
    if measure not in MEASURES:
        raise InputError(f"Robustness has no measure {measure!r}. {choices(measure, MEASURES)}")
    values = np.atleast_1d(budgets).tolist()
    if not values or not all(isinstance(b, int | float) and 0 <= b < np.inf for b in values):
        raise InputError(f"The budgets are {budgets!r}. Expected numbers that are 0 or more.")
    if steps < 1 or batch_size < 1:
        raise InputError("steps and batch_size must be at least 1.")
    if measure != "visibility" and 0 < max(values) < 1:
        warn(f"The budgets are under 1, but {measure} counts the 0-255 range. For 8/255, pass 8.")
    return values


def _searched(network: Network, search: Ensemble, stream: Iterator[Batch], client: Any) -> Any:
    """Each batch with its best images and the search's facts, from the cache where it has them."""

    def jobs() -> Iterator[tuple[Any, Any]]:
        for batch in stream:
            first = network.tensor([np.zeros((1, 1))])
            with network.gradients():
                pixels = (torch.tensor(batch.pictures[:1]).to(first) / 255).requires_grad_()
                logits = network.logits(pixels)
                slope = network.slope(logits[0, 0], pixels, may_vanish=True)
            if (
                batch.labels is not None
                and not 0 <= batch.labels.min() <= batch.labels.max() < logits.shape[1]
            ):
                raise InputError(
                    f"The labels run from {batch.labels.min()} to {batch.labels.max()}, but "
                    f"{network.name} has the classes 0 to {logits.shape[1] - 1}."
                )
            # What the model does to one picture stands in for its code, which no hash can see.
            behaviour = (x.detach().cpu().float().numpy() for x in (logits, slope))
            key = cache.digest(
                network.key, *behaviour, search, batch.pictures, batch.labels, *batch.given
            )
            stored = cache.load(f"{key} images"), cache.load(f"{key} facts")
            done = all(part is not None for part in stored)
            yield (batch, key, stored), None if done else partial(_attack, network, search, batch)

    for (batch, key, stored), fresh in in_order(jobs(), client):
        for name, part in zip(("images", "facts"), fresh or (), strict=False):
            cache.store(f"{key} {name}", part)
        yield batch, *(fresh or stored)


def _attack(network: Network, search: Ensemble, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    own = np.array([_label(network, one) for one in batch.pictures])
    right = np.ones(len(own), bool) if batch.labels is None else own == batch.labels
    best, facts = batch.pictures.copy(), np.zeros((len(own), 4))
    if right.any():
        given = [images[right] for images in batch.given]
        findings = search(network, batch.pictures[right], own[right], given)
        best[right] = findings.best
        facts[right] = np.stack(findings[1:], axis=1)
    return best, facts


def _label(network: Network, picture: np.ndarray) -> int:
    """Of one C x H x W picture alone, as a user would check it."""
    with torch.no_grad():
        like = network.tensor([np.zeros((1, 1))])
        return int(network.logits(torch.tensor(picture[None]).to(like) / 255).argmax())


def _as_image(picture: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(
        np.broadcast_to(picture, (3, *picture.shape[1:])).transpose(1, 2, 0)
    )


def _signs(facts: np.ndarray, budgets: list[float]) -> list[str]:
    by_gradients, by_noise, by_user, flat = facts.T
    open_to = by_gradients > min(budgets)  # the others were left alone early
    counts = {
        "the gradient is zero": flat > 0,
        "even an unbounded attack fails": np.isinf(by_gradients),
        "random noise beats the gradient attacks": open_to & (by_noise < 0.8 * by_gradients),
        "your own attack beats them by far": open_to & (by_user < 0.7 * by_gradients),
    }
    return [
        f"Gradients may be masked: on {marks.sum()} of {len(facts)} pictures, {what}."
        for what, marks in counts.items()
        if marks.sum() > 0.05 * len(facts)
    ]
