"""One forward pass of a module, from a batch in 0-1 to its scores and features."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import torch
from torch import fx, nn

from ..core import InputError, first_line
from ._modules import first_weight, in_eval_mode
from ._outputs import Pass, scores_of, with_features
from ._precision import full_precision
from ._preparation import Preparation

Layers: TypeAlias = Callable[[torch.Tensor], object]  # a module, or a cheaper stand-in for it


class _Feeding(NamedTuple):
    """A way to hand a batch to a module."""

    channels: int
    twice: bool


@dataclass(eq=False)
class Runner:
    """A module, with all that is needed to run it.

    Attributes
    ----------
    name : str
        What errors call it.
    module : torch.nn.Module
        The module.
    prepare : Preparation
        What is done to a batch in 0-1 before the module gets it.
    feature_layer : str or None
        The layer whose output is the features. With None, they are the input of the last layer.
    borrowed : bool
        Whether the module is a user's, which must be left as it was found.
    channels : int or None
        How many channels the module takes: 3 or 1. None until it has run.
    needs_two : bool
        Whether it has been found to fail on a lone picture, which then goes in twice.
    """

    name: str
    module: nn.Module
    prepare: Preparation
    feature_layer: str | None
    borrowed: bool
    channels: int | None = None
    needs_two: bool = False

    @property
    def is_sped_up(self) -> bool:
        """Whether jndkit has traced the module, and so knows its layers."""
        return not self.borrowed and isinstance(self.module, fx.GraphModule)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """In eval mode and at full precision."""
        mode = in_eval_mode(self.module) if self.borrowed else contextlib.nullcontext()
        with mode, full_precision(first_weight(self.module).device):
            yield

    def forward(self, batch: torch.Tensor, features: bool, layers: Layers | None = None) -> Pass:
        """Run a batch in 0-1, of 3 channels or 1. Without `features`, the scores stand for them."""
        layers = layers or self.module
        failures = []
        for channels, twice in self._ways_to_feed(len(batch)):
            given = self._prepared(batch, channels, twice)
            try:
                with self.running():
                    found = self._read(layers, given, features)
            except InputError as error:
                if error.__cause__ is None:  # the module ran, and the fault is in its answer
                    raise
                failures.append(error)
                continue
            self.channels = channels
            self.needs_two = self.needs_two or twice
            if channels == 1:
                self._require_grey(batch)
            return Pass(found.features[: len(batch)], found.scores[: len(batch)])
        raise failures[0]

    def _ways_to_feed(self, pictures: int) -> list[_Feeding]:
        """In the order in which they are tried. Only running a user's module tells what it takes.

        One that calls squeeze() loses the axis of the batch if there is only one picture.
        """
        if not self.borrowed:
            return [_Feeding(channels=3, twice=False)]
        channel_counts = [3, 1] if self.channels is None else [self.channels]
        if pictures > 1:
            doublings = [False]
        elif self.needs_two:
            doublings = [True]
        else:
            doublings = [False, True]
        return [_Feeding(channels, twice) for channels in channel_counts for twice in doublings]

    def _prepared(self, batch: torch.Tensor, channels: int, twice: bool) -> torch.Tensor:
        """A new tensor, since a user's module may write to its input."""
        if channels == 1:
            # Of three equal channels, amax takes the exact value, and shares the gradient equally.
            given = self.prepare(batch.amax(dim=1, keepdim=True))[:, :1]
        elif batch.shape[1] == 1:
            given = self.prepare(batch.expand(-1, 3, -1, -1))
        else:
            given = self.prepare(batch)
        given = given.to(first_weight(self.module).dtype)
        if not self.is_sped_up:  # a module's own code may call view(), which needs this layout
            given = given.contiguous()
        return torch.cat([given, given]) if twice else given

    def _require_grey(self, batch: torch.Tensor) -> None:
        """There are several ways to make one channel of three, and jndkit guesses at none."""
        if len(set(self.prepare.mean)) > 1 or len(set(self.prepare.std)) > 1:
            raise InputError(
                f"{self.name} takes one channel, but has a mean and std for three. State one mean "
                "and one std; mean=0 and std=1 leave the values as they are."
            )
        if (batch != batch[:, :1]).any():
            raise InputError(
                f"{self.name} takes one channel, and the picture is in colour. Use grey pictures, "
                "or make the module turn colour into grey as it did in training."
            )

    def _read(self, layers: Layers, batch: torch.Tensor, features: bool) -> Pass:
        def scores() -> torch.Tensor:
            with self.explaining_failure(batch):
                output = layers(batch)
            found = scores_of(self.name, output, pictures=len(batch))
            with self.explaining_failure(batch):
                # A module that calls view(-1, 784) takes three channels for three pictures.
                if len(found) != len(batch):
                    raise ValueError(f"it returned scores for {len(found)} pictures")
            return found

        if features:
            return with_features(self.name, self.module, self.feature_layer, scores)
        only_scores = scores()
        return Pass(features=only_scores, scores=only_scores)

    @contextlib.contextmanager
    def explaining_failure(self, batch: torch.Tensor) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the user's code may raise anything
            raise InputError(
                f"{self.name} failed on a tensor of shape {tuple(batch.shape)} "
                f"({type(error).__name__}: {first_line(error)}). If it needs another, state size."
            ) from error
