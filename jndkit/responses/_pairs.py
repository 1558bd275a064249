"""Same/different judgements, format 1: `participant, reference, image, different`."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from .._downloads import downloads, fetch, mirrored
from .._errors import InputError
from .._files import PathLike
from . import _cells
from ._sheets import Header

COLUMNS = ["participant", "reference", "image", "different"]

_GOEPFERT = "jangop/entropy-based-adversarials/77f07c3f7b80e05f8892f816254d15851a74d80e/Study"
# The commit pins the content; no file of the whole study has a known hash.
_GOEPFERT_TABLES = {
    "results.csv": "Results",
    "batch.csv": "Webpage/mturk/data",
    "groundtruth.csv": "Webpage/mturk/data",
}


def read_pairs(
    source: PathLike | pd.DataFrame, columns: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Read judgements: `participant, reference, image, different`, one row a trial.

    It takes the same files as `read_responses`. `reference` and `image` name pictures; files are
    looked for beside the table. `different` is true or false, or the word "different" or "same".
    """
    table = _cells.read_cells(source, Header(COLUMNS, [], columns))
    tidy = table.assign(
        **{name: _cells.names(table, name) for name in COLUMNS[:3]},
        different=_cells.flags(table, "different", False, different=True, same=False),
    )
    tidy = tidy[COLUMNS + [name for name in tidy.columns if name not in COLUMNS]]
    if isinstance(source, pd.DataFrame):
        tidy.attrs["folder"] = source.attrs.get("folder", ".")
    else:
        path = Path(source).expanduser().resolve()
        tidy.attrs["folder"] = str(path if path.is_dir() else path.parent)
    return tidy


def _goepfert_folder() -> Path | None:
    """Where the Goepfert et al. study is on this machine, if it is."""
    fetched = downloads("goepfert2019")
    return mirrored("goepfert2019-sample") or (fetched if (fetched / "complete").exists() else None)


def goepfert_pairs(folder: PathLike | None = None, download: bool = False) -> pd.DataFrame:
    """The judgements of Goepfert et al., "Adversarial attacks hidden in plain sight".

    People saw each original beside itself (`method` NONE) and beside two attacks. The data have no
    licence, so they are read from `folder`, from `JNDKIT_MIRROR`, or downloaded on request.
    """
    found = Path(folder).expanduser() if folder else _goepfert_folder()
    if found is None and not download:
        raise InputError(
            "The judgements of Goepfert et al. are not on this machine. Run `jndkit fetch "
            "--download`, or set JNDKIT_MIRROR."
        )
    root = found or downloads("goepfert2019")
    for name, path in _GOEPFERT_TABLES.items():
        if found is None:
            fetch(f"{_GOEPFERT}/{path}/{name}", root / name, None)
        if not (root / name).is_file():
            raise InputError(
                f"{root} has no {name}. Expected {', '.join(_GOEPFERT_TABLES)} and images/."
            )
    results, batch, truth = (pd.read_csv(root / name) for name in _GOEPFERT_TABLES)
    first, second = (batch[side].str.rsplit("/", n=1).str[-1] for side in ("image_a", "image_b"))
    kind = truth["image_a_is_original"]
    original, attack = first.where(kind != 0, second), second.where(kind != 0, first)
    table = pd.DataFrame(
        {
            "participant": results["user_id"].astype(str),
            "reference": original[results["id"]].to_numpy(),
            "image": attack[results["id"]].to_numpy(),
            "different": results["y"] == 1,
            "method": results["method"],
            "duration_ms": results["t"],
        }
    )
    # The study stores an original twice. One name for it lets its three pairs be grouped.
    copies = table[table["method"] == "NONE"]
    for pair in set(zip(copies["reference"], copies["image"], strict=True)):
        kept, twin = sorted(pair, key=lambda name: name not in set(original[kind != -1]))
        table[["reference", "image"]] = table[["reference", "image"]].replace(twin, kept)
    if found is None:
        for name in sorted({*table["reference"], *table["image"]}):
            fetch(f"{_GOEPFERT}/Webpage/mturk/data/{name}", root / "images" / name, None)
        (root / "complete").touch()
    table.attrs["folder"] = str((root / "images").resolve())
    return table
