"""A classifier whose right answers are known, for the tests of audits."""

import numpy as np
import torch
from PIL import Image
from torch import nn

from jndkit.audit import robustness


def pattern_model(classes, channels=3, contrast=20):
    """A linear model, and for each class an 8 x 8 picture of the signs that it looks for.

    The pictures are N x C x H x W bytes. Between any two lies grey 128, where the classes all but
    tie. The first has a slight lead there, so that rounding errors do not choose the label.
    """
    signs = np.random.default_rng(0).choice([-1, 1], (classes, channels, 8, 8))
    layer = nn.Linear(signs[0].size, classes)
    with torch.no_grad():
        layer.weight.copy_(torch.tensor(signs).flatten(1))
        layer.bias.copy_(-layer.weight.sum(1) * 128 / 255)
        layer.bias -= 0.001 * torch.arange(classes)
    return nn.Sequential(nn.Flatten(), layer), (128 + contrast * signs).astype(np.uint8)


def save(planes, file, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(planes.transpose(1, 2, 0).squeeze()).save(file, **options)


def briefly(model, images, labels=None, **options):
    """An audit that takes no time, for tests of what is read."""
    options = {"budgets": [2], "measure": "linf", "steps": 24, "progress": False} | options
    return robustness(model, images, labels, **options)
