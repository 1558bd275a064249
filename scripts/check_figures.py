"""Compare a fresh run's tables with the committed ones. It fails if any differs past its tolerance.

python scripts/check_figures.py results figures [--paper]

With --paper, only the tables that `make paper` writes are compared.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

# Relative tolerances. Networks and models of vision compute in float32, which each processor
# rounds in its own way, and kappa divides by the distance of a one-value change.
FLOAT64, FLOAT32 = 1e-6, 2e-2
OPTIMISED = 1e-3  # where lifelines' optimiser stops
EXACT_MEASURES = ("l0", "l1", "l2", "l3", "linf", "emd", "ssim")
SKIPPED_COLUMNS = ("ms_per_image",)  # timings
PAPER_FOLDERS = ("sen2020", "doppelgangers")
BEYOND_THE_PAPERS = ("paper_", "doppelgangers_", "fooling_")  # in those folders


def tolerances(folder: str, table: pd.DataFrame, column: str) -> np.ndarray:
    """For each row. The five stages name the measure in a row or in a column's heading."""
    if folder not in ("sen2020", "modelfest"):
        return np.full(len(table), FLOAT32)
    if "dnn" in column or column == "probability":
        return np.full(len(table), FLOAT32)
    if column in ("lognormal", "sigma") and "kaplan_meier" in table:
        return np.full(len(table), OPTIMISED)
    measure = table.get("measure", pd.Series(column, table.index))
    deep = ("measure" in table) & ~measure.isin(EXACT_MEASURES)
    return np.where(deep, FLOAT32, FLOAT64)


def faults(folder: str, new: pd.DataFrame, old: pd.DataFrame) -> list[str]:
    if len(new) != len(old) or set(old) - set(new):
        return [f"{len(new)} rows and {new.shape[1]} columns, for {len(old)} and {old.shape[1]}"]
    found = []
    for column in old.columns.difference(SKIPPED_COLUMNS):
        if old[column].dtype.kind in "if" and new[column].dtype.kind in "if":
            allowed = tolerances(folder, old, column)
            same = np.isclose(new[column], old[column], allowed, 1e-12, equal_nan=True)
        else:
            same = new[column].fillna("") == old[column].fillna("")
        if not same.all():
            row = int(np.argmin(same))
            example = f"row {row + 2} has {new[column][row]} for {old[column][row]}"
            found.append(f"{column}: {(~same).sum()} of {len(old)} differ; {example}")
    return found


def main(results: Path, gallery: Path, paper: bool = False) -> int:
    files, differing = sorted(gallery.glob("*/tables/*.csv")), 0
    if paper:
        files = [file for file in files if file.parts[-3] in PAPER_FOLDERS]
        files = [file for file in files if not file.name.startswith(BEYOND_THE_PAPERS)]
    for file in files:
        name, found = file.relative_to(gallery), ["the run has not written it"]
        if (results / name).exists():
            found = faults(name.parts[0], pd.read_csv(results / name), pd.read_csv(file))
        differing += bool(found)
        for fault in found:
            print(f"{name}: {fault}")
    print(f"{len(files) - differing} of {len(files)} tables agree.")
    return int(differing > 0 or not files)


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:3]), paper="--paper" in sys.argv))
