"""How a picture is prepared for a network: as the user states, or as its weights' library does."""

import re
from dataclasses import dataclass, replace

import torch
from torch import nn
from torch.nn import functional

from ..core import InputError, warn

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_LIBRARIES = ("torchvision.models", "timm.models", "transformers.models")
# The least and the most that a user may state. A mean or std beyond them is on the 0-255 scale.
_LIMITS = {"mean": (-1, 1), "std": (1e-6, 2), "size": (1, 10_000)}


@dataclass(frozen=True)
class Preparation:
    """What is done to a batch in 0-1 before a module gets it. By default, nothing is."""

    mean: tuple[float, ...] = (0.0,)  # one for all channels, or one for each
    std: tuple[float, ...] = (1.0,)
    size: tuple[int, ...] | None = None  # the height and width that every picture is resized to
    smallest: int = 1  # without a `size`, a side that is shorter than this is stretched

    def __call__(self, batch: torch.Tensor) -> torch.Tensor:
        mean = batch.new_tensor(self.mean).view(1, -1, 1, 1)
        std = batch.new_tensor(self.std).view(1, -1, 1, 1)
        batch = (batch - mean) / std
        own_size = tuple(batch.shape[2:])
        size = self.size or tuple(max(side, self.smallest) for side in own_size)
        if size == own_size:
            return batch
        # Apple's GPUs have no backward pass for an antialiased resize, so the CPU stands in.
        source = batch.cpu() if batch.device.type == "mps" else batch
        resized = functional.interpolate(source, size, mode="bilinear", antialias=True)
        return resized.to(batch.device)


def unwrapped(module: nn.Module) -> nn.Module:
    """The model inside torch's own wrappers, which change nothing about its input."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    compiled = dict(module.named_children()).get("_orig_mod")  # where torch.compile keeps it
    return module if compiled is None else unwrapped(compiled)


def preparation(name: str, module: nn.Module, stated: dict[str, str]) -> Preparation:
    """What the module's library prescribes, with each `stated` setting in the place of that."""
    found = _prescribed(unwrapped(module))
    if "mean" not in stated and "std" not in stated:
        _say_if_unsure(name, module, found)
    if "size" in stated:
        sides = _numbers("size", stated["size"], 2, "a side in pixels, or a height and a width")
        found = replace(found, size=(int(sides[0]), int(sides[-1])))
    for_channels = "1 or 3 numbers, on the 0-1 scale"
    if "mean" in stated:
        found = replace(found, mean=_numbers("mean", stated["mean"], 3, for_channels))
    if "std" in stated:
        found = replace(found, std=_numbers("std", stated["std"], 3, for_channels))
    return found


def _prescribed(model: nn.Module) -> Preparation:
    """A bare timm or torchvision model gets its library's mean and std. Others take plain 0-1."""
    config = getattr(model, "pretrained_cfg", None)  # timm's models have it
    if config:
        size = None
        if config.get("fixed_input_size"):
            _, height, width = config["input_size"]
            size = _size_as_built(model, default=(height, width))
        return Preparation(tuple(config["mean"]), tuple(config["std"]), size)
    if type(model).__module__.startswith("torchvision.models"):
        side = getattr(model, "image_size", None)  # its vision transformers have one
        return Preparation(_IMAGENET_MEAN, _IMAGENET_STD, None if side is None else (side, side))
    return Preparation()


def _size_as_built(model: nn.Module, default: tuple[int, int]) -> tuple[int, ...] | None:
    """One of timm's transformers may have been built for another size, or for any."""
    for part in model.modules():
        if hasattr(part, "strict_img_size"):
            size = getattr(part, "img_size", None)
            return tuple(size) if part.strict_img_size and size else None
    return default


def _numbers(key: str, text: str, count: int, expected: str) -> tuple[float, ...]:
    """A stated setting: one number, or `count` of them."""
    low, high = _LIMITS[key]
    try:
        values = tuple(float(part) for part in re.split(r"[,x\s]+", text.strip("()[] ")))
    except ValueError:
        values = ()
    if len(values) not in (1, count) or not all(low <= value <= high for value in values):
        raise InputError(f"The network's {key} is {text}. Expected {expected}.")
    return values


def _say_if_unsure(name: str, module: nn.Module, found: Preparation) -> None:
    """Warn where the pictures may be normalised twice, or not at all."""
    remedy = "State mean and std; mean=0 and std=1 leave the values as they are."
    if found.mean != Preparation().mean:
        if module._forward_pre_hooks or unwrapped(module)._forward_pre_hooks:
            warn(f"{name} gets its library's mean and std, and has a hook that may too. {remedy}")
        return
    holds_stock_model = any(_from_library(part) for part in module.modules())
    normalises = any(type(part).__name__ == "Normalize" for part in module.modules())
    if holds_stock_model and not normalises:
        warn(f"{name} holds a stock model, and gets 0-1 values that are not normalised. {remedy}")


def _from_library(part: nn.Module) -> bool:
    if isinstance(part, torch.jit.ScriptModule):  # it remembers the class that it was made from
        homes = [part._c.qualified_name.removeprefix("__torch__.")]
    else:
        homes = [kind.__module__ for kind in type(part).__mro__]
    return any(home.startswith(_LIBRARIES) for home in homes)
