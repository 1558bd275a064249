"""From a network's name to its module."""

import contextlib
import io
import re
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import torch
from torch import nn

from ..core import InputError, choices, first_line, hub
from ..core.downloads import offline
from ..core.imports import import_object

_SUFFIXES = (".pt", ".pth", ".bin", ".safetensors", ".ckpt", ".tar", ".pt2", ".ts")
_TIMM = "timm/"
_AUXILIARY_HEADS = ("aux1", "aux2", "AuxLogits")  # of GoogLeNet and Inception V3

State = OrderedDict[str, torch.Tensor]


class Fetched(NamedTuple):
    module: nn.Module
    from_library: bool  # jndkit built it from timm or torchvision, so it holds no user's code


def fetch(name: str) -> Fetched:
    if name.endswith(_SUFFIXES):
        return _from_file(name)
    if ":" not in name:
        return Fetched(_build(name, pretrained=True), from_library=True)
    found = import_object(name)
    if callable(found) and not isinstance(found, nn.Module):  # a function that makes the module
        found = found()
    if not isinstance(found, nn.Module):
        raise InputError(f"{name} is a {type(found).__name__}. Expected a torch.nn.Module.")
    return Fetched(found, from_library=False)


def _build(name: str, pretrained: bool) -> nn.Module:
    if name.startswith(_TIMM):
        return _from_timm(name.removeprefix(_TIMM), pretrained)
    return _from_torchvision(name, pretrained)


def _from_timm(name: str, pretrained: bool) -> nn.Module:
    import timm

    if not timm.is_model(name):
        raise InputError(f"timm has no network {name!r}. {choices(name, timm.list_models())}")
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError as error:  # the part of the name after its dot is unknown
        raise InputError(f"timm has no network {name!r} ({first_line(error)}).") from None
    if not pretrained:
        return timm.create_model(name)

    repository = config.hf_hub_id if config else None
    source = None
    if offline() and repository:
        file = hub.downloaded_file(repository)
        if file is None:
            raise _not_downloaded(_TIMM + name)
        # Given the repository, timm would ask the hub for a newer version, and download that.
        source = {"file": file, "custom_load": False}
    elif offline() and config and config.url:
        _require_in_torchs_cache(_TIMM + name, str(config.url))
    try:
        if repository:
            hub.require_reachable(repository)
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source)
    except Exception as error:  # the hub's client has errors of many kinds
        raise _unavailable(_TIMM + name, "huggingface.co", error) from None


def _from_torchvision(name: str, pretrained: bool) -> nn.Module:
    from torchvision import models

    known = models.list_models(models)
    if name not in known:
        raise InputError(
            f"Unknown network {name!r}. {choices(name, known)} A network is a torchvision name, "
            "timm/NAME, NAME=weights.pth or package.module:object."
        )
    if not pretrained:
        if name in ("inception_v3", "googlenet"):
            # Their ImageNet weights expect this, and torchvision sets it only when it downloads.
            return models.get_model(name, transform_input=True, init_weights=False)
        return models.get_model(name)
    if offline():
        _require_in_torchs_cache(name, models.get_model_weights(name)["DEFAULT"].url)
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # torch.hub prints into our CSV output
            return models.get_model(name, weights="DEFAULT", progress=False)
    except Exception as error:  # a download can fail in many ways
        raise _unavailable(name, "download.pytorch.org", error) from None


def _require_in_torchs_cache(name: str, url: str) -> None:
    """torch keeps a download under the last part of its address, and then asks no server."""
    file = Path(torch.hub.get_dir()) / "checkpoints" / Path(urlsplit(url).path).name
    if not file.exists():
        raise _not_downloaded(name)


def _not_downloaded(name: str) -> InputError:
    return InputError(
        f"The weights of {name} are not on this machine, and JNDKIT_OFFLINE is set. Unset it for "
        f"one run, or name a local file as the network: {name}=weights.pth."
    )


def _unavailable(name: str, host: str, error: Exception) -> InputError:
    return InputError(
        f"The weights of {name} did not load ({first_line(error)}). Connect to {host} once, "
        f"or name a local file as the network: {name}=weights.pth."
    )


def _from_file(name: str) -> Fetched:
    """`ARCHITECTURE=FILE`, a file named after its architecture, or TorchScript or an export."""
    if "=" in name and not Path(name).is_file():
        architecture, _, path = name.partition("=")
    else:
        architecture = ""
        path = name
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"The weights file {file} does not exist. Check the path.")

    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            scripted = any(entry.endswith("/constants.pkl") for entry in archive.namelist())
        if scripted or file.suffix == ".pt2":
            return Fetched(_saved_program(file, scripted), from_library=False)

    architecture = architecture or _architecture_in_name(file)
    module = _build(architecture, pretrained=False)
    try:
        _load_state(module, file)
    except Exception as error:  # each file format has errors of its own
        reason = " ".join(str(error).split())[:200]
        raise InputError(
            f"{file} is no state dict of {architecture} ({reason}). Save it with "
            "torch.save(model.state_dict(), path), and name the right network. A model of your "
            "own design is named as file.py:name."
        ) from error
    return Fetched(module, from_library=True)


def _architecture_in_name(file: Path) -> str:
    """The longest of torchvision's names that the file's name starts with."""
    from torchvision import models

    matches = [name for name in models.list_models(models) if file.name.startswith(name)]
    if not matches:
        raise InputError(f"{file} does not say which network it fits. Name it: resnet50={file}.")
    return max(matches, key=len)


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


def _load_state(module: nn.Module, file: Path) -> None:
    from timm.models import load_state_dict

    state = State()
    for key, value in load_state_dict(str(file), weights_only=True).items():
        state[_plain_key(key)] = value
    # MNASNet refuses a state that does not say which version of the class it is for.
    state._metadata = {"": {"version": module._version}}  # type: ignore[attr-defined]
    _drop_auxiliary_heads(module, state)
    _fit_number_of_classes(module, state)
    module.load_state_dict(state)


def _plain_key(key: str) -> str:
    """Wrappers put their names in front, and DenseNet's official files spell norm1 as norm.1."""
    key = re.sub(r"^((module|model|net|_orig_mod)\.)+", "", key)
    return re.sub(r"(denselayer\d+\.(?:norm|conv))\.([12])", r"\1\2", key)


def _drop_auxiliary_heads(module: nn.Module, state: State) -> None:
    """They serve training only, and a file may or may not have them."""
    for head in _AUXILIARY_HEADS:
        if getattr(module, head, None) is not None:
            setattr(module, head, None)
            module.aux_logits = False  # type: ignore[assignment]
        for key in list(state):
            if key.startswith(f"{head}."):
                del state[key]


def _fit_number_of_classes(module: nn.Module, state: State) -> None:
    """Fine-tuned weights may have another number of classes than the library's model."""
    layers = {
        path: layer
        for path, layer in module.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d)
    }
    last_path = list(layers)[-1]
    for path, layer in layers.items():
        may_be_head = isinstance(layer, nn.Linear) or path == last_path
        outputs = len(state.get(f"{path}.weight", layer.weight))
        if not may_be_head or outputs == len(layer.weight):
            continue
        if isinstance(layer, nn.Linear):
            layer.out_features = outputs
        else:
            layer.out_channels = outputs
        for name, old in list(layer.named_parameters()):  # its weight, and any bias
            setattr(layer, name, nn.Parameter(old.new_empty(outputs, *old.shape[1:])))
