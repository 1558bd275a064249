"""Auditing a classifier: a candidate pair for each picture, a table and a report."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from .._errors import InputError, warn
from .._files import PathLike, unique_names, write_atomic
from .._pixels import shrink, to_png
from ..images import read_image
from ..measures._registry import Request, requested
from ..networks import Network, load_network
from ..reporting import _html, number
from ..reporting._run import versions
from ..reporting._tables import Printed
from ..responses._sheets import to_csv
from ..scoring import distance
from ..stimuli import project
from ..study import Viewing, new_study
from ..study._new import FITS_A_LAPTOP
from ..study._recipe import MAX_SIDE
from ..visibility import visibility_map
from ._search import least_visible

_COLUMNS = [
    *(
        "image",
        "status",
        "label",
        "name",
        "probability",
        "new_label",
        "new_name",
        "new_probability",
    ),
    *("measure", "distance", "budget", "linf", "l2", "original_file", "candidate_file"),
]
_NOTE = (
    "Nobody has judged these pairs, so each is only a candidate. The search aims at whatever the "
    "measure misses: look for yourself, or serve the candidates as a study."
)


def audit(
    images: Sequence[PathLike],
    out: PathLike,
    network: Any = "auto",
    measure: Request = "visibility",
    budget: float | None = None,
    *,
    steps: int = 80,
    max_side: int = FITS_A_LAPTOP,
    viewing: Viewing | None = None,
    device: str = "auto",
    progress: bool = False,
) -> pd.DataFrame:
    """Write `pairs/`, `audit.csv` and `report.html` into `out`, and return the table.

    A picture's `status` is "candidate", "over budget" or "no label change". The budget is by
    default 1 for `visibility`, and none for other measures. Labels are those of the saved files.
    """
    [(name, request)] = requested([measure]).items()
    budget = 1 if budget is None and request == "visibility" else budget
    if not images or max_side < 1 or (budget is not None and not budget > 0):
        raise InputError("An audit needs a picture, a positive max_side, and any budget above 0.")
    folder, files, viewing = Path(out).expanduser(), list(map(Path, images)), viewing or Viewing()
    for file in files:  # a bad last file should not cost the whole search
        if file.resolve().parent == (folder / "pairs").resolve():
            raise InputError(f"{file} lies where the audit writes. Choose another --out.")
        if max(read_image(file).shape[:2]) > max_side:
            warn(f"{file} is shrunk to {max_side} pixels a side for the search.")
    classifier, rows = load_network(network, device), []
    for image, file in zip(
        unique_names(files), tqdm(files, "Searching", disable=not progress), strict=True
    ):
        row: dict[str, Any] = {
            "image": image,
            "status": "no label change",
            "measure": name,
            "budget": budget,
        }
        original = _saved(shrink(read_image(file), max_side), folder, row, "original", classifier)
        found = least_visible(original, classifier, request, steps, viewing)
        if found is not None:
            candidate = _saved(found, folder, row, "candidate", classifier)
            for column, how in {"distance": request, "linf": "linf", "l2": "l2"}.items():
                row[column] = distance(
                    original, candidate, how, network=classifier, viewing=viewing
                )
            if row["new_label"] != row["label"]:
                row["status"] = (
                    "over budget" if budget and row["distance"] > budget else "candidate"
                )
        rows.append(row)
    table = pd.DataFrame(rows, columns=_COLUMNS).assign(network=classifier.name)
    write_atomic(folder / "audit.csv", to_csv(table))
    write_atomic(folder / "report.html", _report(table, folder, viewing))
    return table


def _saved(
    image: np.ndarray, folder: Path, row: dict[str, Any], role: str, network: Network
) -> np.ndarray:
    """Write the image, read it back, and enter that file's label in `row`."""
    row[f"{role}_file"] = f"pairs/{row['image']}_{role}.png"
    write_atomic(folder / row[f"{role}_file"], to_png(image))
    saved, new = read_image(folder / row[f"{role}_file"]), "new_" * (role == "candidate")
    row[f"{new}label"], row[f"{new}probability"] = network.classify(saved)
    row[f"{new}name"] = network.class_name(row[f"{new}label"])
    return saved


def _report(table: pd.DataFrame, folder: Path, viewing: Viewing) -> str:
    brief = table[
        ["image", "status", "name", "new_name", "measure", "distance", "budget", "linf", "network"]
    ]
    html = _html.table_html(
        Printed(brief, "The result for each picture."), len(table), len(table), "audit.csv"
    )
    summary = [{"kind": "warning", "text": _NOTE}, {"kind": "table", "html": html, "long": False}]
    sections: list[dict[str, Any]] = [{"title": "Summary", "items": summary}]
    for row in table.dropna(subset="candidate_file").itertuples():
        first, second = (
            read_image(folder / row.original_file),
            read_image(folder / row.candidate_file),
        )
        gain, seen = 127 // row.linf, visibility_map(first, second, viewing.pixels_per_degree)
        shown = {
            f"Original: {row.name}, {row.probability:.0%}": first,
            f"Changed: {row.new_name}, {row.new_probability:.0%}": second,
            f"The change, times {max(gain, 1):g}": project(
                128 + max(gain, 1) * (second - first.astype(float))
            ),
            f"Where it shows; white is visibility {number(seen.max())}": project(
                255 * seen / seen.max()
            ),
        }
        pictures = [(_html.png_address(to_png(image)), text) for text, image in shown.items()]
        item = {"kind": "pictures", "pictures": pictures}
        sections.append({"title": f"{row.image}: {row.status}", "items": [item]})
    provenance = {
        "network": table["network"].iloc[0],
        "viewing": viewing.model_dump(),
        "versions": versions(),
    }
    return _html.report_html("Audit: candidate Doppelgangers", sections, provenance)


def candidate_study(audited: PathLike, folder: PathLike) -> Path:
    """Turn an audit's candidates into a study to serve.

    On the direction `candidate`, scale 1 is the candidate itself and each step adds the change once
    more, so a threshold above 1 means that it went unseen. Two of the paper's directions stand
    beside it, for kappa.
    """
    source = Path(audited)
    table = pd.read_csv(source / "audit.csv", dtype=str, keep_default_na=False).query(
        "status == 'candidate'"
    )
    if table.empty:
        raise InputError(f"{source / 'audit.csv'} holds no candidate to make a study of.")
    with tempfile.TemporaryDirectory() as scratch:
        files, own = [], {}
        for row in table.itertuples():
            first, second = (
                read_image(source / row.original_file),
                read_image(source / row.candidate_file),
            )
            name = Path(row.original_file).name.removesuffix("_original.png")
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
