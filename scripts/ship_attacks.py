"""Run the attacks of the bundled study, and store their images with their hashes.

    python scripts/ship_attacks.py timm/inception_v3.tv_in1k

Another processor gives other images, and so other tables: follow this with `make figures`.
"""

import json
import sys

from jndkit.core import DATA, sha256, write_atomic
from jndkit.core.pixels import to_png
from jndkit.stimuli.directions import ADVERSARIAL
from jndkit.study.recipe import Recipe
from jndkit.study.settings import read_settings


def main(network: str) -> None:
    folder = DATA / "sen2020"
    recipe = Recipe(folder, read_settings(folder / "study.toml"), network, "cpu", recompute=True)
    hashes = {}
    target = folder / "attacks" / network.rpartition("/")[2]
    for image, direction in recipe.settings.rays:
        if direction in ADVERSARIAL:
            file = target / f"{image}_{direction}.png"
            write_atomic(file, to_png(recipe.attack(image, direction)))
            hashes[file.name] = sha256(file)
    manifest = {"network": network, "sha256": hashes, "recipe": recipe.ingredients()}
    write_atomic(target / "manifest.json", json.dumps(manifest, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
