"""Freezing a study's stimuli, unless people have already seen others."""

from pathlib import Path

from ..core import DATA, InputError, PathLike, listing
from ..study import frozen
from ..study.folder import edits, find_folder, settings_of
from ..study.recipe import Recipe
from . import database
from .collected import has_files


def freeze(study: PathLike, device: str = "auto") -> bool:
    """Bring the frozen stimuli in line with study.toml. Returns whether anything was written."""
    folder = find_folder(study)
    settings = settings_of(folder)
    if folder.parent == DATA or settings.generator:
        raise InputError(
            f"{study} is bundled with jndkit, and people cannot answer it in place. Make a study "
            "of your own with `jndkit new`."
        )
    recipe = Recipe(folder, settings, settings.network, device)
    manifest = frozen.read_manifest(folder)
    if manifest:
        edited = edits(recipe, manifest)
        if not edited:
            return False
        _refuse_if_seen(folder, edited)
    frozen.write_stimuli(recipe)
    return True


def _refuse_if_seen(folder: Path, edited: list[str]) -> None:
    if database.has_participants(folder):
        answers = database.FILE
    elif has_files(folder):
        answers = "responses/"
    else:
        return
    raise InputError(
        f"{folder / 'study.toml'}: {listing(edited)} changed, but people have already seen these "
        f"stimuli. Undo the change, or move {answers} away to start afresh."
    )
