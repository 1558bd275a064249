"""The rays that notebook 01 added or changed, as a file for the later notebooks."""

import io
import json
from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from ..core import InputError
from ..stimuli import Ray
from ..stimuli.protocol import GUARD
from ..study import Study
from ..study.folder import FolderStudy

FILE = "stimuli/rays.npz"
Key = tuple[str, str]  # a ray's picture and direction


def edited(study: Study, pictures: Iterable[tuple[str, Mapping[str, Ray]]]) -> dict[Key, Ray]:
    """Of each picture's rays, those that the study lacks or has otherwise."""
    found = {}
    for image, rays in pictures:
        for direction, ray in rays.items():
            if not _is_the_studys(study, (image, direction), ray):
                _check(study, (image, direction), ray)
                found[image, direction] = ray
    return found


def _is_the_studys(study: Study, key: Key, ray: Ray) -> bool:
    if key not in study.rays:
        return False
    own = study.rays[key]
    return own.digest == ray.digest and _settings(own) == _settings(ray)


def _check(study: Study, key: Key, ray: Ray) -> None:
    image, direction = key
    if type(ray) is not Ray or ray.viewing:
        raise InputError(
            f"{image}, {direction} must be a plain jk.Ray with no viewing of its own. Other rays "
            "belong in study.toml, as own_directions."
        )
    # Response files are matched without regard to letter case.
    others = [GUARD, *(name for name in study.directions if name != direction)]
    if direction.casefold() in [name.casefold() for name in others]:
        raise InputError(f"The direction name {direction!r} is taken. Choose another.")


def packed(rays: dict[Key, Ray]) -> bytes:
    """The rays as an `.npz` file. Its array `listing` has each ray's name and settings, as JSON."""
    listing = [[key, _settings(ray)] for key, ray in rays.items()]
    arrays = {"listing": np.array(json.dumps(listing))}
    for number, ray in enumerate(rays.values()):
        arrays[f"origin{number}"] = ray.origin
        arrays[f"direction{number}"] = ray.direction
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def applied(study: FolderStudy, content: bytes) -> FolderStudy:
    """The study with the `packed` rays. Each is unpacked when it is asked for."""
    arrays = np.load(io.BytesIO(content))

    def unpack(number: int, settings: dict) -> Ray:
        return Ray(arrays[f"origin{number}"], arrays[f"direction{number}"], **settings)

    makers = {}
    for number, (key, settings) in enumerate(json.loads(str(arrays["listing"]))):
        makers[tuple(key)] = partial(unpack, number, settings)
    return study._with_rays(makers)


def _settings(ray: Ray) -> dict[str, float]:
    limit = np.asarray(ray.limit).item()  # JSON takes no NumPy number
    return {"quantize": bool(ray.quantize), "limit": limit, "open_ended": bool(ray.open_ended)}
