"""One forward pass of a module, from a batch in 0-1 to its scores and features."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import fx, nn

from ..core import InputError, first_line
from ._modules import first_weight, in_eval_mode
from ._outputs import Pass, scores_of, with_features
from ._precision import full_precision
from ._preparation import Preparation

Layers: TypeAlias = Callable[[torch.Tensor], object]  # a module, or a cheaper stand-in for it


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
    needs_two : bool
        Whether it has been found to fail on a lone picture, which then goes in twice.
    """

    name: str
    module: nn.Module
    prepare: Preparation
    feature_layer: str | None
    borrowed: bool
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
        """Run N x 3 x H x W values in 0-1. Without `features`, the scores stand in their place."""
        prepared = self.prepare(batch).to(first_weight(self.module).dtype)
        if not self.is_sped_up:  # a module's own code may call view(), which needs this layout
            prepared = prepared.contiguous()
        layers = layers or self.module
        with self.running():
            if not self.borrowed:
                return self._read(layers, prepared, features)
            return self._read_borrowed(layers, prepared, features)

    def _read_borrowed(self, layers: Layers, batch: torch.Tensor, features: bool) -> Pass:
        """A user's module gets a copy, since it may write to its input."""
        lone = len(batch) == 1
        if lone and self.needs_two:
            return self._read_twice(layers, batch, features)
        try:
            return self._read(layers, torch.cat([batch]), features)
        except InputError as error:
            # A module that calls squeeze() loses the batch's axis if there is only one picture.
            if lone and error.__cause__:
                with contextlib.suppress(InputError):
                    found = self._read_twice(layers, batch, features)
                    self.needs_two = True
                    return found
            raise

    def _read_twice(self, layers: Layers, picture: torch.Tensor, features: bool) -> Pass:
        both = self._read(layers, torch.cat([picture, picture]), features)
        return Pass(both.features[:1], both.scores[:1])

    def _read(self, layers: Layers, batch: torch.Tensor, features: bool) -> Pass:
        def scores() -> torch.Tensor:
            with self.explaining_failure(batch):
                output = layers(batch)
            return scores_of(self.name, output, pictures=len(batch))

        if features:
            found = with_features(self.name, self.module, self.feature_layer, scores)
        else:
            only_scores = scores()
            found = Pass(features=only_scores, scores=only_scores)
        return Pass(found.features[: len(batch)], found.scores[: len(batch)])

    @contextlib.contextmanager
    def explaining_failure(self, batch: torch.Tensor) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the user's code may raise anything
            raise InputError(
                f"{self.name} failed on a tensor of shape {tuple(batch.shape)} "
                f"({type(error).__name__}: {first_line(error)}). If it needs another, state size."
            ) from error
