"""What the browser client is given: its settings, its texts and packed rays."""

import json
import re
import struct
import zlib
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from .._errors import InputError
from .._files import read_text
from .._pixels import as_rgb
from ..images import read_image
from ..stimuli import Ray, crafted_direction
from ..stimuli._protocol import GUARD
from ..stimuli._rays import MAX_STEPS, FrameRay
from ..study import Study
from ..study._new import TEMPLATES
from ..study._recipe import DEFAULT_GUARD

STATIC = Path(__file__).parent / "static"
PAGES = jinja2.Environment(loader=jinja2.FileSystemLoader(STATIC), autoescape=True)


def last_scale(ray: Ray) -> int:
    return MAX_STEPS if ray.open_ended else int(ray.limit)


def pack(ray: Ray) -> bytes:
    """Deflated: the header's length, a JSON header, then origin and direction, or the frames."""
    if not ray.quantize:
        raise InputError("A screen shows 8-bit images, so people cannot answer a float ray.")
    height, width = ray.origin.shape[:2]
    header: dict[str, Any] = {"width": width, "height": height, "limit": last_scale(ray)}
    if isinstance(ray, FrameRay):
        header["steps"], arrays = ray.steps.tolist(), [ray.frames]
    else:
        arrays = [as_rgb(ray.origin), as_rgb(ray.direction).astype("<f8")]
    text = json.dumps(header).encode()
    return zlib.compress(
        b"".join([struct.pack("<I", len(text)), text, *map(np.ndarray.tobytes, arrays)])
    )


def practice_ray() -> Ray:
    """An easy change on a picture that no analysed trial uses."""
    picture = np.ascontiguousarray(read_image(DEFAULT_GUARD)[:, ::-1])
    return Ray(picture, crafted_direction(picture, "L_RGB_Box"))


def stimulus_keys(study: Study) -> list[tuple[str, str]]:
    return [*study.rays, *[(GUARD, GUARD)] * bool(study.guard)]


def client_config(study: Study) -> dict[str, Any]:
    """Nothing here names a direction, or tells the trials apart."""
    protocol = study._protocol
    shapes = [study.ray(*key).origin.shape for key in stimulus_keys(study)]
    return {
        "title": study.title,
        "consent": _paragraphs(study, "consent", protocol.consent),
        "instructions": _paragraphs(study, "instructions", protocol.instructions),
        "practice": protocol.practice,
        "trials": len(study.trials()),
        "steps_per_second": protocol.steps_per_second,
        "pause_ms": 300,
        "min_screen": protocol.min_screen,
        "largest": [max(shape[axis] for shape in shapes) for axis in (1, 0)],
        "stimuli_hash": study._hash,
    }


def _paragraphs(study: Study, key: str, name: str | None) -> list[str]:
    """Blank lines part paragraphs, and a line that starts with a dash is an item of a list."""
    file = study._folder / name if study._folder and name else TEMPLATES / f"{key}.txt"
    try:
        text = read_text(file, limit=1_000_000)
    except InputError as error:
        raise InputError(f"study.toml: protocol.{key}: {error}") from None
    blocks = re.split(r"\n\s*\n", text.strip())
    joined = [re.sub(r"\s*\n\s*(?![-*•] |\d+[.)] |\s)", " ", block) for block in blocks]
    return [re.sub(r"(?m)^[-*] ", "• ", block) for block in joined]
