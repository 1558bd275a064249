"""A classifier at work on pictures: its labels, features and gradients."""

import contextlib
import copy
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.nn import functional

from ..core import InputError, as_image, as_rgb, first_line
from ..core.cache import digest
from ..core.freshness import computing_code
from ..core.network_names import joined_name, split_name
from ..core.processors import full_precision
from . import _fast, _outputs, _patches, _weights
from ._modules import fingerprint, first_weight, frozen, in_eval_mode, named_device
from ._preparation import Preparation, preparation

Layers = Callable[[torch.Tensor], Any]
LOADING = threading.RLock()


class Network:
    """A classifier. Get one from `load_network`.

    Attributes
    ----------
    name : what results call it, with any settings that were stated
    settings : the `mean`, `std`, `size` and `features` in force, whether stated or not
    loaded_by_name : whether jndkit built it from a library. Only then is it sped up and cached.
    """

    @torch.inference_mode(False)  # weights that are made in it can never serve a gradient
    def __init__(self, name: str, weights: Any, device: str, named: bool = False) -> None:
        """`weights` is the module. A `named` network is fetched by its name instead."""
        source, stated = split_name(name)
        module, self.loaded_by_name = _weights.fetch(source) if named else (weights, False)
        if isinstance(module, nn.parallel.DistributedDataParallel):
            module = module.module  # the wrapper would wait for other processes
        self._prepare = preparation(source, module, stated)
        self._layer = stated.get("features")
        if self._layer:
            _outputs.check_layer(source, module, self._layer)
        elif _outputs.head_is_removed(module):
            self._layer = _outputs.OUTPUT
        self.settings = vars(self._prepare) | {"features": self._layer or "the head's input"}
        del self.settings["smallest"]
        if not named and self._prepare != Preparation():  # the name of a class says nothing of it
            name = joined_name(name, **{key: self.settings[key] for key in ("mean", "std", "size")})
        self.name, self._named, self._device_name = name, named, device
        self._doubled = False  # whether a lone picture must go in twice

        # Without its build's tag, so that a CPU client may use CUDA workers.
        version = computing_code(), torch.__version__.partition("+")[0]
        self.key = digest(version, name, self.settings, *fingerprint(module))
        if self.loaded_by_name:
            if type(module).__name__ in ("Inception3", "InceptionV3"):  # it pools less away
                self._prepare = dataclasses.replace(self._prepare, smallest=75)
            module = module.eval().requires_grad_(False)
            if not stated.get("features"):  # tracing dissolves the layers that hold others
                noise = torch.rand(1, 3, 96, 96, generator=torch.Generator().manual_seed(0))
                again = lambda: _weights.fetch(source)[0].eval().requires_grad_(False)  # noqa: E731
                with full_precision(noise.device):
                    module = _fast.sped_up(module, self._prepare(noise), again)
            module = module.to(named_device(device))
        elif device != "auto" and first_weight(module).device != named_device(device):
            module = copy.deepcopy(module).to(named_device(device))
        self._loaded: nn.Module | None = module

    def classify(self, image: np.ndarray) -> tuple[int, float]:
        """The top class of an image (H x W x 3, in 0-255), and its probability."""
        with torch.no_grad():
            logits = self.logits(self.tensor([as_image(image, "The image")]))[0].cpu().double()
        return int(logits.argmax()), float(logits.softmax(0).max())

    def class_name(self, label: float) -> str:
        """ImageNet's name for a class, if the network has 1,000 of them."""
        parts = list(self._module.modules())
        widths = [getattr(p, "out_features", None) or getattr(p, "out_channels", 0) for p in parts]
        if [width for width in widths if width][-1:] != [1000]:
            return f"class {int(label)}"
        return _imagenet().index_to_description(int(label)).split(",")[0]

    def tensor(self, images: Sequence[np.ndarray]) -> torch.Tensor:
        """0-255 images as N x 3 x H x W in 0-1, where the network is."""
        weight = first_weight(self._module)
        stacked = torch.from_numpy(np.stack([as_rgb(image) for image in images]).astype(float))
        exact = stacked.to(torch.promote_types(weight.dtype, torch.float32)).to(weight.device)
        return exact.permute(0, 3, 1, 2) / 255

    def logits(self, batch: torch.Tensor) -> torch.Tensor:
        """N x classes, from N x 3 x H x W in 0-1. It is differentiable if the module is."""
        return _outputs.as_logits(self.name, self._pass(batch, None, features=False)[1])

    def features(self, batch: torch.Tensor) -> torch.Tensor:
        """N x features: what the DNN distances compare."""
        return self._pass(batch, None, features=True)[0]

    @contextlib.contextmanager
    def gradients(self) -> Iterator[None]:
        """For an attack, both ways through the network, even if the caller has gradients off."""
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            self._running(),
            frozen(self._module),
        ):
            yield

    def slope(self, value: torch.Tensor, batch: torch.Tensor, may_vanish: bool) -> torch.Tensor:
        """The gradient of a value that was computed from the logits of `batch`."""
        try:
            value.backward()  # autograd.grad would refuse a model that uses checkpoints
            gradient = batch.grad if batch.grad is not None else torch.zeros_like(batch)
            if gradient.isfinite().all() and (may_vanish or gradient.any()):
                return gradient
            cause = "it is zero everywhere, or not finite"
        except RuntimeError as error:
            cause = first_line(error)
        raise InputError(
            f"An attack needs the gradient of {self.name}, and it gives none ({cause}). Attack a "
            "version without rounding, quantisation or no_grad."
        )

    def loss_gradient(self, image: np.ndarray, label: int | None, may_vanish: bool) -> np.ndarray:
        """The gradient of cross-entropy toward `label`, by default the network's own."""
        with self.gradients():
            batch = self.tensor([image]).requires_grad_()
            logits = self.logits(batch).cpu().double()  # float32 saturates once an attack succeeds
            goal = logits.argmax(1) if label is None else torch.tensor([label])
            found = self.slope(functional.cross_entropy(logits, goal), batch, may_vanish)
        gradient = found[0].permute(1, 2, 0).cpu().numpy().astype(float)
        return gradient if image.ndim == 3 else gradient.sum(axis=2)

    @torch.no_grad()
    def near(self, original: np.ndarray, support: np.ndarray) -> Layers | None:
        """Cheaper layers for images that equal `original` off `support`, where there are any."""
        module = self._module
        if not (self.loaded_by_name and isinstance(module, fx.GraphModule) and support.any()):
            return None
        box = tuple(slice(int(axis.min()), int(axis.max()) + 1) for axis in support.nonzero()[:2])
        batch = self._prepare(self.tensor([original]))
        if support[box].size > support.size / 2 or batch.shape[2:] != support.shape[:2]:
            return None  # too large a box, or one that resizing moves
        return self._run(functools.partial(_patches.patched, module, box=box), batch)

    @torch.no_grad()
    def outputs(
        self, images: Iterable[np.ndarray], layers: Layers | None = None, features: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Features and scores in float64, a row an image."""
        # One at a time: kernels are chosen by a batch's shape, and their rounding differs by more
        # than a one-pixel change does.
        parts = []
        for image in images:
            pooled, scores = self._pass(self.tensor([image]), layers, features)
            with contextlib.suppress(InputError):  # features may be wanted of what is no classifier
                scores = _outputs.as_logits(self.name, scores)
            parts.append([x.flatten(1).cpu().double() for x in (pooled, scores)])
        first, second = (torch.cat(column).numpy() for column in zip(*parts, strict=True))
        return first, second

    @functools.cached_property
    def has_features(self) -> bool:
        with contextlib.suppress(InputError):
            return bool(self.outputs([np.zeros((96, 96, 3))])[0].size)
        return False

    def cache_key(self, *parts: object) -> str | None:
        """None for a user's own module, whose code no hash of weights can see."""
        device = first_weight(self._module).device.type
        return digest(self.key, device, *parts) if self.loaded_by_name else None

    def __repr__(self) -> str:
        return f"Network({self.name!r})"

    def __getstate__(self) -> dict[str, Any]:
        # A named network travels as its name, and each worker loads it once.
        return vars(self) | ({"_loaded": None} if self._named else {})

    @property
    def _module(self) -> nn.Module:
        if self._loaded is not None:
            return self._loaded
        with LOADING:
            local = by_name(self.name, self._device_name)
        if self.loaded_by_name and local.key != self.key:
            raise InputError(
                f"A worker has other weights for {self.name}, or another jndkit or torch. Install "
                "the same versions on every machine."
            )
        return local._module

    def _pass(self, batch: torch.Tensor, layers: Layers | None, features: bool) -> Any:
        module, count = self._module, len(batch)
        prepared = self._prepare(batch).to(first_weight(module).dtype)
        if not isinstance(module, fx.GraphModule) or not self.loaded_by_name:
            prepared = prepared.contiguous()

        def run(copies: int) -> Any:
            given = prepared if self.loaded_by_name else torch.cat([prepared] * copies)
            scores = functools.partial(self._scores, layers or module, given)
            if not features:
                return (scores()[:count],) * 2
            return [
                x[:count] for x in _outputs.with_features(self.name, module, self._layer, scores)
            ]

        with self._running():
            try:
                return run(1 + (self._doubled and count == 1))
            except InputError as error:
                if count > 1 or self.loaded_by_name or not error.__cause__:
                    raise
                with contextlib.suppress(InputError):  # squeeze() drops the axis of a lone picture
                    found, self._doubled = run(2), True
                    return found
                raise

    def _scores(self, layers: Layers, batch: torch.Tensor) -> torch.Tensor:
        return _outputs.scores_of(self.name, self._run(layers, batch), len(batch))

    def _run(self, layers: Layers, batch: torch.Tensor) -> Any:
        try:
            with self._running():
                return layers(batch)
        except Exception as error:  # the user's code may raise anything
            raise InputError(
                f"{self.name} failed on a tensor of shape {tuple(batch.shape)} "
                f"({type(error).__name__}: {first_line(error)}). If it needs another, state size."
            ) from error

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        module = self._module
        borrowed = contextlib.nullcontext() if self.loaded_by_name else in_eval_mode(module)
        with borrowed, full_precision(first_weight(module).device):
            yield


def by_name(name: str, device: str) -> Network:
    source = split_name(name)[0]
    files = [Path(f).expanduser() for f in (source.rpartition("=")[2], source.rpartition(":")[0])]
    return _load(name, device, *(file.stat().st_mtime_ns for file in files if file.is_file()))


@functools.lru_cache(maxsize=2)
def _load(name: str, device: str, *modified: int) -> Network:
    return Network(name, None, device, named=True)


@functools.cache
def _imagenet() -> Any:
    from timm.data import ImageNetInfo

    return ImageNetInfo()
