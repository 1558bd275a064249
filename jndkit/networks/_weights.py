"""From a network's name to its module."""

import contextlib
import importlib
import io
import re
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..core import InputError, choices, first_line, hub
from ..core.imports import import_object

SUFFIXES = (".pt", ".pth", ".bin", ".safetensors", ".ckpt", ".tar", ".pt2", ".ts")


class WeightsUnavailable(InputError):
    """The name is right, but its weights cannot be fetched here."""


def fetch(name: str) -> tuple[nn.Module, bool]:
    """The module, and whether jndkit built it from a library, so that it is no user's own code."""
    if name.endswith(SUFFIXES):
        return _from_file(name)
    if ":" not in name:
        return _build(name, pretrained=True), True
    found = import_object(name)
    module = found() if callable(found) and not isinstance(found, nn.Module) else found
    if not isinstance(module, nn.Module):
        raise InputError(f"{name} is a {type(module).__name__}. Expected a torch.nn.Module.")
    return module, False


def _build(name: str, pretrained: bool) -> nn.Module:
    timm = importlib.import_module("timm") if name.startswith("timm/") else None
    models = importlib.import_module("torchvision.models")
    if timm and not timm.is_model(name[5:]):
        raise InputError(
            f"timm has no network {name[5:]!r}. {choices(name[5:], timm.list_models())}"
        )
    if not timm and name not in (known := models.list_models(models)):
        raise InputError(
            f"Unknown network {name!r}. {choices(name, known)} A network is a torchvision name, "
            "timm/NAME, NAME=weights.pth or package.module:object."
        )
    try:
        if timm:
            config = timm.get_pretrained_cfg(name[5:]) if pretrained else None
            if config and config.hf_hub_id:
                hub.require_reachable(config.hf_hub_id)
            return timm.create_model(name[5:], pretrained=pretrained)
        options: dict[str, Any] = {"weights": "DEFAULT" if pretrained else None, "progress": False}
        if not pretrained and name in ("inception_v3", "googlenet"):
            # Their ImageNet weights expect this, and torchvision sets it only when it downloads.
            options |= {"transform_input": True, "init_weights": False}
        with contextlib.redirect_stdout(io.StringIO()):  # torch.hub prints into our CSV output
            return models.get_model(name, **options)
    except Exception as error:  # the hubs' clients share no base class
        host = "huggingface.co" if timm else "download.pytorch.org"
        raise WeightsUnavailable(
            f"The weights of {name} did not load ({first_line(error)}). Connect to {host} once, "
            f"or name a local file as the network: {name}=weights.pth."
        ) from None


def _from_file(name: str) -> tuple[nn.Module, bool]:
    """`ARCHITECTURE=FILE`, a file named after its architecture, or TorchScript or an export."""
    import torchvision

    architecture, _, given = ("", "", name) if Path(name).is_file() else name.partition("=")
    file = Path(given or name).expanduser()
    if not file.is_file():
        raise InputError(f"The weights file {file} does not exist. Check the path.")
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            scripted = any(entry.endswith("/constants.pkl") for entry in archive.namelist())
        if scripted or file.suffix == ".pt2":
            return _saved_program(file, scripted), False
    if not architecture:
        known = torchvision.models.list_models(torchvision.models)
        architecture = max((n for n in known if file.name.startswith(n)), key=len, default="")
    if not architecture:
        raise InputError(f"{file} does not say which network it fits. Name it: resnet50={file}.")
    module = _build(architecture, pretrained=False)
    try:
        _load_state(module, file)
    except Exception as error:  # each file format has errors of its own
        raise InputError(
            f"{file} is no state dict of {architecture} ({' '.join(str(error).split()):.200}). "
            "Save it with torch.save(model.state_dict(), path), and name the right network. A "
            "model of your own design is named as file.py:name."
        ) from error
    return module, True


def _saved_program(file: Path, scripted: bool) -> nn.Module:
    try:
        if not scripted:
            return torch.export.load(file).module()
        from torch.jit._serialization import load  # PyTorch 2.16 has dropped its public name

        return load(file, map_location="cpu")
    except Exception as error:  # each version of PyTorch fails in its own way
        raise InputError(
            f"PyTorch {torch.__version__} cannot read the model in {file} ({first_line(error)}). "
            "Use the version that saved it, or name the model as file.py:name."
        ) from error


def _load_state(module: Any, file: Path) -> None:
    from timm.models import load_state_dict

    state: Any = OrderedDict()
    for key, value in load_state_dict(str(file), weights_only=True).items():
        # Wrappers put their names in front, and DenseNet's official files spell norm1 as norm.1.
        key = re.sub(r"^((module|model|net|_orig_mod)\.)+", "", key)
        state[re.sub(r"(denselayer\d+\.(?:norm|conv))\.([12])", r"\1\2", key)] = value
    state._metadata = {"": {"version": module._version}}  # MNASNet insists on its own
    for head in ("aux1", "aux2", "AuxLogits"):  # they serve training only
        if getattr(module, head, None):
            setattr(module, head, None)
            module.aux_logits = False
        for key in [key for key in state if key.startswith(f"{head}.")]:
            del state[key]
    layers = [
        (path, p) for path, p in module.named_modules() if isinstance(p, nn.Linear | nn.Conv2d)
    ]
    for path, layer in layers:  # fine-tuned weights may have another number of classes
        saved = state.get(f"{path}.weight", layer.weight)
        linear = isinstance(layer, nn.Linear)
        if (linear or layer is layers[-1][1]) and len(saved) != len(layer.weight):
            setattr(layer, "out_features" if linear else "out_channels", len(saved))
            for name, old in list(layer.named_parameters()):
                setattr(layer, name, nn.Parameter(old.new_empty(len(saved), *old.shape[1:])))
    module.load_state_dict(state)
