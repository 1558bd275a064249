"""Run the notebooks that `jndkit reproduce` leaves out, so that they too can have a page.

python scripts/run_other_notebooks.py results

Each runs with its default parameters. It is saved in `results/other/notebooks/`, and what it
writes goes into `results/other/results/`.
"""

import shutil
import sys
from pathlib import Path

import papermill
from gallery import NOTEBOOKS, OTHER, RUNS


def main(results: Path) -> None:
    folder = (results / OTHER).resolve()
    shutil.rmtree(folder / "notebooks", ignore_errors=True)
    (folder / "notebooks").mkdir(parents=True)
    for notebook in sorted(NOTEBOOKS.glob("*.ipynb")):
        if not any((results / run / "notebooks" / notebook.name).exists() for run in RUNS):
            print(f"{notebook.stem} ...", file=sys.stderr)
            executed = folder / "notebooks" / notebook.name
            papermill.execute_notebook(notebook, executed, cwd=folder, progress_bar=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
