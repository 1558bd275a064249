"""Freezing a study's stimuli, unless people have already seen others."""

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
    if manifest and not (edited := edits(recipe, manifest)):
        return False
    if manifest and database.has_participants(folder):
        raise InputError(
            f"{folder / 'study.toml'}: {listing(edited)} changed, but people have already seen "
            f"these stimuli. Undo the change, or move {database.FILE} away to start afresh."
        )
    if manifest and has_files(folder):
        raise InputError(
            f"{folder / 'study.toml'}: {listing(edited)} changed, but people have already seen "
            "these stimuli. Undo the change, or move responses/ away to start afresh."
        )
    frozen.write_stimuli(recipe)
    return True
