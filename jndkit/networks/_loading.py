"""`load_network`: from a name or a module to a `Network`."""

from collections.abc import Sequence

from torch import nn

from ..core import InputError
from ..core.network_names import joined_name, without_auto
from ._network import LOADING, Network, by_name


def load_network(
    network: str | nn.Module | Network = "auto",
    device: str = "auto",
    prefer: str = "inception_v3",
    *,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    size: int | Sequence[int] | None = None,
    features: str | None = None,
) -> Network:
    """Load a classifier.

    Parameters
    ----------
    network : a torchvision name, `timm/NAME`, `NAME=weights.pth`, a TorchScript or `.pt2` file,
        `package.module:object` or a module. `"auto"` is the Inception V3 of Sen et al., or with
        `prefer="mobilenet_v2"` Kamberov's MobileNetV2, both from the Hugging Face hub.
    device : a torch device. `"auto"` leaves your own module where it is, and gives others CUDA if
        it is present.
    mean, std : what is taken from, and what then divides, the 0-1 values; one number or three
    size : the side, or the height and width, that pictures are resized to
    features : the name of the layer whose output the DNN distances compare, or `"output"`. By
        default they compare the input of the last layer.

    A module of your own runs as it is, in eval mode, on N x 3 x H x W values in 0-1. A bare timm or
    torchvision model gets its library's mean and std unless you state others.
    """
    stated = {"mean": mean, "std": std, "size": size, "features": features}
    if isinstance(network, Network):
        if joined_name("", **stated):
            raise InputError(
                f"{network.name} is loaded already. State its settings as you load it."
            )
        return network
    if isinstance(network, nn.Module):
        return Network(joined_name(type(network).__name__, **stated), network, device)
    if not isinstance(network, str):
        raise InputError(f"The network is a {type(network).__name__}. Expected a name or a module.")
    with LOADING:
        return by_name(joined_name(without_auto(network, prefer), **stated), device)
