"""A notebook's parameters, turned into a study, measures and a network, and kept as `inputs`."""

import contextlib
import inspect
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ..core import is_simulated, to_csv
from ..core.cache import digest
from ..core.freshness import software
from ..core.imports import import_object
from ..core.network_names import without_auto
from ..measures.requests import Request, fit_of, requested
from ..measures.table import CLASSICAL, PAPER_MEASURES, row
from ..responses.either import holds_trials, read_either
from ..stimuli.directions import ADVERSARIAL
from ..study import Study
from ..study.cleaning import as_given, thresholds_in
from ..study.folder import FolderStudy
from .parameters import flag, names, text

QUICK_NETWORK = "timm/resnet18.a1_in1k"


class Conditions:
    """A parameter left at None is one that the notebook lacks, and so does not depend on."""

    def __init__(self, study: Any, out: Any, **given: Any) -> None:
        self.out = Path(text(out) or "results").expanduser().resolve()
        self.quick = flag("quick", given["quick"])
        self.download = flag("download", given["download"])
        self.network = text(given["network"]) or (QUICK_NETWORK if self.quick else None)
        self.device, self._source = given["device"], text(given["responses"])
        self.compute = {"device": self.device, "client": text(given["scheduler"])}
        self.own_measures = requested(named) if (named := names(given["measures"])) else {}
        self.measures = self.own_measures or requested(CLASSICAL if self.quick else PAPER_MEASURES)

        self.study = loaded = FolderStudy(text(study), self.network, self.device)
        self.inputs: dict[str, Any] = {"study": loaded.name, "seed": loaded.seed}
        self.inputs |= {"quick": self.quick, "device": self.device, "code": software()[:12]}
        self.inputs["study_sha256"] = loaded.hashes()
        attacks = not loaded.stimuli_hash and set(loaded.settings.directions) & set(ADVERSARIAL)
        deep = False
        if given["measures"] is not None:
            self.inputs["measures"] = [_identity(*item) for item in self.measures.items()]
            deep = any(
                getattr(row(str(m)), "needs", "") == "network" for m in self.measures.values()
            )
        if given["network"] is not None and (attacks or deep):
            anew = flag("recompute_attacks", given["recompute_attacks"])
            self.inputs["recompute_attacks"] = anew
            self.study = FolderStudy(loaded.folder, self.use_network(), self.device, anew)
        if loaded.stimuli_hash:
            self.inputs["attack_network"] = loaded.attack_network()

    @cached_property
    def responses(self) -> pd.DataFrame:
        """The `responses` file, or else the study's own answers. Trials are fitted."""
        return thresholds_in(self.judgements)

    @cached_property
    def judgements(self) -> pd.DataFrame:
        """The same as they were given, with no fit. From here on the results depend on them."""
        table = as_given(self.study, self._source)
        self.inputs["responses"] = "simulated" if is_simulated(table) else "human"
        self.inputs["responses_sha256"] = digest(to_csv(table))
        return table

    @property
    def has_trials(self) -> bool:
        """Whether the answers are forced-choice or yes/no trials, and not thresholds."""
        return holds_trials(self.judgements)

    @property
    def simulated(self) -> bool:
        return is_simulated(self.judgements)

    @cached_property
    def classifier(self) -> Any:
        """The run's network, loaded."""
        loaded = _loaded(self.use_network(), self.device)
        self.inputs["network_settings"] = loaded.settings
        return loaded

    def use_network(self) -> Any:
        """The run's network, for `load_network`. From here on the results depend on it."""
        network = self.study.network
        if isinstance(network, str):
            network = without_auto(network)
        self.inputs["network"] = network
        if not re.fullmatch(r"timm/[\w.]+|\w+", str(network)):  # its name says nothing of weights
            own = _loaded(network, self.device)
            self.inputs |= {"network": own.name, "network_sha256": own.key}
        return network


def check_parameters(study: str, given: dict[str, Any]) -> str:
    """Refuse what can be refused in a moment. Returns a hash of the study and its answers."""
    if given.get("measures"):
        requested(names(given["measures"]))
    for name in ("quick", "download", "recompute_attacks"):
        flag(name, given.get(name))
    loaded = FolderStudy(study, None, "auto")
    return digest(loaded.hashes(), to_csv(answers_to(loaded, given.get("responses"))))


def answers_to(study: Study, responses: Any) -> pd.DataFrame:
    """As the file has them. Their rays are not checked, since notebook 01 may add some."""
    source = text(responses)
    return study.responses if source is None else read_either(source, study.columns)


def _loaded(network: Any, device: str) -> Any:
    from ..networks import load_network

    return load_network(network, device)


def _identity(name: str, request: Request) -> str:
    """A measure's name and, if it is a user's, a hash of the file that defines it."""
    if fit := fit_of(request):
        return f"{name} {fit.name}"
    if isinstance(request, str) and ":" not in request:
        return name if name == request else f"{name} {request}"
    function = import_object(request) if isinstance(request, str) else request
    with contextlib.suppress(OSError, TypeError):  # an object that is called has no source file
        return f"{name} {digest(inspect.findsource(function)[0])[:12]}"
    return name
