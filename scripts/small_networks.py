"""Small classifiers for benchmarks: which bundled photograph is a 32 x 32 patch from?"""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import jndkit as jk

PHOTOGRAPHS = ("panda", "macaw", "cat", "guard")
CLASSES = 2 * len(PHOTOGRAPHS)  # each one's top and bottom
WIDTH = 150  # of a photograph at half its size
HALF = WIDTH // 2


def patches(count: int, seed: int, side: int = 32) -> tuple[torch.Tensor, torch.Tensor]:
    """Random patches, as N x 3 x side x side in 0-1, and their classes."""
    folder = Path(__file__).parent.parent / "data" / "sen2020"
    photos = [jk.read_image(folder / f"{name}.png")[::2, ::2] for name in PHOTOGRAPHS]
    rng = np.random.default_rng(seed)
    labels = rng.integers(CLASSES, size=count)
    found = []
    for label in labels:
        photo, lower = divmod(label, 2)
        top = HALF * lower + rng.integers(HALF - side)
        left = rng.integers(WIDTH - side)
        found.append(photos[photo][top : top + side, left : left + side])
    return torch.from_numpy(np.stack(found)).permute(0, 3, 1, 2) / 255, torch.from_numpy(labels)


def trained(epsilon: float = 0, steps: int = 400) -> nn.Module:
    """With `epsilon`, in levels, it is trained against FGSM from a random start."""
    torch.manual_seed(0)
    layers: list[nn.Module] = []
    for before, after in [(3, 16), (16, 32), (32, 32)]:
        layers += [nn.Conv2d(before, after, 3, stride=2, padding=1), nn.BatchNorm2d(after)]
        layers.append(nn.ReLU())
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 4 * 4, CLASSES))
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
    images, labels = patches(4000, seed=0)
    for _ in range(steps):
        rows = torch.randint(len(images), (64,))
        batch = images[rows]
        if epsilon:
            batch = _random_fgsm(model, batch, labels[rows], epsilon / 255)
        optimiser.zero_grad()
        functional.cross_entropy(model(batch.clamp(0, 1)), labels[rows]).backward()
        optimiser.step()
    return model.eval()


def _random_fgsm(
    model: nn.Module, batch: torch.Tensor, labels: torch.Tensor, size: float
) -> torch.Tensor:
    change = (size * (2 * torch.rand_like(batch) - 1)).requires_grad_()
    loss = functional.cross_entropy(model(batch + change), labels)
    [gradient] = torch.autograd.grad(loss, change)
    stepped = change.detach() + 1.25 * size * gradient.sign()
    return batch + stepped.clamp(-size, size)
