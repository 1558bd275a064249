"""The pass over a box is held to the whole pass, in float64, so that any wrong value shows."""

import numpy as np
import pytest
import torch
import torchvision
from torch import fx, nn
from torch.utils.flop_counter import FlopCounterMode

from jndkit.networks._patches import patched


def compared(module, shape, box):
    """Asserts that both passes agree, and returns the share of the work that the patch takes."""
    module = module.eval().double().requires_grad_(False)
    original = torch.randn(1, 3, *shape, dtype=torch.float64)
    batch = original.repeat(2, 1, 1, 1)
    batch[..., *box] += 5 * torch.randn_like(batch[..., *box])
    forward = patched(fx.symbolic_trace(module), original.clone(), box)
    with FlopCounterMode(display=False) as whole:
        expected = module(batch.clone())
    for _ in range(2):  # a call must leave the original's values as they were
        with FlopCounterMode(display=False) as part:
            found = forward(batch.clone())
        torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-12 * expected.abs().max())
    return part.get_total_flops() / whole.get_total_flops()


def random_layer(rng):
    kernel, stride, gap = (tuple(rng.integers(1, most + 1, 2).tolist()) for most in (4, 2, 2))
    padding = tuple(int(rng.integers(side // 2 + 1)) for side in kernel)
    ceil, pads = rng.integers(2, size=2).astype(bool).tolist()
    return [
        nn.Conv2d(3, 3, kernel, stride, padding, gap),
        nn.MaxPool2d(kernel, stride, padding, gap, ceil_mode=ceil),
        nn.AvgPool2d(kernel, stride, padding, ceil, pads),
        nn.ReLU(inplace=True),
    ][rng.integers(4)]


@pytest.mark.slow
def test_random_layers_and_boxes(rng):
    torch.manual_seed(0)
    shares = []
    for _ in range(150):
        shape = rng.integers(60, 80, 2).tolist()
        starts = [int(rng.choice([0, rng.integers(side), side - 1])) for side in shape]
        box = tuple(
            slice(start, min(start + int(rng.integers(1, 9)), side))
            for start, side in zip(starts, shape, strict=True)
        )
        layers = [nn.Conv2d(3, 3, 1), *(random_layer(rng) for _ in range(3))]
        shares.append(compared(nn.Sequential(*layers), shape, box))
    assert np.median(shares) < 0.05


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv2d(3, 3, 3, padding=1, padding_mode="circular"),
        nn.Conv2d(3, 3, 3, padding="same"),
        nn.GroupNorm(1, 3),
        nn.Upsample(scale_factor=2),
    ],
    ids=repr,
)
def test_other_layers_run_whole(layer):
    module = nn.Sequential(nn.Conv2d(3, 3, 3), layer, nn.Conv2d(3, 3, 3))
    assert 0.3 < compared(module, (20, 20), (slice(0, 1), slice(19, 20))) < 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet50", "inception_v3", "mobilenet_v2"])
def test_the_papers_networks_do_less_work(name):
    torch.manual_seed(0)
    options = {"transform_input": True, "init_weights": False} if name == "inception_v3" else {}
    module = torchvision.models.get_model(name, **options)
    for layer in module.modules():  # random weights would let the change fade to nothing
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    assert compared(module, (107, 139), (slice(20, 21), slice(33, 36))) < 0.7
