"""Opening a study folder."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from .._errors import InputError, listing
from .._files import DATA, PathLike, write_atomic
from ..responses import _database, _simulate, read_responses
from ..responses._modelfest import modelfest_responses
from ..responses._sheets import to_csv
from ..responses._table import COLUMNS
from ..stimuli import _modelfest
from ..stimuli._protocol import GUARD
from . import _frozen
from ._recipe import Recipe, frames_in
from ._settings import Settings, read_settings
from ._study import LazyRays, Study

BUNDLED = ("sen2020", "modelfest")


def find_folder(study: PathLike) -> Path:
    """The folder of a bundled study's name, or of a path to a study or to its study.toml."""
    if not isinstance(study, str | Path) and not hasattr(study, "__fspath__"):
        raise InputError(f"The study is {study!r}. Expected a name or a path.")
    path = Path(study).expanduser()
    if path.name == "study.toml":
        path = path.parent
    if (path / "study.toml").is_file():
        return path.resolve()
    if str(study) in BUNDLED:
        return DATA / str(study)
    raise InputError(
        f"No study {str(study)!r}: expected {' or '.join(BUNDLED)}, or a folder that holds "
        "study.toml. `jndkit new` makes one."
    )


def load_study(study: PathLike, network: Any = None, device: str = "auto") -> Study:
    """Open `"sen2020"`, `"modelfest"` or a study folder. Rays are built when first used.

    `network` replaces the study's own for DNN distances, and for attacks that are not frozen.
    """
    folder = find_folder(study)
    settings = read_settings(folder / "study.toml")
    recipe = Recipe(folder, settings, network or settings.network, device)
    manifest = _frozen.read_manifest(folder)
    makers: dict[tuple[str, str], Any]
    if settings.generator:
        patterns = _modelfest.patterns(folder)
        makers = {(_modelfest.IMAGE, n): partial(_modelfest.ray, v) for n, v in patterns.items()}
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
    guard_ray = makers.pop((GUARD, GUARD), recipe.guard_ray)

    loaded = Study(
        LazyRays(makers),
        name=folder.name,
        guard=settings.guard,
        viewing=settings.viewing,
        network=network or (manifest and manifest["network"]) or settings.network,
        seed=settings.seed,
    )
    loaded.title = settings.title or folder.name
    loaded._folder, loaded._protocol = folder, settings.protocol
    loaded._examples, loaded._columns = settings.examples, settings.responses.columns
    loaded._guard_ray = guard_ray if loaded.guard else None
    loaded._attacker = (lambda: manifest["network"]) if manifest else recipe.attacker
    loaded._sources = _sources(folder, settings)
    loaded._hash = manifest["hash"] if manifest else None
    loaded._responses = partial(_own_responses, folder, settings, loaded)
    return loaded


def freeze(study: PathLike, device: str = "auto") -> bool:
    """Bring the frozen stimuli in line with study.toml. Returns whether anything was written."""
    folder = find_folder(study)
    settings = read_settings(folder / "study.toml")
    if folder.parent == DATA or settings.generator:
        raise InputError(
            f"{study} is bundled with jndkit, and people cannot answer it in place. Make a study "
            "of your own with `jndkit new`."
        )
    recipe = Recipe(folder, settings, settings.network, device)
    manifest = _frozen.read_manifest(folder)
    if manifest and not (edited := _edits(recipe, manifest)):
        return False
    if manifest and _database.has_participants(folder):
        raise InputError(
            f"{folder / 'study.toml'}: {listing(edited)} changed, but people have already seen "
            f"these stimuli. Undo the change, or move {_database.FILE} away to start afresh."
        )
    _frozen.write_stimuli(recipe)
    return True


def _collected(folder: Path, columns: dict[str, str]) -> pd.DataFrame | None:
    """The server's answers, and the files that lab machines saved into `responses/`."""
    tables = [_database.read_answers(folder)]
    if any((folder / "responses").glob("[!.]*")):
        tables.append(read_responses(folder / "responses", columns))
    found = [table for table in tables if table is not None and len(table)]
    if len(found) < 2:
        return found[0] if found else None
    return pd.concat(found, ignore_index=True)


def export(study: PathLike, file: PathLike | None = None) -> Path:
    """Write the collected answers as CSV, by default to `responses.csv` in the study's folder."""
    folder = find_folder(study)
    table = read_responses(load_study(study).responses)
    if file is None and folder.parent == DATA:
        file = f"{folder.name}-responses.csv"
    target = Path(file) if file else folder / "responses.csv"
    if target.exists():
        earlier = read_responses(target)[COLUMNS[:3]]
        lost = earlier.merge(table[COLUMNS[:3]], how="left", indicator=True)["_merge"] != "both"
        if lost.any():
            raise InputError(
                f"{target} holds answers that this export lacks. Choose another --out."
            )
    write_atomic(target, to_csv(table))
    return target


def _own_responses(folder: Path, settings: Settings, study: Study) -> pd.DataFrame | None:
    source = settings.responses
    if settings.generator:
        return modelfest_responses(folder, list(study.rays))
    if source.file:
        return read_responses(folder / source.file, source.columns)
    if source.simulate:
        return _simulate.calibrated_cohort(study, folder / source.simulate)
    table = _collected(folder, source.columns)
    if table is None and (folder / "responses.csv").exists():
        return read_responses(folder / "responses.csv", source.columns)
    return table


def _sources(folder: Path, settings: Settings) -> list[str]:
    """The files that a study is made from, relative to its folder."""
    if folder.parent == DATA or settings.generator:
        return sorted(f.name for f in folder.iterdir() if f.is_file() and f.suffix != ".md")
    named = [picture.file for picture in settings.images]
    for own in settings.own_directions:
        frames = frames_in(folder / own.frames) if own.frames else []
        named += [own.array or own.adversarial or "", *(f"{own.frames}/{f.name}" for f in frames)]
    return ["study.toml", *filter(None, named)]


def _edits(recipe: Recipe, manifest: dict[str, Any]) -> list[str]:
    now = recipe.ingredients()
    return [key for key, frozen in manifest["ingredients"].items() if now[key] != frozen]
