"""Auditing a classifier: a candidate pair for each picture, a table and a report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ..core import InputError, PathLike, Viewing, read_image, to_csv, warn, write_atomic
from ..core.files import unique_names
from ..core.pixels import shrink, to_png
from ..experiment.new import FITS_A_LAPTOP
from ..measures.requests import Request, requested
from ..networks import Network, load_network
from ..reporting import html
from ..reporting.folder import versions
from ..scoring import distance
from . import least_visible
from .reports import views

_COLUMNS = ["image", "status", "label", "name", "probability"]
_COLUMNS += ["new_label", "new_name", "new_probability", "measure", "distance", "budget"]
_COLUMNS += ["linf", "l2", "original_file", "candidate_file"]
_TITLE = "Audit: candidate Doppelgangers"
BRIEF = ["image", "status", "name", "new_name", "measure", "distance", "linf", "network"]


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
        found = least_visible(original, classifier, request, steps, viewing, budget=budget)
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
    write_atomic(folder / "report.html", _report(table, folder, viewing, classifier))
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


def _report(table: pd.DataFrame, folder: Path, viewing: Viewing, network: Network) -> str:
    pictures = {
        f"{row.image}: {row.status}": _pictures(row, folder, viewing)
        for row in table.dropna(subset="candidate_file").itertuples()
    }
    summary = html.table_html(
        table[[*BRIEF, "budget"]], "The result for each picture.", len(table), "audit.csv"
    )
    provenance: dict[str, Any] = {"network": network.name, "network_settings": network.settings}
    provenance |= {"viewing": dict(viewing), "versions": versions()}
    return html.page(
        "audit",
        "jndkit.audit",
        title=_TITLE,
        summary=summary,
        pictures=pictures,
        provenance=provenance,
    )


def _pictures(row: Any, folder: Path, viewing: Viewing) -> dict[str, str]:
    pair = read_image(folder / row.original_file), read_image(folder / row.candidate_file)
    before = f"Original: {row.name}, {row.probability:.0%}"
    return views(*pair, viewing, (before, f"Changed: {row.new_name}, {row.new_probability:.0%}"))
