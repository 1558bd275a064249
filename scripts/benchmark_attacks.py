"""jndkit's search beside foolbox's attacks and a plain penalty attack: pictures left robust.

    pip install foolbox
    python scripts/benchmark_attacks.py [plain] [adversarial] [resnet18] [linf] [l2] [visibility]

Each picture counts at the least distance that any of a rival's attacks found. jndkit's attacks are
8-bit pictures, and the rivals' are not. So each rival is counted twice: as it is, and after its
pictures are rounded to 8 bits, which can undo them.
"""

import sys
import time
import warnings
from collections.abc import Collection, Iterator
from typing import NamedTuple

import foolbox
import numpy as np
import pandas as pd
import timm
import torch
import torchvision
from small_networks import patches, trained
from torch import Tensor, nn

from jndkit.audit import robustness
from jndkit.visibility import Fit, Visibility

BUDGETS = {
    "plain": {"linf": [2, 4, 8], "l2": [64, 128, 256], "visibility": [0.25, 0.5, 1]},
    "adversarial": {"linf": [4, 8, 16], "l2": [128, 256, 512], "visibility": [0.5, 1, 2]},
    "resnet18": {"linf": [1, 2], "l2": [8, 16, 32], "visibility": [0.03, 0.06, 0.12]},
}
STRETCHES = (1, 1.01, 1.03, 1.1, 1.3, 2)  # of a least-distance attack, so that it survives rounding
FLOAT_ERROR = 1e-4  # by which an attack that fills its budget may seem to exceed it


class Subject(NamedTuple):
    model: nn.Module
    images: Tensor
    labels: Tensor


def subject_called(name: str) -> Subject:
    if name != "resnet18":
        model = trained(epsilon=8 if name == "adversarial" else 0)
        return Subject(model, *patches(48, seed=2))
    stock = timm.create_model("resnet18.a1_in1k", pretrained=True)
    config = stock.pretrained_cfg
    model = nn.Sequential(torchvision.transforms.Normalize(config["mean"], config["std"]), stock)
    images, _ = patches(8, seed=2, side=64)
    return Subject(model.eval(), images, model(images).argmax(1))


def by_foolbox(subject: Subject, measure: str, budgets: list[float]) -> Iterator[Tensor]:
    model, images, labels = subject
    wrapped = foolbox.PyTorchModel(model, bounds=(0, 1))
    if measure == "linf":
        bounded = foolbox.attacks.LinfPGD()
        least_distance = [foolbox.attacks.LInfFMNAttack(), foolbox.attacks.LinfDeepFoolAttack()]
    else:
        bounded = foolbox.attacks.L2PGD()
        least_distance = [foolbox.attacks.L2FMNAttack(), foolbox.attacks.DDNAttack()]
    _, within_budgets, _ = bounded(wrapped, images, labels, epsilons=[b / 255 for b in budgets])
    yield from within_budgets
    for attack in least_distance:
        found, _, _ = attack(wrapped, images, labels, epsilons=None)
        for stretch in STRETCHES:
            yield (images + stretch * (found - images)).clamp(0, 1)


def by_penalty(subject: Subject) -> Iterator[Tensor]:
    """80 steps of Adam on a margin loss plus a penalty on visibility, for two weights."""
    model, images, labels = subject
    true_class = labels[:, None]
    for weight in (0.3, 3):
        change = torch.zeros_like(images, requires_grad=True)
        optimiser = torch.optim.Adam([change], lr=0.5 / 255)
        for _ in range(80):
            attacked = (images + change).clamp(0, 1)
            yield attacked.detach()
            logits = model(attacked)
            best_other = logits.scatter(1, true_class, -torch.inf).amax(1)
            lead = logits.gather(1, true_class)[:, 0] - best_other
            loss = (lead + 0.1).clamp(min=0) + weight * Visibility()(images, attacked)
            optimiser.zero_grad()
            loss.sum().backward()
            optimiser.step()


@torch.no_grad()
def least_distances(subject: Subject, measure: str, tries: list[Tensor]) -> np.ndarray:
    model, images, labels = subject
    least = torch.where(model(images).argmax(1) != labels, 0, torch.inf)
    for attacked in tries:
        fools = (model(attacked).argmax(1) != labels) & (least > 0)
        if not fools.any():
            continue
        if measure == "visibility":
            size = Visibility()(images[fools], attacked[fools])
        else:
            levels = 255 * (attacked - images)[fools].flatten(1)
            size = levels.norm(np.inf if measure == "linf" else 2, dim=1)
        least[fools] = least[fools].minimum(size)
    return least.numpy()


def left_robust(distances: np.ndarray, budgets: list[float]) -> str:
    return ", ".join(str((distances > budget * (1 + FLOAT_ERROR)).sum()) for budget in budgets)


def chosen(names: Collection[str]) -> list[str]:
    """Those that the command line names, or else all of them."""
    return [name for name in names if name in sys.argv[1:]] or list(names)


def rows(name: str) -> Iterator[dict[str, str]]:
    subject = subject_called(name)
    subject.model.requires_grad_(False)
    for measure in chosen(BUDGETS[name]):
        budgets = BUDGETS[name][measure]
        start = time.process_time()
        ours = robustness(*subject, budgets, measure, progress=False).images["distance"].to_numpy()
        seconds = (time.process_time() - start) / len(ours)

        torch.manual_seed(0)
        if measure == "visibility":
            tries = list(by_penalty(subject))
        else:
            tries = list(by_foolbox(subject, measure, budgets))
        rounded = [(255 * attacked).round() / 255 for attacked in tries]
        yield {
            "Network": f"{name}, {(ours > 0).sum()} correct",
            "Measure": measure,
            "Budgets": ", ".join(map(str, budgets)),
            "Left robust by jndkit": left_robust(ours, budgets),
            "By the rival, 8-bit": left_robust(least_distances(subject, measure, rounded), budgets),
            "Not rounded": left_robust(least_distances(subject, measure, tries), budgets),
            "CPU s a picture": f"{seconds:.2f}",
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    found = []
    for name in chosen(BUDGETS):
        for row in rows(name):
            print(*row.values(), sep=" | ", file=sys.stderr)  # the whole table takes minutes
            found.append(row)
    print(pd.DataFrame(found).to_markdown(index=False))
    print(f"\nFit of visibility: {Fit.load().name}.")
