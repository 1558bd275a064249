"""Which notebooks a run takes, in what order, and with which parameters."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import papermill

from ..core import InputError, PathLike, choices, to_csv
from ..core.cache import digest
from ..core.files import NOTEBOOKS
from ..measures.requests import requested
from ..reporting.parameters import flag, names, text
from ..reporting.record import STAGES
from ..responses.either import holds_trials, read_either
from ..study import Study, load_study
from ..study.folder import FolderStudy, find_folder

# Roughly how many times as long as the others the slow notebooks take. It decides only which
# results folder gets a free job first.
_WEIGHTS = {"03_distances": 14, "05_figures": 3, "07_leaderboard": 40, "08_doppelgangers": 11}
_QUICK_WEIGHTS = {"03_distances": 2, "05_figures": 4, "07_leaderboard": 4, "08_doppelgangers": 3}
# The command passes these to any study, though the notebook for a study of pairs lacks them.
_ALWAYS_ACCEPTED = {"quick", "device"}


@dataclass(frozen=True, eq=False)
class Step:
    """One run of one notebook, into one results folder."""

    notebook: str
    folder: Path
    parameters: dict[str, Any]
    weight: float
    waits_for: "Step | None" = None  # a step of another folder, whose work this one builds on
    part_of: "Step | None" = None  # a step that writes all that this one does, and more

    @property
    def source(self) -> Path:
        return NOTEBOOKS / f"{self.notebook}.ipynb"

    @property
    def executed(self) -> Path:
        return self.folder / "notebooks" / f"{self.notebook}.ipynb"


Chain = list[Step]  # the steps of one results folder, in their order


def plan(
    study: PathLike | None, root: Path, parameters: dict[str, Any], paper: bool = False
) -> list[Chain]:
    """For each results folder in `root`, the steps that make it."""
    if paper and study is not None:
        raise InputError("--paper makes the two papers, and takes no --study. Leave one out.")
    main_study = "sen2020" if study is None else str(study)
    weights = _QUICK_WEIGHTS if flag("quick", parameters.get("quick")) else _WEIGHTS

    def step(notebook: str, on_study: str, folder: str) -> Step:
        offered = parameters | {"study": on_study, "out": str(root)}
        if on_study != main_study:
            offered.pop("responses", None)  # they are answers to the main study
        taken = sorted(parameter_names(notebook) & offered.keys())
        values = {name: offered[name] for name in taken}
        return Step(notebook, root / folder, values, weights.get(notebook, 1))

    notebooks = _notebooks_of(main_study, parameters.get("responses"), paper)
    main_chain = [step(name, main_study, find_folder(main_study).name) for name in notebooks]
    chains = [main_chain]
    if paper:
        whole = step("08_doppelgangers", "sen2020", "doppelgangers")
        papers_part = whole.parameters | {"on_rays": False}
        chains.append([replace(whole, parameters=papers_part, part_of=whole)])
    elif study is None:
        # Notebook 08 labels the rays that notebook 03 scores, and finds those labels in the cache.
        scoring = main_chain[notebooks.index("03_distances")]
        doppelgangers = step("08_doppelgangers", "sen2020", "doppelgangers")
        chains.append([step(name, "modelfest", "modelfest") for name in STAGES])
        chains.append([step("07_leaderboard", "modelfest", "leaderboard")])
        chains.append([replace(doppelgangers, waits_for=scoring)])
        chains.append([step("10_visibility", "modelfest", "visibility")])
    _refuse_unknown(parameters, chains)
    return chains


def _notebooks_of(study: str, responses: object, paper: bool) -> list[str]:
    loaded = load_study(study)
    if loaded.protocol.of_pairs:
        return ["12_judged_pairs"]
    notebooks = list(STAGES)
    if holds_trials(_answers_to(loaded, responses)):
        notebooks.insert(1, "01b_forced_choice")
    if find_folder(study) == find_folder("sen2020") and not paper:
        notebooks.append("06_paper_check")
    return notebooks


def _refuse_unknown(parameters: dict[str, Any], chains: list[Chain]) -> None:
    """A misspelt parameter would otherwise do nothing, and say nothing."""
    known = set(_ALWAYS_ACCEPTED)
    for notebook in {step.notebook for chain in chains for step in chain}:
        known |= parameter_names(notebook)
    for name in parameters:
        if name not in known:
            remedy = choices(name, sorted(known))
            raise InputError(f"No notebook has the parameter {name!r}. {remedy}")


def check_parameters(study: str, parameters: dict[str, Any]) -> str:
    """Refuse what can be refused in a moment. Returns a hash of the study and its answers."""
    if parameters.get("measures"):
        requested(names(parameters["measures"]))
    for name in ("quick", "download", "recompute_attacks"):
        flag(name, parameters.get(name))
    loaded = FolderStudy(study, network=None, device="auto")
    answers = _answers_to(loaded, parameters.get("responses"))
    return digest(loaded.hashes(), to_csv(answers))


def _answers_to(study: Study, responses: object) -> pd.DataFrame:
    """As the file has them. Their rays are not checked, since notebook 01 may add some."""
    source = text(responses)
    return study.responses if source is None else read_either(source, study.columns)


def parameter_names(notebook: str) -> set[str]:
    """List the parameters of one of jndkit's notebooks.

    Parameters
    ----------
    notebook : str
        Its name, such as `"03_distances"`.

    Returns
    -------
    set of str
        The names that its `parameters` cell defines.
    """
    return set(papermill.inspect_notebook(str(NOTEBOOKS / f"{notebook}.ipynb")))
