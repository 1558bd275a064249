"""Writing a new study folder."""

import json
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core import InputError, PathLike, choices, listing, read_image, warn
from ..core.files import file_name, unique_names
from ..core.pixels import shrink, to_png
from ..stimuli.directions import PAPER_DIRECTIONS
from ..study.recipe import DEFAULT_GUARD, MAX_SIDE, frames_in
from ..study.settings import TASKS
from .freezing import freeze

TEMPLATES = Path(__file__).parent / "templates"
FITS_A_LAPTOP = 448  # pixels a side, with the controls under it
THREE_FIT_A_LAPTOP = 400  # side by side, in a window 1280 pixels wide


def new_study(
    folder: PathLike,
    images: Sequence[PathLike],
    *,
    directions: Sequence[str] = tuple(PAPER_DIRECTIONS),
    eyes: Mapping[str, Sequence[tuple[int, int]]] | None = None,
    own: Mapping[tuple[str, str], PathLike] | None = None,
    network: str = "auto",
    seed: int = 0,
    max_side: int = FITS_A_LAPTOP,
    device: str = "auto",
    task: str = "adjustment",
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Write a commented `study.toml` and frozen stimuli. If anything fails, nothing is left behind.

    Parameters
    ----------
    images : picture files. Each is named after its file, and shrunk to `max_side` if larger.
    directions : which of the paper's to use
    eyes : by picture name, the (x, y) of each eye in the picture as given
    own : by (picture, direction name), a .npy array, an adversarial image or a folder of frames
    task : "adjustment", or "forced-choice", whose three pictures make the default `max_side` 400
    settings : other values for keys of study.toml's [protocol] and [viewing]
    """
    import jinja2

    if task not in TASKS:
        raise InputError(f"Unknown task {task!r}. {choices(task, TASKS)}")
    if task == "forced-choice" and max_side == FITS_A_LAPTOP:
        max_side = THREE_FIT_A_LAPTOP
    target, files = Path(folder).expanduser(), [Path(image) for image in images]
    names, eyes, own = unique_names(files), eyes or {}, own or {}
    if not files or not 1 <= max_side <= MAX_SIDE:
        raise InputError(f"A study needs a picture, and a max_side from 1 to {MAX_SIDE}.")
    for name in {*eyes, *(image for image, _ in own)} - set(names):
        raise InputError(f"No picture is named {name!r}. {choices(name, names)}")
    written = ["study.toml", "images", "stimuli", "guard.png", "consent.txt", "instructions.txt"]
    if taken := [name for name in written + ["directions"] * bool(own) if (target / name).exists()]:
        raise InputError(f"{target} already holds {listing(taken)}. Choose a new folder.")

    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch).resolve()
        (draft / "images").mkdir()
        templates = jinja2.Environment(keep_trailing_newline=True)  # TOML, so no HTML escaping
        templates.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)
        text = templates.from_string((TEMPLATES / "study.toml.jinja").read_text()).render(
            title=target.resolve().name,
            seed=seed,
            task=task,
            network=network,
            directions=list(directions),
            pictures=[
                _add_picture(draft, name, file, eyes.get(name, []), max_side)
                for name, file in zip(names, files, strict=True)
            ],
            own_directions=[_add_direction(draft, *key, Path(path)) for key, path in own.items()],
        )
        for key, value in (settings or {}).items():
            if not (line := re.search(rf"(?m)^{re.escape(key)} = (.*?)(  #.*)?$", text)):
                raise InputError(f"A new study.toml for this task has no key {key!r}.")
            text = text[: line.start(1)] + json.dumps(value) + text[line.end(1) :]
        (draft / "study.toml").write_text(text, encoding="utf-8")
        shutil.copyfile(DEFAULT_GUARD, draft / DEFAULT_GUARD.name)
        for key in ("consent", "instructions"):
            shutil.copyfile(default_text(key, task), draft / f"{key}.txt")
        try:
            freeze(draft, device)
        except InputError as error:
            message = str(error).replace(f"{draft / 'study.toml'}: ", "")
            raise InputError(message.replace(str(draft), str(target))) from None
        target.mkdir(parents=True, exist_ok=True)
        for entry in draft.iterdir():
            shutil.move(entry, target / entry.name)
    return target


def default_text(key: str, task: str) -> Path:
    """The file with the task's "consent" or "instructions"."""
    own = (key, task) == ("instructions", "forced-choice")
    return TEMPLATES / ("choice_instructions.txt" if own else f"{key}.txt")


def _add_picture(
    draft: Path, name: str, file: Path, eyes: Sequence[tuple[int, int]], max_side: int
) -> dict[str, Any]:
    given = read_image(file)
    picture = shrink(given, max_side)
    if picture.shape != given.shape:
        warn(f"{file} was shrunk to {picture.shape[1]} x {picture.shape[0]} to fit a screen.")
    (draft / "images" / f"{name}.png").write_bytes(to_png(picture))
    across, down = picture.shape[1] / given.shape[1], picture.shape[0] / given.shape[0]
    moved = [[int(x * across), int(y * down)] for x, y in eyes]
    return {"name": name, "file": f"images/{name}.png", "eyes": moved}


def _add_direction(draft: Path, image: str, name: str, source: Path) -> dict[str, str]:
    if not source.exists():
        raise InputError(f"{source}, given for the direction {name!r}, does not exist.")
    kind = "frames" if source.is_dir() else "array" if source.suffix == ".npy" else "adversarial"
    (draft / "directions").mkdir(exist_ok=True)
    number = len(list((draft / "directions").iterdir())) + 1
    copy = f"directions/{number}_{file_name(source.name)}"
    if kind == "frames":
        (draft / copy).mkdir()
        for frame in frames_in(source):
            shutil.copyfile(frame, draft / copy / frame.name)
    else:
        shutil.copyfile(source, draft / copy)
    return {"name": name, "image": image, kind: copy}
