"""The one table through which the paper's path reaches an application.

The path never imports an application. A study may still need one: its answers may be forced
choices, or come from the experiment's server. The function is then looked up here, at the moment
that it is needed, so a run of the paper loads none of them.
"""

import pkgutil
from collections.abc import Callable
from typing import Any

_FUNCTIONS = {
    # Answers that are single trials, and not thresholds.
    "read_trials": "jndkit.trials.reading:read_trials",
    "fit_trials": "jndkit.trials.fitting:fit_trials",
    # The answers that people gave to a study folder's experiment.
    "collected_answers": "jndkit.experiment.collected:collected_answers",
    # The same without try-outs, and people who are unfinished or were set aside.
    "admit": "jndkit.experiment.admission:admit",
    # The sets of human data that can be opened as studies.
    "generators": "jndkit.datasets.studies:generators",
    # A set of human data by its name, whose source a report cites.
    "data_set": "jndkit.datasets:named",
    # The measure `visibility`, and the parameters that it is run with.
    "visibility": "jndkit.visibility.measure:visibility",
    "load_fit": "jndkit.visibility:Fit.load",
}


def provided(name: str) -> Callable[..., Any]:
    """The function that an application provides under this name."""
    return pkgutil.resolve_name(_FUNCTIONS[name])
