"""Image classifiers: their labels, pooled features and gradients. Importing this loads torch."""

from ._loading import NetworkLike as NetworkLike
from ._loading import load_network
from ._network import Network
from ._network import Outputs as Outputs
from ._runner import Layers as Layers

__all__ = ["Network", "load_network"]
