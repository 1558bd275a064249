"""A notebook's parameters, turned into a study, its answers, measures and a network."""

from __future__ import annotations

import hashlib
import inspect
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..core import is_simulated, marked, to_csv
from ..core.cache import digest
from ..core.freshness import software
from ..core.imports import import_object
from ..core.network_names import without_auto
from ..measures.measure import Function
from ..measures.requests import Request, fit_of, requested
from ..measures.table import CLASSICAL, PAPER_MEASURES, row
from ..responses.either import holds_trials
from ..stimuli.directions import ADVERSARIAL
from ..study.cleaning import as_given, thresholds_in
from ..study.folder import FolderStudy
from . import _measures, _rays
from .parameters import QUICK_NETWORK, NotebookParameters, flag, names, text

if TYPE_CHECKING:
    from ..networks import Network

# A network of timm or torchvision. Such a name fixes the weights; a user's file or module does not.
_PUBLISHED_NETWORK = r"timm/[\w.]+|\w+"
_HASH_DIGITS = 12  # enough to tell versions of code apart, and short enough to read


class Setup:
    """What a notebook's parameters stand for. A notebook gets it as `run.setup`.

    Attributes only read. The methods read answers or load a network, each at most once.

    Parameters
    ----------
    parameters : NotebookParameters
        The values from the notebook's `parameters` cell.

    Attributes
    ----------
    study : Study
        With any rays that were edited in notebook 01.
    measures : dict
        What to score, by its name in tables.
    own_measures : dict
        The same if the parameter `measures` names any, and otherwise empty.
    network : str, torch.nn.Module or None
        The network that was asked for. None stands for the study's own.
    out : Path
        The folder that holds the results folders.
    quick, download : bool
        The parameters of those names.
    device : str
        The parameter of that name.
    compute : dict
        Where to compute, as the keywords `device` and `client` of `jndkit.scoring.score`.
    inputs : dict
        All that the notebook's results depend on so far, as it goes into `provenance.json`.
    """

    def __init__(self, parameters: NotebookParameters) -> None:
        self.out = Path(text(parameters.out) or "results").expanduser().resolve()
        self.quick = flag("quick", parameters.quick)
        self.download = flag("download", parameters.download)
        self.device = parameters.device
        self.compute = {"device": self.device, "client": text(parameters.scheduler)}

        self.network = text(parameters.network)
        if self.network is None and self.quick:
            self.network = QUICK_NETWORK

        named = names(parameters.measures)
        self.own_measures = requested(named) if named else {}
        self.measures = self.own_measures or requested(CLASSICAL if self.quick else PAPER_MEASURES)

        self._responses = text(parameters.responses)
        self._answers: pd.DataFrame | None = None
        self._thresholds: pd.DataFrame | None = None
        self._loaded_network: Network | None = None

        self.study = FolderStudy(text(parameters.study), self.network, self.device)
        self.inputs: dict[str, Any] = {
            "study": self.study.name,
            "seed": self.study.seed,
            "quick": self.quick,
            "device": self.device,
            "code": software()[:_HASH_DIGITS],
            "study_sha256": self.study.hashes(),
        }
        if parameters.measures is not None:
            self.inputs["measures"] = [_identity(*item) for item in self.measures.items()]
        if _depends_on_network(parameters, self.study, self.measures):
            recompute = flag("recompute_attacks", parameters.recompute_attacks)
            self.inputs["recompute_attacks"] = recompute
            self.study = FolderStudy(self.study.folder, self.use_network(), self.device, recompute)
        if self.study.stimuli_hash:
            self.inputs["attack_network"] = self.study.attack_network()
        self._unedited_study = self.study

    def read_answers(self) -> pd.DataFrame:
        """Read the parameter `responses`, or else the study's own answers.

        From here on the notebook's results depend on them.

        Returns
        -------
        DataFrame
            The answers as they were given: either thresholds, or single trials.
        """
        if self._answers is None:
            self._answers = as_given(self.study, self._responses)
            self.inputs["responses"] = "simulated" if is_simulated(self._answers) else "human"
            self.inputs["responses_sha256"] = digest(to_csv(self._answers))
        return self._answers

    def read_thresholds(self) -> pd.DataFrame:
        """Read the answers, and fit thresholds to them if they are single trials.

        Returns
        -------
        DataFrame
            A row for each threshold, as `jndkit.read_responses` gives it.
        """
        if self._thresholds is None:
            self._thresholds = thresholds_in(self.read_answers())
        return self._thresholds

    def has_trials(self) -> bool:
        """Tell whether the answers are forced-choice or yes/no trials, and not thresholds.

        Returns
        -------
        bool
        """
        return holds_trials(self.read_answers())

    def is_simulated(self) -> bool:
        """Tell whether the answers come from a simulated cohort.

        Returns
        -------
        bool
        """
        return is_simulated(self.read_answers())

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Mark a table that rests on the answers.

        Parameters
        ----------
        table : DataFrame
            Any table.

        Returns
        -------
        DataFrame
            A copy. If the answers are simulated, its column `responses` says so.
        """
        return marked(table, self.is_simulated())

    def use_network(self) -> Any:
        """Name the run's network. From here on the notebook's results depend on it.

        Returns
        -------
        str or torch.nn.Module
            What `jndkit.networks.load_network` takes.
        """
        network = self.study.network
        if isinstance(network, str):
            network = without_auto(network)
        if re.fullmatch(_PUBLISHED_NETWORK, str(network)):
            self.inputs["network"] = network
        else:
            own = _load(network, self.device)
            self.inputs["network"] = own.name
            self.inputs["network_sha256"] = own.key
        return network

    def load_network(self) -> Network:
        """Load the run's network. From here on the notebook's results depend on it.

        Returns
        -------
        Network
        """
        if self._loaded_network is None:
            self._loaded_network = _load(self.use_network(), self.device)
            self.inputs["network_settings"] = self._loaded_network.settings
        return self._loaded_network

    def choose(self, functions: Iterable[Function]) -> dict[str, Request]:
        """Decide what to score, given the functions that notebook 03 defines.

        One of the paper's nine measures that has no function here is left out. A function that is
        just as jndkit ships it is replaced by the built-in measure, which is faster.

        Parameters
        ----------
        functions : list of callable
            Distances of the form `f(reference, image)`.

        Returns
        -------
        dict
            The run's `measures` as these functions define them, and any further function.
        """
        return _measures.as_defined(self.measures, functions, lambda: self.load_network().name)

    def _use_rays(self, packed: bytes | None) -> None:
        """Put the rays that notebook 01 edited into the study. None takes them out again."""
        if packed is None:
            self.study = self._unedited_study
            self.inputs["rays_sha256"] = None
        else:
            self.study = _rays.applied(self._unedited_study, packed)
            self.inputs["rays_sha256"] = hashlib.sha256(packed).hexdigest()


def _depends_on_network(
    parameters: NotebookParameters, study: FolderStudy, measures: Mapping[str, Request]
) -> bool:
    """It does if attacks must be made, or if a DNN distance is scored."""
    if parameters.network is None:
        return False
    has_attacks = any(name in ADVERSARIAL for name in study.settings.directions)
    if has_attacks and not study.stimuli_hash:  # a frozen study has its attacks as files
        return True
    if parameters.measures is None:
        return False
    built_in = [row(str(request)) for request in measures.values()]
    return any(measure is not None and measure.needs == "network" for measure in built_in)


def _load(network: Any, device: str) -> Network:
    from ..networks import load_network  # it imports torch, which takes seconds

    return load_network(network, device)


def _identity(name: str, request: Request) -> str:
    """A measure's name and, if it is a user's, a hash of the file that defines it."""
    fit = fit_of(request)
    if fit:
        return f"{name} {fit.name}"
    if isinstance(request, str) and ":" not in request:
        return name if name == request else f"{name} {request}"
    function = import_object(request) if isinstance(request, str) else request
    try:
        lines_of_file, _ = inspect.findsource(function)
    except (OSError, TypeError):  # an object that is called has no source file
        return name
    return f"{name} {digest(lines_of_file)[:_HASH_DIGITS]}"
