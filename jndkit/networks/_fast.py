"""Speed-ups for the networks that jndkit builds itself. A user's module never comes here."""

import warnings

import torch
from torch import nn

from . import _weights
from ._precision import full_precision
from ._preparation import Preparation

_TOLERANCE = 1e-3  # how far the logits may move, as a share of the largest


@torch.no_grad()
def sped_up(module: nn.Module, prepare: Preparation, name: str) -> nn.Module:
    """The module with its batch norms folded in and its channels last, if that keeps its logits.

    The module is changed in place, so that there is one copy of its weights. If the speed-up fails,
    the plain module is fetched again by its `name`.
    """
    noise = torch.rand(1, 3, 96, 96, generator=torch.Generator().manual_seed(0))
    probe = prepare(noise)
    try:
        with full_precision(probe.device), warnings.catch_warnings(action="ignore"):
            plain = module(probe)
            fast = _fused(module)
            found = fast(probe.contiguous(memory_format=torch.channels_last))
        if (found - plain).abs().max() <= _TOLERANCE * plain.abs().max():
            return fast
    except Exception:  # a module's own code may refuse tracing, or another layout, in any way
        pass
    return _weights.fetch(name).module.eval().requires_grad_(False)


def _fused(module: nn.Module) -> nn.Module:
    from torch.fx.experimental.optimization import fuse

    _split_norms(module)
    fast = fuse(module, inplace=True).requires_grad_(False)
    for layer in fast.modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return fast


def _split_norms(module: nn.Module) -> None:
    """Replace timm's joint batch norm and activation by torch's own layers.

    Only those can be folded into a convolution, or be known to leave a local change local.
    """
    for parent in list(module.modules()):
        for name, joint in list(parent.named_children()):
            if type(joint).__name__ == "BatchNormAct2d" and isinstance(joint, nn.BatchNorm2d):
                norm = nn.BatchNorm2d(joint.num_features, joint.eps, affine=joint.affine)
                norm.load_state_dict(joint.state_dict())
                setattr(parent, name, nn.Sequential(norm, joint.get_submodule("act")).eval())
