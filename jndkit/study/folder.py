"""Opening a study folder."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core import DATA, InputError, PathLike, listing, sha256, to_csv, write_atomic
from ..core.cache import digest
from ..responses import database
from ..responses.answers import COLUMNS
from ..responses.trials import holds_trials, read_either
from ..stimuli import Ray
from ..stimuli.directions import ADVERSARIAL
from ..stimuli.protocol import GUARD
from . import _frozen, generated, simulation
from ._study import LazyRays, Study
from .generated import GENERATORS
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
    names = ["sen2020", *GENERATORS]
    if str(study) in names or (path.parent == DATA and path.name in names):
        return DATA / path.name  # a data set that is downloaded has only its name there
    raise InputError(
        f"No study {str(study)!r}: expected {', '.join(names)}, or a folder that holds "
        "study.toml. `jndkit new` makes one."
    )


def _settings(folder: Path) -> Settings:
    """A data set's title and viewing conditions hold unless study.toml gives others."""
    file = folder / "study.toml"
    given = read_settings(file) if file.exists() else Settings(format=FORMAT, generator=folder.name)
    if not (source := GENERATORS.get(given.generator or "")):
        return given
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
        self.settings = settings = _settings(folder)
        network_asked = network or settings.network
        self._recipe = recipe = Recipe(folder, settings, network_asked, device, recompute_attacks)
        self._manifest = manifest = _frozen.read_manifest(folder)
        makers: dict[tuple[str, str], Any]
        if settings.generator:
            self.conditions = GENERATORS[settings.generator].conditions(folder)
            makers = {(one.image, one.direction): one.ray for one in self.conditions}
        elif manifest:
            if edited := _edits(recipe, manifest):
                raise InputError(
                    f"{folder / 'study.toml'}: {listing(edited)} changed after the stimuli were "
                    f"frozen. Undo the change, or run `jndkit freeze {study}`."
                )
            makers = {
                (entry["image"], entry["direction"]): partial(_frozen.read_ray, folder, entry)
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
        table = _collected(folder, source.columns)
        if table is None and (folder / "responses.csv").exists():
            return read_either(folder / "responses.csv", source.columns)
        return table


def freeze(study: PathLike, device: str = "auto") -> bool:
    """Bring the frozen stimuli in line with study.toml. Returns whether anything was written."""
    folder = find_folder(study)
    settings = _settings(folder)
    if folder.parent == DATA or settings.generator:
        raise InputError(
            f"{study} is bundled with jndkit, and people cannot answer it in place. Make a study "
            "of your own with `jndkit new`."
        )
    recipe = Recipe(folder, settings, settings.network, device)
    manifest = _frozen.read_manifest(folder)
    if manifest and not (edited := _edits(recipe, manifest)):
        return False
    if manifest and database.has_participants(folder):
        raise InputError(
            f"{folder / 'study.toml'}: {listing(edited)} changed, but people have already seen "
            f"these stimuli. Undo the change, or move {database.FILE} away to start afresh."
        )
    if manifest and _has_files(folder):
        raise InputError(
            f"{folder / 'study.toml'}: {listing(edited)} changed, but people have already seen "
            "these stimuli. Undo the change, or move responses/ away to start afresh."
        )
    _frozen.write_stimuli(recipe)
    return True


def _has_files(folder: Path) -> bool:
    return any((folder / "responses").glob("[!.]*"))


def _collected(folder: Path, columns: dict[str, str]) -> pd.DataFrame | None:
    """The server's answers, and the files that lab machines saved into `responses/`."""
    tables = [database.read_answers(folder)]
    if _has_files(folder):
        tables.append(read_either(folder / "responses", columns))
    found = [table for table in tables if table is not None and len(table)]
    if len(found) < 2:
        return found[0] if found else None
    if holds_trials(found[0]) != holds_trials(found[1]):
        raise InputError(
            f"{folder}: {database.FILE} and responses/ hold answers to different tasks. Move "
            "responses/ away, and analyse it with --responses."
        )
    return pd.concat(found, ignore_index=True)


def export(study: PathLike, file: PathLike | None = None) -> Path:
    """Write the collected answers as CSV, by default to `responses.csv` in the study's folder."""
    folder = find_folder(study)
    table = read_either(load_study(study).responses)
    if file is None and folder.parent == DATA:
        file = f"{folder.name}-responses.csv"
    target = Path(file) if file else folder / "responses.csv"
    if target.exists():
        earlier, now = (rows.value_counts(COLUMNS[:3]) for rows in (read_either(target), table))
        if (earlier > now.reindex(earlier.index, fill_value=0)).any():
            raise InputError(
                f"{target} holds answers that this export lacks. Choose another --out."
            )
    write_atomic(target, to_csv(table))
    return target


def _edits(recipe: Recipe, manifest: dict[str, Any]) -> list[str]:
    now = recipe.ingredients()
    return [key for key, frozen in manifest["ingredients"].items() if now[key] != frozen]
