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
    defined = requested(list(functions))
    taken_off_the_list = set(PAPER_MEASURES) - defined.keys()
    chosen = {name: request for name, request in asked.items() if name not in taken_off_the_list}
    for name, function in defined.items():
        if name in PAPER_MEASURES and chosen.get(name) != name:
            continue  # the parameters leave it out, or give the name to another measure
        built_in = unedited.built_in_name(function)
        chosen[name] = built_in or _marked(function, network_name)
    return chosen


def _marked(function: Request, network_name: Callable[[], str]) -> Request:
    """A function that runs the network is marked, so that its results name the network."""
    if not callable(function) or "run.classifier" not in unedited.definition(function):
        return function
    # The mark goes on a wrapper, so that the notebook's own function is left as it was.
    with_mark = functools.update_wrapper(functools.partial(function), function)
    vars(with_mark)["jndkit_network"] = network_name()
    return with_mark
