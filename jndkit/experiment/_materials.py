"""What the browser client is given: its settings, its texts and packed rays."""

import hashlib
import json
import re
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from ..core import InputError, as_rgb, read_image, read_text
from ..stimuli import Ray, crafted_direction
from ..stimuli.protocol import GUARD
from ..stimuli.rays import MAX_STEPS, FrameRay
from ..study import Study
from ..study.recipe import DEFAULT_GUARD
from ..study.settings import Protocol
from .new import default_text

STATIC = Path(__file__).parent / "static"
PAGES = jinja2.Environment(loader=jinja2.FileSystemLoader(STATIC), autoescape=True)
_SCRIPTS = """dom storage pictures panel adjustment choice measuring procedure served standalone
    widget client"""
_WRAPPED = 70  # a line this long that goes on in lower case was broken by an editor

Key = tuple[str, str]


def script() -> str:
    """The client, as one module."""
    return "\n".join((STATIC / f"{name}.js").read_text("utf-8") for name in _SCRIPTS.split())


def last_scale(ray: Ray) -> int:
    return MAX_STEPS if ray.open_ended else int(ray.limit)


def pack(ray: Ray) -> bytes:
    """Deflated: the header's length, a JSON header, then origin and direction, or the frames."""
    _refuse_floats(ray)
    height, width = ray.origin.shape[:2]
    header: dict[str, Any] = {"width": width, "height": height, "limit": last_scale(ray)}
    if not ray.follows_rule and type(ray) is not FrameRay:  # the browser knows only those two
        ray = FrameRay(np.stack([as_rgb(ray.at(scale)) for scale in range(int(ray.limit) + 1)]))
        header["limit"] = ray.limit
    if isinstance(ray, FrameRay):
        header["steps"], arrays = ray.steps.tolist(), [ray.frames]
    else:
        arrays = [as_rgb(ray.origin), as_rgb(ray.direction).astype("<f8")]
    return _deflated(header, arrays)


def pack_original(ray: Ray) -> bytes:
    return _deflated({}, [as_rgb(ray.origin)])


def pack_choice(ray: Ray, scale: int, changed: str) -> bytes:
    """The left and the right picture less the original, modulo 256, which deflates well."""
    origin = as_rgb(ray.origin)
    change = as_rgb(ray.at(scale)) - origin
    header = {"width": origin.shape[1], "height": origin.shape[0]}
    name = {"original": hashlib.sha256(origin.tobytes()).hexdigest()[:16] + str(origin.shape)}
    sides = [change * (side == changed) for side in ("left", "right")]
    return _deflated(header | name, sides, level=1)


def _deflated(header: dict[str, Any], arrays: Sequence[np.ndarray], level: int = 6) -> bytes:
    text = json.dumps(header).encode()
    parts = [struct.pack("<I", len(text)), text, *map(np.ndarray.tobytes, arrays)]
    return zlib.compress(b"".join(parts), level)


def _refuse_floats(ray: Ray) -> None:
    if not ray.quantize:
        raise InputError("A screen shows 8-bit images, so people cannot answer a float ray.")


def practice_ray() -> Ray:
    """An easy change on a picture that no analysed trial uses."""
    picture = np.ascontiguousarray(read_image(DEFAULT_GUARD)[:, ::-1])
    return Ray(picture, crafted_direction(picture, "L_RGB_Box"))


def stimulus_keys(study: Study) -> list[Key]:
    return [*study.rays, *[(GUARD, GUARD)] * bool(study.guard)]


def order_of(trials: pd.DataFrame) -> list[tuple[str, str, int | None]]:
    """Image, direction and, where the schedule fixes it, scale."""
    scales = [None if np.isnan(s) else int(s) for s in trials.get("scale", [np.nan] * len(trials))]
    return list(zip(trials["image"], trials["direction"], scales, strict=True))


def limits_of(study: Study, keys: list[Key], trials: pd.DataFrame) -> dict[Key, int]:
    """The end of each ray. No scale in `trials` may lie past it."""
    limits = {}
    asked = trials.groupby(["image", "direction"])["scale"].max() if "scale" in trials else {}
    for image, direction in keys:
        ray = study.ray(image, direction)
        if (most := asked.get((image, direction), 0)) > last_scale(ray):
            raise InputError(
                f"study.toml: the protocol asks for the scale {most:g}, but {image}, {direction} "
                f"ends at {ray.limit:g}. Give each ray its own scales in protocol.pairs."
            )
        limits[image, direction] = int(ray.limit)
    return limits


def without_server(study: Study, trials: pd.DataFrame) -> tuple[list[dict[str, Any]], list[bytes]]:
    """Each trial with the number of its stimulus, and the stimuli. The first is the practice."""
    due = order_of(trials)
    used = {trial[:2] for trial in due}
    keys = [key for key in stimulus_keys(study) if key in used]
    limits = limits_of(study, keys, trials)  # of these alone: another ray may need a network
    numbers = {key: number for number, key in enumerate(keys, start=1)}
    order = [
        {"image": image, "direction": direction, "stimulus": numbers[image, direction]}
        | {"scale": scale, "limit": limits[image, direction]}
        for image, direction, scale in due
    ]
    return order, [pack(practice_ray()), *(pack(study.ray(*key)) for key in keys)]


def client_config(study: Study, protocol: Protocol, trials: pd.DataFrame) -> dict[str, Any]:
    """Nothing here names a direction, or tells the trials apart."""
    shown = trials[["image", "direction"]].drop_duplicates().itertuples(index=False)
    sizes = {key: study.ray(*key).origin.shape[1::-1] for key in map(tuple, shown)}
    others = [
        sizes.pop((GUARD, GUARD), None),
        protocol.practice and practice_ray().origin.shape[1::-1],
    ]
    same = """task practice steps_per_second min_screen contact decline_url magnification
        width_degrees distance_cm"""
    return protocol.model_dump(include=set(same.split())) | {
        "title": study.title,
        "consent": _paragraphs(study, protocol, "consent"),
        "instructions": _paragraphs(study, protocol, "instructions"),
        "measure_screen": protocol.measures_screen,
        "pixels_per_degree": study.viewing.pixels_per_degree,
        "trials": len(trials),
        "pause_ms": 300,
        "sizes": sorted(set(sizes.values())),
        "other_sizes": list(filter(None, others)),
        "largest": [max(size[axis] for size in sizes.values()) for axis in (0, 1)],
        "stimuli_hash": study.stimuli_hash,
    }


def _paragraphs(study: Study, protocol: Protocol, key: str) -> list[str]:
    """Blank lines part paragraphs, and a line that starts with a dash is an item of a list."""
    name = getattr(protocol, key)
    file = study.folder / name if study.folder and name else default_text(key, protocol.task)
    try:
        text = read_text(file, limit=1_000_000)
    except InputError as error:
        raise InputError(f"study.toml: protocol.{key}: {error}") from None
    text = re.sub(rf"(?<=.{{{_WRAPPED}}})\n[ \t]*(?=[a-zß-ÿ])", " ", text.strip())
    return [re.sub(r"(?m)^[-*] ", "• ", block) for block in re.split(r"\n\s*\n", text)]
