"""`load_network`: from a name or a module to a `Network`."""

from collections.abc import Sequence
from typing import TypeAlias

from torch import nn

from ..core import InputError
from ..core.network_names import joined_name, without_auto
from ._network import Network, by_name

NetworkLike: TypeAlias = str | nn.Module | Network  # what a user may pass as a network


def load_network(
    network: NetworkLike = "auto",
    device: str = "auto",
    prefer: str = "inception_v3",
    *,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    size: int | Sequence[int] | None = None,
    features: str | None = None,
) -> Network:
    """Load a classifier.

    A module of your own runs as it is, in eval mode, on N x 3 x H x W values in 0-1. One that takes
    only one channel gets N x 1 x H x W, and needs grey pictures. A bare timm or torchvision model
    gets its library's mean and std unless you state others.

    Parameters
    ----------
    network : str, torch.nn.Module or Network, default "auto"
        A torchvision name, `timm/NAME`, `NAME=weights.pth`, a TorchScript or `.pt2` file,
        `package.module:object`, or a module. `"auto"` is the network of one of the two papers,
        from the Hugging Face hub.
    device : str, default "auto"
        A torch device. `"auto"` leaves your own module where it is, and gives others CUDA if it is
        present.
    prefer : str, default "inception_v3"
        What `"auto"` stands for: the Inception V3 of Sen et al., or with `"mobilenet_v2"`
        Kamberov's MobileNetV2.
    mean, std : float or three floats, optional
        What is taken from the 0-1 values, and what then divides them.
    size : int or (int, int), optional
        The side, or the height and the width, that pictures are resized to, in pixels.
    features : str, optional
        The name of the layer whose output the DNN distances compare, or `"output"` for what the
        module returns. By default they compare the input of the last layer.

    Returns
    -------
    Network
        Every function that takes a network takes this too.

    Examples
    --------
    >>> import numpy as np
    >>> strongest_channel = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    >>> blue = np.full((8, 8, 3), (0, 51, 255), np.uint8)
    >>> label, probability = load_network(strongest_channel).classify(blue)
    >>> label, round(probability, 2)
    (2, 0.55)
    """
    stated = {"mean": mean, "std": std, "size": size, "features": features}
    if isinstance(network, Network):
        if any(value is not None for value in stated.values()):
            raise InputError(
                f"{network.name} is loaded already. State its settings as you load it."
            )
        return network
    if isinstance(network, nn.Module):
        return Network(joined_name(type(network).__name__, **stated), network, device)
    if not isinstance(network, str):
        raise InputError(f"The network is a {type(network).__name__}. Expected a name or a module.")
    return by_name(joined_name(without_auto(network, prefer), **stated), device)
