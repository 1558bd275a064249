"""Which notebooks a run takes, in what order, and with which parameters."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import papermill

from ..core import InputError, PathLike, choices
from ..core.files import NOTEBOOKS
from ..reporting.folder import STAGES
from ..reporting.parameters import flag
from ..study import load_study
from ..study.folder import find_folder
from ..study.of_pairs import is_of_pairs

_BEYOND = {  # a notebook's study, and the folder that it writes
    "07_leaderboard": ("modelfest", "leaderboard"),
    "08_doppelgangers": ("sen2020", "doppelgangers"),
    "10_visibility": ("modelfest", "visibility"),
}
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

    @property
    def source(self) -> Path:
        return NOTEBOOKS / f"{self.notebook}.ipynb"

    @property
    def executed(self) -> Path:
        return self.folder / "notebooks" / f"{self.notebook}.ipynb"


def plan(study: PathLike | None, root: Path, parameters: dict[str, Any]) -> list[list[Step]]:
    """For each results folder, the steps that make it. No folder needs another."""
    first = "sen2020" if study is None else str(study)
    source = find_folder(first)
    own = [*STAGES, *["06_paper_check"] * (source == find_folder("sen2020"))]
    chains = [(["12_judged_pairs"] if is_of_pairs(load_study(source)) else own, first, source.name)]
    if study is None:
        chains += [([*STAGES], "modelfest", "modelfest")]
        chains += [([notebook], *where) for notebook, where in _BEYOND.items()]

    accepted = {name: parameter_names(name) for notebooks, _, _ in chains for name in notebooks}
    known = {"quick", "device"}.union(*accepted.values())  # a study of pairs has no use for them
    for name in parameters.keys() - known:
        raise InputError(f"No notebook has the parameter {name!r}. {choices(name, sorted(known))}")
    quick = flag("quick", parameters.get("quick"))

    def step(notebook: str, subject: str, folder: str) -> Step:
        values = parameters | {"study": subject, "out": str(root)}
        if subject != first:
            values.pop("responses", None)
        values = {key: values[key] for key in sorted(accepted[notebook] & values.keys())}
        return Step(notebook, root / folder, values, _WEIGHTS.get(notebook, (1, 1))[quick])

    return [[step(name, *where) for name in notebooks] for notebooks, *where in chains]


def parameter_names(notebook: str) -> set[str]:
    return set(papermill.inspect_notebook(str(NOTEBOOKS / f"{notebook}.ipynb")))
