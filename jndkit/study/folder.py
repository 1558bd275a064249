"""Opening a study folder."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core import DATA, InputError, PathLike, listing, sha256
from ..core.applications import provided
from ..core.cache import digest
from ..responses.either import read_either
from ..stimuli import Ray
from ..stimuli.directions import ADVERSARIAL
from ..stimuli.protocol import GUARD
from . import frozen, generated, simulation
from ._study import LazyRays, Study
from .recipe import Recipe
from .settings import FORMAT, Settings, read_settings


def find_folder(study: PathLike) -> Path:
    """The folder of a bundled study's name, or of a path to a study or to its study.toml."""
    if not isinstance(study, str | Path) and not hasattr(study, "__fspath__"):
        raise InputError(f"The study is {study!r}. Expected a name or a path.")
    path = Path(study).expanduser()
    if path.name == "study.toml":
        path = path.parent
    if (path / "study.toml").is_file():
        return path.resolve()
    if path in (Path("sen2020"), DATA / "sen2020"):
        return DATA / "sen2020"
    names = ["sen2020", *provided("generators")()]
    if str(study) in names or (path.parent == DATA and path.name in names):
        return DATA / path.name  # a data set that is downloaded has only its name there
    raise InputError(
        f"No study {str(study)!r}: expected {', '.join(names)}, or a folder that holds "
        "study.toml. `jndkit new` makes one."
    )


def settings_of(folder: Path) -> Settings:
    """A data set's title and viewing conditions hold unless study.toml gives others."""
    file = folder / "study.toml"
    given = read_settings(file) if file.exists() else Settings(format=FORMAT, generator=folder.name)
    if not given.generator:
        return given
    source = provided("generators")()[given.generator]
    unset = {"title", "viewing"} - given.model_fields_set
    return given.model_copy(update={key: getattr(source, key) for key in unset})


def load_study(study: PathLike, network: Any = None, device: str = "auto") -> Study:
    """Open `"sen2020"`, a set of thresholds in `datasets.table()`, or a study folder.

    Rays are built when first used.
    `network` replaces the study's own for DNN distances, and for attacks that are not frozen.
    """
    return FolderStudy(study, network, device)


class FolderStudy(Study):
    """A study as its folder describes it. `recompute_attacks` passes over shipped attack images."""

    folder: Path

    def __init__(
        self, study: PathLike, network: Any, device: str, recompute_attacks: bool = False
    ) -> None:
        self.folder = folder = find_folder(study)
        self.settings = settings = settings_of(folder)
        network_asked = network or settings.network
        self._recipe = recipe = Recipe(folder, settings, network_asked, device, recompute_attacks)
        self._manifest = manifest = frozen.read_manifest(folder)
        makers: dict[tuple[str, str], Any]
        if settings.generator:
            self.conditions = provided("generators")()[settings.generator].conditions(folder)
            makers = {(one.image, one.direction): one.ray for one in self.conditions}
        elif manifest:
            if edited := edits(recipe, manifest):
                raise InputError(
                    f"{folder / 'study.toml'}: {listing(edited)} changed after the stimuli were "
                    f"frozen. Undo the change, or run `jndkit freeze {study}`."
                )
            makers = {
                (entry["image"], entry["direction"]): partial(frozen.read_ray, folder, entry)
                for entry in manifest["rays"]
            }
        else:
            makers = {key: partial(recipe.ray, *key) for key in settings.rays}
        self._guard_ray = makers.pop((GUARD, GUARD), recipe.guard_ray)
        super().__init__(
            LazyRays(makers),
            name=folder.name,
            guard=settings.guard,
            viewing=settings.viewing,
            network=network or (manifest and manifest["network"]) or settings.network,
            seed=settings.seed,
        )
        self.title, self.protocol = settings.title or folder.name, settings.protocol
        self.examples, self.columns = settings.examples, settings.responses.columns
        self.stimuli_hash = manifest["hash"] if manifest else None

    def ray(self, image: str, direction: str) -> Ray:
        if direction == GUARD and self.guard:
            return self._guard_ray()
        return super().ray(image, direction)

    def attack_network(self) -> str | None:
        return self._manifest["network"] if self._manifest else self._recipe.attacker()

    def attack_images(self, image: str) -> dict[str, np.ndarray]:
        """What each attack made of a picture. A frozen study has kept only their rays."""
        attacks = [name for name in self.settings.directions if name in ADVERSARIAL]
        return (
            {} if self._manifest else {name: self._recipe.attack(image, name) for name in attacks}
        )

    def hashes(self) -> dict[str, str]:
        """Of the settings, and of the stimuli or all that they are made from."""
        stimuli = self.stimuli_hash or digest(self._recipe.ingredients())
        file = self.folder / "study.toml"
        settings = sha256(file) if file.exists() else digest(self.settings)
        return {"study.toml": settings, "stimuli": stimuli}

    def _own_responses(self) -> pd.DataFrame | None:
        folder, source = self.folder, self.settings.responses
        if self.settings.generator:
            return generated.responses(self.conditions)
        if source.file:
            return read_either(folder / source.file, source.columns)
        if source.simulate:
            return simulation.calibrated_cohort(self, folder / source.simulate)
        table = provided("collected_answers")(folder, source.columns)
        if table is None and (folder / "responses.csv").exists():
            return read_either(folder / "responses.csv", source.columns)
        return table


def edits(recipe: Recipe, manifest: dict[str, Any]) -> list[str]:
    now = recipe.ingredients()
    return [key for key, frozen in manifest["ingredients"].items() if now[key] != frozen]
