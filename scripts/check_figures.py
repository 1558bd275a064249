"""Compare a fresh run with the committed gallery. It fails if a table or a page differs.

python scripts/check_figures.py results figures [--paper]

With --paper, only the tables that `make paper` writes are compared.
"""

import math
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pages
import pandas as pd
from gallery import PAGES, Gallery

# Relative tolerances. Networks and models of vision compute in float32, which each processor
# rounds in its own way, and kappa divides by the distance of a one-value change.
FLOAT64 = 1e-6
FLOAT32 = 2e-2
OPTIMISED = 1e-3  # where lifelines' optimiser stops
EXACT_MEASURES = ("l0", "l1", "l2", "l3", "linf", "emd", "ssim")
NEGLIGIBLE = 1e-12  # absolute
PAPER_FOLDERS = ("sen2020", "doppelgangers")
BEYOND_THE_PAPERS = ("paper_", "doppelgangers_", "fooling_")  # in those folders
# Training and attacks amplify rounding, so each processor gives these pages other outputs: from the
# given words to the end of the page.
BY_PROCESSOR = {
    "08_doppelgangers": "least_visible",
    "10_visibility": "blind_spot(",
    "11_attacks": "```python",
}
NUMBER = r"(?<![\w.])(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)"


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
    for column in old.columns.difference(pages.TIMINGS):
        if old[column].dtype.kind in "if" and new[column].dtype.kind in "if":
            allowed = tolerances(folder, old, column)
            same = np.isclose(
                new[column], old[column], rtol=allowed, atol=NEGLIGIBLE, equal_nan=True
            )
        else:
            same = new[column].fillna("") == old[column].fillna("")
        if not same.all():
            row = int(np.argmin(same))
            example = f"row {row + 2} has {new[column][row]} for {old[column][row]}"
            found.append(f"{column}: {(~same).sum()} of {len(old)} differ; {example}")
    return found


def check_tables(results: Path, gallery: Path, paper: bool = False) -> bool:
    """Print what differs, and return whether all agree."""
    files = sorted(gallery.glob("*/tables/*.csv"))
    if paper:
        files = [file for file in files if file.parts[-3] in PAPER_FOLDERS]
        files = [file for file in files if not file.name.startswith(BEYOND_THE_PAPERS)]
    agreeing = 0
    for file in files:
        name = file.relative_to(gallery)
        found = ["the run has not written it"]
        if (results / name).exists():
            found = faults(name.parts[0], pd.read_csv(results / name), pd.read_csv(file))
        for fault in found:
            print(f"{name}: {fault}")
        if not found:
            agreeing += 1
    print(f"{agreeing} of {len(files)} tables agree.")
    return agreeing == len(files) > 0


def page_fault(name: str, new: str, old: str) -> str:
    """How a committed page differs from a fresh one. It is empty if they agree."""
    if pages.without_outputs(new) != pages.without_outputs(old):
        return "its text or code is not the notebook's"
    if name in BY_PROCESSOR:
        new = new.partition(BY_PROCESSOR[name])[0]
        old = old.partition(BY_PROCESSOR[name])[0]
    new_lines = new.splitlines()
    old_lines = old.splitlines()
    for new_line, old_line in zip(new_lines, old_lines, strict=False):
        if not lines_agree(new_line, old_line):
            return f"the run has\n    {new_line}\n  where the page has\n    {old_line}"
    if len(new_lines) != len(old_lines):
        return f"the run has {len(new_lines)} lines, for {len(old_lines)}"
    return ""


def lines_agree(new: str, old: str) -> bool:
    """Words must be equal. A page does not tell which numbers are float32, so all may be."""
    new_parts = re.split(NUMBER, new)  # words and numbers in turn
    old_parts = re.split(NUMBER, old)
    if new_parts[::2] != old_parts[::2]:
        return False
    for new_number, old_number in zip(new_parts[1::2], old_parts[1::2], strict=True):
        allowed = NEGLIGIBLE
        decimals = re.fullmatch(r"-?\d+\.(\d+)", old_number)
        if decimals:  # the last printed digit may have been rounded the other way
            allowed += 10 ** -len(decimals[1])
        if not math.isclose(float(new_number), float(old_number), rel_tol=FLOAT32, abs_tol=allowed):
            return False
    return True


def check_pages(results: Path, gallery: Path) -> bool:
    """Print what differs, and return whether all agree."""
    with tempfile.TemporaryDirectory() as scratch:
        Gallery(results, Path(scratch)).write()
        fresh = _pages_in(Path(scratch))
    committed = _pages_in(gallery)
    names = sorted(fresh.keys() | committed.keys())
    agreeing = 0
    for name in names:
        fault = page_fault(name, fresh.get(name, ""), committed.get(name, ""))
        if fault:
            print(f"The page {name} is stale: {fault}")
        else:
            agreeing += 1
    print(f"{agreeing} of {len(names)} pages agree.")
    return agreeing == len(names)


def _pages_in(gallery: Path) -> dict[str, str]:
    files = [*gallery.glob("README.md"), *gallery.glob(f"{PAGES}/*.md")]
    return {file.stem: file.read_text(encoding="utf-8") for file in files}


def main(results: Path, gallery: Path, paper: bool = False) -> int:
    tables_agree = check_tables(results, gallery, paper)
    pages_agree = paper or check_pages(results, gallery)
    return 0 if tables_agree and pages_agree else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), paper="--paper" in sys.argv))
