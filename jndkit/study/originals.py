"""A study's pictures, with what notebook 01 needs to make the paper's directions on them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from .folder import FolderStudy


@dataclass(frozen=True, eq=False)
class Original:
    """One picture of a study.

    Attributes
    ----------
    pixels : height x width x 3, in 0-255
    eyes : the (x, y) centres that study.toml lists
    directions : those of the paper's ten that the study has on this picture
    attacks : gives the image that each attack made of it, by the attack's name
    """

    name: str
    pixels: np.ndarray
    eyes: list[tuple[int, int]]
    directions: list[str]
    attacks: Callable[[], dict[str, np.ndarray]]


def originals(study: FolderStudy) -> Iterator[Original]:
    """One at a time, so that memory does not grow with the number of pictures."""
    eyes = {picture.name: picture.eyes for picture in study.settings.images}
    for image in study.images:
        present = [direction for name, direction in study.rays if name == image]
        yield Original(
            name=image,
            pixels=study.ray(image, present[0]).origin,
            eyes=eyes.get(image, []),
            directions=[name for name in present if name in study.settings.directions],
            attacks=partial(study.attack_images, image),
        )
