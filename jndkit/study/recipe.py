"""Making a study's rays from its settings and source files."""

from __future__ import annotations

import functools
import io
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core import DATA, InputError, first_line, read_bytes, read_image, read_text, sha256
from ..core.network_names import without_auto
from ..stimuli import adversarial_ray, crafted_direction, fgsm, pgd
from ..stimuli.directions import ADVERSARIAL
from ..stimuli.protocol import guard_ray
from ..stimuli.rays import FrameRay, Ray
from .settings import Guard, OwnDirection, Settings

if TYPE_CHECKING:
    from ..networks import Network

MAX_SIDE = 2048
MAX_FRAME_VALUES = 120_000_000
DEFAULT_GUARD = DATA / "sen2020" / "guard.png"


class Recipe:
    def __init__(
        self, folder: Path, settings: Settings, network: Any, device: str, recompute: bool = False
    ) -> None:
        self.folder, self.settings = folder, settings
        self._network, self._device, self._recompute = network, device, recompute
        self._pictures = {p.name: (n, p) for n, p in enumerate(settings.images, start=1)}
        self._own = {(o.image, o.name): (n, o) for n, o in enumerate(settings.own_directions, 1)}
        self._read = functools.lru_cache(maxsize=4)(self._read_picture)
        # An attack takes seconds, and the disk cache may be off.
        self.attack = functools.lru_cache(maxsize=32)(self._run_attack)

    def attacker(self) -> str | None:
        """The name of the network behind the attack directions, if there are any."""
        if not set(self.settings.directions) & set(ADVERSARIAL):
            return None
        if isinstance(self._network, str):
            return without_auto(self._network)
        return self._victim.name

    def ray(self, image: str, direction: str) -> Ray:
        number, picture = self._pictures[image]
        origin = self._at_key(f"images[{number}].file", self._read, self.folder / picture.file)
        if (image, direction) in self._own:
            number, own = self._own[image, direction]
            return self._at_key(f"own_directions[{number}]", self._own_ray, origin, own)
        if direction in ADVERSARIAL:
            return adversarial_ray(origin, self.attack(image, direction))
        recipe = origin, direction, self.settings.seed, picture.eyes
        return Ray(origin, self._at_key(f"images[{number}].eyes", crafted_direction, *recipe))

    def guard_ray(self) -> Ray:
        guard = self.settings.guard or Guard()
        file = self.folder / guard.file if guard.file else DEFAULT_GUARD
        picture = self._at_key("guard.file", self._read, file)
        return guard_ray(picture, guard.onset, self.settings.seed)

    def ingredients(self) -> dict[str, Any]:
        """All that decides the stimuli, as JSON. Frozen stimuli keep it, to notice later edits."""
        settings, guard = self.settings, self.settings.guard

        def content(key: str, name: str | None) -> list[str]:
            if name is None:
                return []
            path = self.folder / name
            return [self._at_key(key, sha256, f) for f in (frames_in(path) or [path])]

        return {
            "seed": settings.seed,
            "network": settings.network if set(settings.directions) & set(ADVERSARIAL) else None,
            "directions": settings.directions,
            "images": [
                [p.name, content(f"images[{n}].file", p.file), [*map(list, p.eyes)], p.target]
                for n, p in self._pictures.values()
            ],
            "own_directions": [
                [o.image, o.name, o.limit]
                + [content(f"own_directions[{n}]", f) for f in (o.array, o.adversarial, o.frames)]
                for n, o in self._own.values()
            ],
            "guard": guard and [guard.trials, guard.onset, content("guard.file", guard.file)],
        }

    @functools.cached_property
    def _victim(self) -> Network:
        from ..networks import load_network

        return load_network(self._network, self._device)

    @functools.cached_property
    def _shipped(self) -> dict[str, tuple[Path, str]]:
        """The attack images in `attacks/` that this very recipe made, with their hashes.

        PGD's 40 steps amplify rounding, so another processor would give other images.
        """
        for file in [] if self._recompute else self.folder.glob("attacks/*/manifest.json"):
            made = json.loads(read_text(file))
            if (made["network"], made["recipe"]) == (self.attacker(), self.ingredients()):
                return {name: (file.parent / name, known) for name, known in made["sha256"].items()}
        return {}

    def _run_attack(self, image: str, direction: str) -> np.ndarray:
        if shipped := self._shipped.get(f"{image}_{direction}.png"):
            file, known_hash = shipped
            if sha256(file) != known_hash:
                raise InputError(f"{file} differs from the shipped attack. Restore it from a copy.")
            return read_image(file)
        number, picture = self._pictures[image]
        origin, network = self._read(self.folder / picture.file), self._victim
        if direction == "FGSM":
            return fgsm(origin, network)
        recipe = origin, network, picture.target, self.settings.seed
        return self._at_key(f"images[{number}].target", pgd, *recipe)

    def _own_ray(self, origin: np.ndarray, own: OwnDirection) -> Ray:
        if own.array is not None:
            direction = _read_array(self.folder / own.array)
            if direction.ndim == 2:
                direction = np.repeat(direction[..., None], 3, axis=2)
            return Ray(origin, direction, limit=own.limit)
        if own.adversarial is not None:
            return adversarial_ray(origin, self._like(origin, self.folder / own.adversarial))
        files = frames_in(self.folder / str(own.frames))
        if not files or len(files) * origin.size > MAX_FRAME_VALUES:
            raise InputError(
                f"{own.frames} holds {len(files)} frames. Expected a folder of 1 to "
                f"{MAX_FRAME_VALUES // origin.size} pictures at this size."
            )
        frames = [self._like(origin, file) for file in files]
        # People often save the untouched original as the first frame.
        start = int(np.array_equal(frames[0], origin))
        if np.array_equal(frames[-1], origin):
            raise InputError(
                f"{files[-1]}, the last frame, equals the original. Name the frames so that the "
                "change grows with their numbers."
            )
        return FrameRay(np.stack([origin, *frames[start:]]))

    def _like(self, origin: np.ndarray, file: Path) -> np.ndarray:
        image = self._read_picture(file)
        if image.shape != origin.shape:
            raise InputError(
                f"{file} is {image.shape[1]} x {image.shape[0]}, but its original is "
                f"{origin.shape[1]} x {origin.shape[0]}. Make it from the study's own picture."
            )
        return image

    @staticmethod
    def _read_picture(file: Path) -> np.ndarray:
        image = read_image(file)
        if max(image.shape) > MAX_SIDE:
            raise InputError(
                f"{file} is {image.shape[1]} x {image.shape[0]}, and a study's pictures may have "
                f"at most {MAX_SIDE} pixels a side. Shrink it."
            )
        return image

    def _at_key(self, key: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except InputError as error:
            raise InputError(f"{self.folder / 'study.toml'}: {key}: {error}") from None


def frames_in(folder: Path) -> list[Path]:
    """A folder's files in the order of their numbers: 2 before 10, and 0.25 before 0.5."""

    def numbers_first(file: Path) -> list[Any]:
        parts = re.split(r"(\d+(?:\.\d+)?)", file.stem.casefold())
        return [float(part) if index % 2 else part for index, part in enumerate(parts)]

    if not folder.is_dir():
        return []
    litter = (".db", ".ini", ".txt", ".md")
    files = [f for f in folder.iterdir() if f.is_file() and not f.name.startswith(".")]
    return sorted((f for f in files if f.suffix.lower() not in litter), key=numbers_first)


def _read_array(file: Path) -> np.ndarray:
    raw = read_bytes(file)
    try:
        return np.lib.format.read_array(io.BytesIO(raw), allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise InputError(
            f"{file} is no NumPy array ({first_line(error)}). Save it with numpy.save."
        ) from None
