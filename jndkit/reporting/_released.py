"""The released arguments and attributes of `Run`, forwarded to where they now live.

Of jndkit's own code, only `xi` in notebook 03 comes this way, for `run.classifier`.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from .parameters import NotebookParameters


def _attribute_of_setup(name: str) -> property:
    return property(attrgetter(f"setup.{name}"), lambda run, value: setattr(run.setup, name, value))


class _ResultOf:
    """An attribute that calls a method. As with a cached property, a value may be assigned."""

    def __init__(self, method: str) -> None:
        self._method = attrgetter(method)

    def __get__(self, run: object, owner: type) -> Any:
        return self if run is None else self._method(run)()


class ReleasedAttributes:
    compute = _attribute_of_setup("compute")
    device = _attribute_of_setup("device")
    download = _attribute_of_setup("download")
    inputs = _attribute_of_setup("inputs")
    measures = _attribute_of_setup("measures")
    network = _attribute_of_setup("network")
    out = _attribute_of_setup("out")
    own_measures = _attribute_of_setup("own_measures")
    quick = _attribute_of_setup("quick")
    study = _attribute_of_setup("study")

    classifier = _ResultOf("setup.load_network")
    judgements = _ResultOf("setup.read_answers")
    responses = _ResultOf("setup.read_thresholds")
    cohort = _ResultOf("earlier.cohort")
    distances = _ResultOf("earlier.distances")
    kappa = _ResultOf("earlier.kappa")

    def use_network(self: Any) -> Any:
        return self.setup.use_network()


def taking_released_arguments(initialise: Callable[..., None]) -> Callable[..., None]:
    """Let `Run.__init__` take each parameter by itself, in place of one `NotebookParameters`."""

    def __init__(
        self: object,
        notebook: str,
        study: Any,
        out: Any = "results",
        *,
        responses: Any = None,
        measures: Any = None,
        network: Any = None,
        quick: Any = False,
        download: Any = False,
        device: str = "auto",
        scheduler: Any = None,
        folder: str | None = None,
        recompute_attacks: Any = False,
    ) -> None:
        if isinstance(study, NotebookParameters):
            initialise(self, notebook, study, folder=folder)
        else:
            initialise(self, notebook, NotebookParameters.among(locals()), folder=folder)

    return __init__
