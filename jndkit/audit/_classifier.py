"""A classifier that is fit to be attacked: its logits depend on nothing but the picture."""

import numpy as np
import torch
from torch import Tensor

from ..core import InputError
from ..networks import Network
from ._attempts import SAFE_LEAD

_RUNS = 10  # a model that tosses one coin in each run passes for fixed once in 500 times
_ROUNDING = 1e-4  # of the largest logit: what summing in another order may change


class Classifier:
    """A network, checked on one `example` of its pictures: H x W x 3 or H x W, in 0-255.

    Attributes
    ----------
    class_count : int
        How many logits it gives.
    """

    def __init__(self, network: Network, example: np.ndarray) -> None:
        self.network = network
        self._channels = network.channels(example)
        self._example = self.planes(example)
        logits = self._logits(self._example[None])
        self.class_count = logits.shape[1]
        if not network.loaded_by_name:  # a library's own models are known to be fixed
            self._check_not_random(logits)

    def planes(self, picture: np.ndarray) -> np.ndarray:
        """As C x H x W, with one channel if the picture or the model has only one."""
        planes = np.atleast_3d(picture).transpose(2, 0, 1)
        if self._channels == 1:
            if (planes != planes[0]).any():
                raise InputError(
                    f"{self.network.name} takes one channel, but a picture is in colour. Make "
                    "every picture grey."
                )
            return planes[:1]
        return planes

    def label(self, planes: np.ndarray) -> int:
        """Of one C x H x W picture alone, as a user would check it."""
        return int(self._logits(planes[None]).argmax())

    def check_labels(self, labels: np.ndarray) -> None:
        if labels.min() < 0 or labels.max() >= self.class_count:
            from_one = labels.min() > 0 and labels.max() == self.class_count
            remedy = "If they count from 1, take 1 from each." if from_one else "Check the labels."
            raise InputError(
                f"The labels run from {labels.min()} to {labels.max()}, but {self.network.name} "
                f"has the classes 0 to {self.class_count - 1}. {remedy}"
            )

    def check_ignores_batch(self) -> None:
        """An attack that is found in a batch must also hold for the picture alone."""
        if self.network.loaded_by_name:
            return
        noise = np.random.default_rng(0).integers(256, size=self._example.shape)
        try:
            # Batches of one size, since the size itself changes how sums are rounded.
            beside_itself = self._logits(np.stack([self._example, self._example]))
            beside_noise = self._logits(np.stack([self._example, noise]))
        except InputError:  # it takes one picture only, and the search then gives it one
            return
        if _differ(beside_itself[0], beside_noise[0]):
            raise InputError(
                f"The logits of {self.network.name} for a picture depend on the others in its "
                "batch, as when BatchNorm keeps no running statistics. Attacks would not hold for "
                "a picture alone, and it would look robust. Give it fixed statistics, or judge "
                "each picture alone with a batch size of 1."
            )

    def _check_not_random(self, logits: Tensor) -> None:
        if any(_differ(logits, self._logits(self._example[None])) for _ in range(_RUNS - 1)):
            raise InputError(
                f"{self.network.name} is random: its logits differ from run to run on one picture, "
                "in eval mode. An attack on one run fails on the next, so it would look robust. "
                "Pass a deterministic version, such as its mean over a fixed set of random draws."
            )

    @torch.no_grad()
    def _logits(self, batch: np.ndarray) -> Tensor:
        return self.network.logits(on_device(self.network, batch) / 255)


def on_device(network: Network, pictures: np.ndarray) -> Tensor:
    """The same values, in the type and on the device in which the network takes its input."""
    example = network.tensor([np.zeros((1, 1))])
    return torch.tensor(pictures).to(example)


def _differ(first: Tensor, second: Tensor) -> bool:
    largest = float(first.nan_to_num(0, posinf=0, neginf=0).abs().max())
    allowed = SAFE_LEAD + _ROUNDING * largest
    return not torch.allclose(first, second, rtol=0, atol=allowed, equal_nan=True)
