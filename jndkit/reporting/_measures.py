"""From the functions that notebook 03 defines, to the measures that are scored."""

import functools
from collections.abc import Callable, Iterable, Mapping

from ..measures import PAPER_MEASURES, unedited
from ..measures.measure import Function
from ..measures.requests import Request, requested


def as_defined(
    asked: Mapping[str, Request], functions: Iterable[Function], network_name: Callable[[], str]
) -> dict[str, Request]:
    """The `asked` measures as `functions` define them, and any further function."""
    listed = requested(list(functions))
    unlisted = set(PAPER_MEASURES) - listed.keys()
    chosen = {name: request for name, request in asked.items() if name not in unlisted}
    for name, function in listed.items():
        if name in PAPER_MEASURES and chosen.get(name) != name:
            continue  # the parameters leave it out, or give the name to another measure
        chosen[name] = unedited.built_in_name(function) or _marked(function, network_name)
    return chosen


def _marked(function: Request, network_name: Callable[[], str]) -> Request:
    """A function that runs the network is marked, so that its results name the network."""
    if not callable(function) or "run.classifier" not in unedited.definition(function):
        return function
    with_mark = functools.update_wrapper(functools.partial(function), function)
    vars(with_mark)["jndkit_network"] = network_name()
    return with_mark
