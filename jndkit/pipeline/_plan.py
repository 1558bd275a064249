"""Which notebooks a run takes, in what order, and with which parameters."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import papermill

from ..core import InputError, PathLike, choices
from ..core.files import NOTEBOOKS
from ..reporting.conditions import answers_to
from ..reporting.folder import STAGES
from ..reporting.parameters import flag
from ..responses.either import holds_trials
from ..study import load_study
from ..study.folder import find_folder

# Roughly how long the slow ones take beside the others, by default and when quick.
_WEIGHTS = {
    "03_distances": (14, 2),
    "05_figures": (3, 4),
    "07_leaderboard": (40, 4),
    "08_doppelgangers": (11, 3),
}


@dataclass(frozen=True, eq=False)
class Step:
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


def plan(
    study: PathLike | None, root: Path, parameters: dict[str, Any], paper: bool = False
) -> list[list[Step]]:
    """For each results folder, the steps that make it."""
    if paper and study is not None:
        raise InputError("--paper makes the two papers, and takes no --study. Leave one out.")
    first = "sen2020" if study is None else str(study)
    quick = flag("quick", parameters.get("quick"))
    known = {"quick", "device"}  # a study of pairs has no use for them

    def step(notebook: str, subject: str, folder: str) -> Step:
        accepted = parameter_names(notebook)
        known.update(accepted)
        values = parameters | {"study": subject, "out": str(root)}
        if subject != first:
            values.pop("responses", None)
        values = {key: values[key] for key in sorted(accepted & values.keys())}
        return Step(notebook, root / folder, values, _WEIGHTS.get(notebook, (1, 1))[quick])

    notebooks = _notebooks_of(first, parameters.get("responses"), paper)
    own = [step(name, first, find_folder(first).name) for name in notebooks]
    chains = [own]
    if study is None:
        kamberov = step("08_doppelgangers", "sen2020", "doppelgangers")
        if paper:
            alone = kamberov.parameters | {"on_rays": False}
            chains.append([replace(kamberov, parameters=alone, part_of=kamberov)])
        else:
            scoring = next(one for one in own if one.notebook == "03_distances")
            chains += [
                [step(name, "modelfest", "modelfest") for name in STAGES],
                [step("07_leaderboard", "modelfest", "leaderboard")],
                [replace(kamberov, waits_for=scoring)],  # it labels the same rays
                [step("10_visibility", "modelfest", "visibility")],
            ]
    for name in parameters.keys() - known:
        raise InputError(f"No notebook has the parameter {name!r}. {choices(name, sorted(known))}")
    return chains


def _notebooks_of(study: str, responses: Any, paper: bool) -> list[str]:
    loaded = load_study(study)
    if loaded.protocol.of_pairs:
        return ["12_judged_pairs"]
    notebooks = list(STAGES)
    if holds_trials(answers_to(loaded, responses)):
        notebooks.insert(1, "01b_forced_choice")
    if find_folder(study) == find_folder("sen2020") and not paper:
        notebooks.append("06_paper_check")
    return notebooks


def parameter_names(notebook: str) -> set[str]:
    return set(papermill.inspect_notebook(str(NOTEBOOKS / f"{notebook}.ipynb")))
