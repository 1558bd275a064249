"""Try the DNN claims of Sen et al. on their own photographs, under each plausible reading.

    python scripts/try_dnn_claims.py [NETWORK]

The paper names neither its weights nor its preprocessing. This prints every reading that was tried,
and chooses none. It needs the photographs (`jndkit fetch --download`), and takes some minutes.
"""

import sys

import numpy as np
import pandas as pd

import jndkit as jk
from jndkit.analysis import paper
from jndkit.networks import Network, load_network
from jndkit.scoring import label_ladder
from jndkit.stimuli import adversarial_ray, crafted_direction, pgd

PREPROCESSING = {
    "-1 to 1 (the weights' own)": {},
    "ImageNet's mean and std": {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    "0 to 1": {"mean": 0, "std": 1},
    "-1 to 1, resized to 224": {"size": 224},
}
BOX_SCALES = [0, 8, 12, 16, 20, 24, 28, 35, 48, 64, 96, 128]
DOT_SCALES = [25, 50, 128]
DOT_SEEDS = [0, 1, 2]
CLEAVER = 499


def labels_along_box(cat: np.ndarray, network: Network, rows: int, columns: int) -> str:
    ray = paper.box_ray(cat, rows, columns)
    return ", ".join(label_ladder(ray, network, BOX_SCALES)["name"].unique())


def dots(macaw: np.ndarray, network: Network) -> dict[str, str]:
    """The range of dnn_l2 over some draws of the dots, whose places the paper does not give."""
    draws = []
    for seed in DOT_SEEDS:
        ray = jk.Ray(macaw, crafted_direction(macaw, "M_Red_Dot", seed))
        draws.append(jk.ladder(ray, "dnn_l2", DOT_SCALES, network=network)["dnn_l2"])
    by_scale = pd.concat(draws, axis=1)
    return {
        f"M_Red_Dot at {scale}": f"{row.min():.2f} to {row.max():.2f}"
        for scale, row in by_scale.iterrows()
    }


def along_pgd(macaw: np.ndarray, network: Network) -> str:
    """dnn_l2 at the scale whose 2-norm is nearest to the median that the paper prints."""
    medians = paper.published_medians().set_index(["direction", "measure"])["published"]
    ray = adversarial_ray(macaw, pgd(macaw, network, CLEAVER))
    scale = (jk.ladder(ray, "l2")["l2"] - medians["PGD", "l2"]).abs().idxmin()
    return f"{jk.distance(macaw, ray.at(scale), 'dnn_l2', network=network):.1f}"


def main(name: str = "auto") -> None:
    photographs = paper.original_photographs()
    if photographs is None:
        sys.exit("The paper's photographs are missing. Run `jndkit fetch --download`.")
    found = {}
    for reading, settings in PREPROCESSING.items():
        network = load_network(name, **settings)
        column = {}
        for image, photograph in photographs.items():
            label, probability = network.classify(photograph)
            column[image] = f"{network.class_name(label)} ({probability:.2f})"
        column["cat, 8 x 12 box"] = labels_along_box(photographs["cat"], network, 8, 12)
        column["cat, 12 x 8 box"] = labels_along_box(photographs["cat"], network, 12, 8)
        column |= dots(photographs["macaw"], network)
        column["PGD at the printed 2-norm"] = along_pgd(photographs["macaw"], network)
        found[reading] = column
    print(pd.DataFrame(found).to_markdown())


if __name__ == "__main__":
    main(*sys.argv[1:])
