"""An audit's candidates, as a study that people can answer."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from ..core import InputError, PathLike, read_image, write_atomic
from ..core.display import Display
from ..core.pixels import to_png
from ..experiment.new import new_study
from ..experiment.of_pairs import pair_study
from ..study.recipe import MAX_SIDE


def candidate_study(audited: PathLike, folder: PathLike, *, pairs: Display | None = None) -> Path:
    """Turn an audit's candidates into a study to serve.

    On the direction `candidate`, scale 1 is the candidate itself and each step adds the change once
    more, so a threshold above 1 means that it went unseen. Two of the paper's directions stand
    beside it, for kappa. With a display for `pairs`, it is a forced choice on the pairs alone.
    """
    source = Path(audited)
    table = pd.read_csv(source / "audit.csv", dtype=str, keep_default_na=False).query(
        "status == 'candidate'"
    )
    if table.empty:
        raise InputError(f"{source / 'audit.csv'} holds no candidate to make a study of.")
    names = [Path(file).name.removesuffix("_original.png") for file in table["original_file"]]
    found = (
        (name, "candidate", read_image(source / first), read_image(source / second))
        for name, first, second in zip(
            names, table["original_file"], table["candidate_file"], strict=True
        )
    )
    if pairs:
        return pair_study(folder, found, pairs)
    with tempfile.TemporaryDirectory() as scratch:
        files, own = [], {}
        for name, _, first, second in found:
            files.append(Path(scratch) / f"{name}.png")
            write_atomic(files[-1], to_png(first))
            own[name, "candidate"] = Path(scratch) / f"{name}.npy"
            np.save(own[name, "candidate"], second.astype(np.int16) - first)
        beside = ["M_RGB_Box", "X_RGB_Box"]
        return new_study(
            folder,
            files,
            directions=beside,
            own=own,
            network=table["network"].iloc[0],
            max_side=MAX_SIDE,
        )
