"""Run the notebooks that `jndkit reproduce` leaves out, so that they too can have a page.

python scripts/run_other_notebooks.py results

Each runs with its default parameters. It is saved in `results/other/notebooks/`, and what it
writes goes into `results/other/results/`.
"""

import shutil
import sys
from pathlib import Path

from gallery import NOTEBOOKS, OTHER, RUNS

from jndkit.core.processors import usable_cpus
from jndkit.pipeline import parameter_names
from jndkit.pipeline._kernels import Kernels
from jndkit.pipeline._plan import Step


def main(results: Path) -> None:
    folder = (results / OTHER).resolve()
    shutil.rmtree(folder / "notebooks", ignore_errors=True)
    kernels = Kernels(jobs=1, cpus=usable_cpus())
    for notebook in sorted(NOTEBOOKS.glob("*.ipynb")):
        if any((results / run / "notebooks" / notebook.name).exists() for run in RUNS):
            continue
        print(f"{notebook.stem} ...", file=sys.stderr)
        parameters = {}
        if "out" in parameter_names(notebook.stem):
            parameters["out"] = str(folder / "results")
        step = Step(notebook.stem, folder, parameters, weight=1)
        kernels.start(step).execute(step)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
