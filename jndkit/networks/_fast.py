"""Speed-ups for the networks that jndkit builds itself. A user's module never comes here."""

import warnings
from collections.abc import Callable

import torch
from torch import nn


@torch.no_grad()
def sped_up(module: nn.Module, probe: torch.Tensor, again: Callable[[], nn.Module]) -> nn.Module:
    """With batch norms folded in and channels last, if that gives the same logits on `probe`.

    The module is changed in place, to hold one copy of its weights; `again` builds it anew.
    """
    from torch.fx.experimental.optimization import fuse

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            plain = module(probe)
            _split_norms(module)
            fast = fuse(module, inplace=True).requires_grad_(False)
        for layer in fast.modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        found = fast(probe.contiguous(memory_format=torch.channels_last))
        if (found - plain).abs().max() <= 1e-3 * plain.abs().max():
            return fast
    except Exception:  # a module's own code may refuse tracing, or another layout, in any way
        pass
    return again()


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
