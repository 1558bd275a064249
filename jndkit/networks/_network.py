"""A classifier at work on pictures: its labels, features and gradients."""

import contextlib
import copy
import dataclasses
import functools
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import fx, nn
from torch.nn import functional

from ..core import ImageLike, InputError, as_image, as_rgb, first_line
from ..core.cache import digest
from ..core.freshness import computing_code
from ..core.network_names import joined_name, split_name
from . import _fast, _outputs, _patches, _weights
from ._modules import fingerprint, first_weight, frozen, named_device
from ._preparation import Preparation, preparation
from ._runner import Layers, Runner

_LOADING = threading.RLock()
_IMAGENET_CLASSES = 1000
_INCEPTION_SMALLEST = 75  # pixels a side. Its pooling leaves nothing of a smaller picture


class Outputs(NamedTuple):
    """What a network gives for some images, in float64 and with a row for each image."""

    features: np.ndarray
    scores: np.ndarray


class Network:
    """A classifier. Get one from `load_network`.

    Parameters
    ----------
    name : str
        Its name, which may state settings, as in `model?mean=0.5&size=32`.
    weights : torch.nn.Module or None
        The module, unless it is `named`.
    device : str
        A torch device, or "auto".
    named : bool, default False
        Whether to fetch the module by its name.

    Attributes
    ----------
    name : str
        What results call it, with any settings that were stated.
    settings : dict
        The `mean`, `std`, `size` and `features` in force, whether they were stated or not.
    loaded_by_name : bool
        Whether jndkit built it from a library. Only then is it sped up, and are its results cached.
    key : str
        A hash of its name, settings and weights, and of the software that runs it.
    """

    @torch.inference_mode(False)  # weights that are made in that mode can never serve a gradient
    def __init__(
        self, name: str, weights: nn.Module | None, device: str, named: bool = False
    ) -> None:
        source, stated = split_name(name)
        if named or weights is None:
            module, from_library = _weights.fetch(source)
        else:
            module = weights
            from_library = False
        if isinstance(module, nn.parallel.DistributedDataParallel):
            module = module.module  # the wrapper would wait for other processes
        prepare = preparation(source, module, stated)
        layer = _outputs.feature_layer(source, module, stated.get("features"))
        if not named and prepare != Preparation():  # the name of a class says nothing of these
            name = joined_name(name, mean=prepare.mean, std=prepare.std, size=prepare.size)

        self.name = name
        self.loaded_by_name = from_library
        self.settings = {
            "mean": prepare.mean,
            "std": prepare.std,
            "size": prepare.size,
            "features": layer or "the head's input",
        }
        # torch's version is taken without its build's tag, so a CPU client may use CUDA workers.
        versions = (computing_code(), torch.__version__.partition("+")[0])
        self.key = digest(versions, name, self.settings, *fingerprint(module))
        self._named = named
        self._device_name = device

        if from_library:
            if type(module).__name__ in ("Inception3", "InceptionV3"):
                prepare = dataclasses.replace(prepare, smallest=_INCEPTION_SMALLEST)
            module = module.eval().requires_grad_(False)
            if not stated.get("features"):  # tracing dissolves the layers that hold others
                module = _fast.sped_up(module, prepare, source)
            module = module.to(named_device(device))
        elif device != "auto" and first_weight(module).device != named_device(device):
            module = copy.deepcopy(module).to(named_device(device))  # the user's own stays put
        self._here: Runner | None = Runner(name, module, prepare, layer, borrowed=not from_library)

    def classify(self, image: ImageLike) -> tuple[int, float]:
        """The top class of one image.

        Parameters
        ----------
        image : array_like
            H x W x 3 or H x W, in 0-255.

        Returns
        -------
        label : int
            The number of the class.
        probability : float
            Its softmax probability, in 0-1.
        """
        batch = self.tensor([as_image(image, "The image")])
        with torch.no_grad():
            logits = self.logits(batch)[0].cpu().double()
        return int(logits.argmax()), float(logits.softmax(dim=0).max())

    def class_name(self, label: float) -> str:
        """The name of a class.

        Parameters
        ----------
        label : int
            The number of the class.

        Returns
        -------
        str
            ImageNet's name if the network has 1,000 classes, and otherwise a name like "class 3".
        """
        if _outputs.last_width(self._runner().module) != _IMAGENET_CLASSES:
            return f"class {int(label)}"
        return _imagenet_names()[int(label)]

    def channels(self, image: ImageLike) -> int:
        """How many channels the network takes. A module of your own is run once to tell.

        Parameters
        ----------
        image : array_like
            A picture like those that it will get: H x W x 3 or H x W, in 0-255.

        Returns
        -------
        int
            1 for a module that runs on one channel only, and otherwise 3. The former takes grey
            pictures of either shape, and a picture in colour is an `InputError`.
        """
        runner = self._runner()
        if runner.borrowed:
            self.outputs([as_image(image, "The image")], features=False)
        return runner.channels or 3

    def tensor(self, images: Sequence[np.ndarray]) -> torch.Tensor:
        """Images as a batch for `logits` and `features`.

        Parameters
        ----------
        images : sequence of numpy.ndarray
            N images of one size, each H x W x 3 or H x W, in 0-255.

        Returns
        -------
        torch.Tensor
            N x 3 x H x W in 0-1, on the network's device, and in float32 or better.
        """
        weight = first_weight(self._runner().module)
        dtype = torch.promote_types(weight.dtype, torch.float32)
        stacked = np.stack([as_rgb(image) for image in images]).astype(float)
        levels = torch.from_numpy(stacked).to(dtype).to(weight.device)
        return levels.permute(0, 3, 1, 2) / 255

    def logits(self, batch: torch.Tensor) -> torch.Tensor:
        """The scores of each class, before any softmax.

        Parameters
        ----------
        batch : torch.Tensor
            N x 3 x H x W or N x 1 x H x W, in 0-1.

        Returns
        -------
        torch.Tensor
            N x classes. It is differentiable if the module is.
        """
        scores = self._runner().forward(batch, features=False).scores
        return _outputs.as_logits(self.name, scores)

    def features(self, batch: torch.Tensor) -> torch.Tensor:
        """What the DNN distances compare.

        Parameters
        ----------
        batch : torch.Tensor
            N x 3 x H x W or N x 1 x H x W, in 0-1.

        Returns
        -------
        torch.Tensor
            N x features, from the layer that `settings` names.
        """
        return self._runner().forward(batch, features=True).features

    @functools.cached_property
    def has_features(self) -> bool:
        """Whether jndkit can find its features. One small black picture is run to tell."""
        try:
            return self.outputs([np.zeros((96, 96, 3))]).features.size > 0
        except InputError:
            return False

    @torch.no_grad()
    def outputs(
        self, images: Iterable[np.ndarray], layers: Layers | None = None, features: bool = True
    ) -> Outputs:
        """The features and the scores of some images, each exactly as if it were alone.

        Parameters
        ----------
        images : iterable of numpy.ndarray
            Each is H x W x 3 or H x W, in 0-255.
        layers : callable, optional
            What `near` returned, to run in place of the whole network.
        features : bool, default True
            If false, no features are looked for, and the scores stand in their place.

        Returns
        -------
        features : numpy.ndarray
            N x features, float64.
        scores : numpy.ndarray
            N x classes, float64: logits, or the plain output of a module that is no classifier.
        """
        all_features = []
        all_scores = []
        # One at a time: torch chooses its kernels by a batch's shape, and their rounding differs
        # by more than a one-pixel change does.
        for image in images:
            found = self._runner().forward(self.tensor([image]), features, layers)
            try:
                scores = _outputs.as_logits(self.name, found.scores)
            except InputError:  # features may be wanted of what is no classifier
                scores = found.scores
            all_features.append(found.features.flatten(1).cpu().double())
            all_scores.append(scores.flatten(1).cpu().double())
        return Outputs(torch.cat(all_features).numpy(), torch.cat(all_scores).numpy())

    @torch.no_grad()
    def near(self, original: np.ndarray, support: np.ndarray) -> Layers | None:
        """Cheaper layers for images that differ from one original in a small part only.

        Parameters
        ----------
        original : numpy.ndarray
            H x W x 3 or H x W, in 0-255.
        support : numpy.ndarray
            A mask, in the same shape, of the values that may differ.

        Returns
        -------
        callable or None
            The `layers` for `outputs`, or None if this network or this support allows no saving.
        """
        runner = self._runner()
        if not runner.is_sped_up or not support.any():
            return None
        box = _patches.box_around(support)
        batch = runner.prepare(self.tensor([original]))
        too_large = support[box].size > support.size / 2
        resized = batch.shape[2:] != support.shape[:2]  # that would move the box
        if too_large or resized:
            return None
        assert isinstance(runner.module, fx.GraphModule)
        with runner.running(), runner.explaining_failure(batch):
            return _patches.patched(runner.module, batch, box)

    @contextlib.contextmanager
    def gradients(self) -> Iterator[None]:
        """A `with` block for an attack, in which gradients work even if the caller has them off.

        No gradient is left on the module's weights.
        """
        runner = self._runner()
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            runner.running(),
            frozen(runner.module),
        ):
            yield

    def slope(self, value: torch.Tensor, batch: torch.Tensor, may_vanish: bool) -> torch.Tensor:
        """The gradient of a value that was computed from `logits`, inside `gradients`.

        Parameters
        ----------
        value : torch.Tensor
            One number.
        batch : torch.Tensor
            The input that it was computed from, which requires a gradient.
        may_vanish : bool
            If false, a gradient that is zero everywhere is an error.

        Returns
        -------
        torch.Tensor
            In the shape of `batch`.
        """
        try:
            value.backward()  # autograd.grad would refuse a model that uses checkpoints
        except RuntimeError as error:
            raise self._no_gradient(first_line(error)) from None
        gradient = torch.zeros_like(batch) if batch.grad is None else batch.grad
        vanished = not may_vanish and not gradient.any()
        if vanished or not gradient.isfinite().all():
            raise self._no_gradient("it is zero everywhere, or not finite")
        return gradient

    def loss_gradient(self, image: np.ndarray, label: int | None, may_vanish: bool) -> np.ndarray:
        """The gradient of the cross-entropy loss with respect to an image's values in 0-1.

        Parameters
        ----------
        image : numpy.ndarray
            H x W x 3 or H x W, in 0-255.
        label : int or None
            The class whose loss it is. With None, it is the class that the network gives.
        may_vanish : bool
            If false, a gradient that is zero everywhere is an error.

        Returns
        -------
        numpy.ndarray
            In the shape of `image`, float64.
        """
        with self.gradients():
            batch = self.tensor([image]).requires_grad_()
            logits = self.logits(batch).cpu().double()  # float32 saturates once an attack succeeds
            goal = logits.argmax(dim=1) if label is None else torch.tensor([label])
            found = self.slope(functional.cross_entropy(logits, goal), batch, may_vanish)
        gradient = found[0].permute(1, 2, 0).cpu().numpy().astype(float)
        if image.ndim == 2:  # each grey value went into all three channels
            return gradient.sum(axis=2)
        return gradient

    def cache_key(self, *parts: object) -> str | None:
        """A key for caching something that this network has computed.

        Parameters
        ----------
        *parts : object
            All else that the result depends on: arrays, or values with a stable `repr`.

        Returns
        -------
        str or None
            None for a user's own module, whose code no hash of its weights can see.
        """
        if not self.loaded_by_name:
            return None
        device = first_weight(self._runner().module).device
        return digest(self.key, device.type, *parts)

    def __repr__(self) -> str:
        return f"Network({self.name!r})"

    def __getstate__(self) -> dict[str, object]:
        """A named network travels to a worker as its name, without its weights."""
        state = dict(vars(self))
        if self._named:
            state["_here"] = None
        return state

    def _runner(self) -> Runner:
        """What runs the module. On a worker, the module is loaded by its name, once."""
        if self._here is not None:
            return self._here
        local = by_name(self.name, self._device_name)
        if self.loaded_by_name and local.key != self.key:
            raise InputError(
                f"A worker has other weights for {self.name}, or another jndkit or torch. Install "
                "the same versions on every machine."
            )
        return local._runner()

    def _no_gradient(self, cause: str) -> InputError:
        return InputError(
            f"An attack needs the gradient of {self.name}, and it gives none ({cause}). Attack a "
            "version without rounding, quantisation or no_grad."
        )


def by_name(name: str, device: str) -> Network:
    """The network of this name. It is loaded again only if a file in its name has changed."""
    source, _ = split_name(name)
    weights_file = Path(source.rpartition("=")[2]).expanduser()  # NAME=weights.pth
    code_file = Path(source.rpartition(":")[0]).expanduser()  # file.py:name
    modified = [file.stat().st_mtime_ns for file in (weights_file, code_file) if file.is_file()]
    with _LOADING:
        return _load(name, device, tuple(modified))


@functools.lru_cache(maxsize=2)
def _load(name: str, device: str, modified: tuple[int, ...]) -> Network:
    return Network(name, weights=None, device=device, named=True)


@functools.cache
def _imagenet_names() -> list[str]:
    """For each class, the first of its synonyms."""
    from timm.data import ImageNetInfo

    return [synonyms.split(",")[0] for synonyms in ImageNetInfo().label_descriptions()]
