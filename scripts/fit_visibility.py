"""Fit `visibility`, and print its fitted and held-out figures.

    python scripts/fit_visibility.py data/visibility/fit.json --start data/visibility/fit.json
    python scripts/fit_visibility.py mine.json --study my-study --free gain,masking
    python scripts/fit_visibility.py data/visibility/fit.json --report

The first makes the bundled fit, and needs every data set. The second starts from the bundled fit;
use its result as the measure `visibility=mine.json`. The third only prints a fit's figures.
"""

import argparse
import sys
from functools import partial

import jndkit as jk
from jndkit import datasets
from jndkit.benchmark.fitting import fit_pairs, fit_thresholds, summary
from jndkit.benchmark.joint_fit import fit_benchmark, validation
from jndkit.visibility import Fit

TITLES = {
    "value": "Threshold error in dB, or rank correlation",
    "at_1": "With a criterion of 1",
    "share_error": "RMS error in the share who notice",
    "share_bias": "Mean error in the share who notice",
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("out", help="the file to write")
    parser.add_argument("--study", help="a study of your own")
    parser.add_argument("--responses", help="its responses, if they are not in its folder")
    parser.add_argument("--free", default="gain,masking", help="the parameters to fit to it")
    parser.add_argument("--folds", type=int, default=10, help="1 skips cross-validation")
    parser.add_argument("--datasets", default=",".join(datasets.TABLE), help="those to fit")
    parser.add_argument("--start", help="a fit of format 3 from which to set out on those")
    parser.add_argument("--steps", type=int, default=10, help="the most steps to take on those")
    parser.add_argument("--report", action="store_true", help="read the file, and fit nothing")
    parser.add_argument("--v1", action="store_true", help="fit the first model")
    parser.add_argument("--centre", type=float, help="see fit_pairs; it implies --v1")
    return parser.parse_args()


def fit_study(given: argparse.Namespace) -> Fit:
    fit, rays = fit_thresholds(
        jk.load_study(given.study),
        given.responses,
        free=given.free.split(","),
        start=Fit.load("v1") if given.v1 else Fit.load(),
        folds=given.folds,
        progress=True,
    )
    print("RMS score at threshold, dB:", summary(rays).round(3).to_dict())
    return fit


def fit_first_model(given: argparse.Namespace) -> Fit:
    """A grey field masks nothing, so the second step cannot disturb the first."""
    pairs = datasets.goepfert_pairs()
    fit, rays = fit_thresholds(jk.load_study("modelfest"), folds=given.folds, progress=True)
    print("RMS score at threshold, dB:", summary(rays).round(3).to_dict())
    fit, rates = fit_pairs(
        pairs,
        start=fit,
        folds=given.folds,
        progress=True,
        name="goepfert2019",
        centre=given.centre or 1.5,
    )
    print("Rank correlation with detection:", summary(rates).round(3).to_dict())
    return fit


def print_validation(fit: Fit) -> None:
    table = validation(fit)
    for column, title in TITLES.items():
        if column in table:
            figures = table.pivot_table(column, index="data", columns="measure", sort=False)
            print(f"\n{title}\n{figures.rename_axis(index=None, columns=None).round(3)}")


def main() -> None:
    given = arguments()
    on_benchmark = given.report or not (given.study or given.v1 or given.centre)
    if given.report:
        fit = Fit.load(given.out)
    elif given.study:
        fit = fit_study(given)
    elif on_benchmark:
        fit = fit_benchmark(
            given.datasets.split(","),
            given.folds,
            report=partial(print, flush=True),
            start=Fit.load(given.start).parameters if given.start else None,
            steps=given.steps,
        )
    else:
        fit = fit_first_model(given)
    if not given.report:
        fit.save(given.out)
    print(f"Fit {fit.name}, on {', '.join(fit.fitted_on)}:\n{fit.parameters}", flush=True)
    if on_benchmark:
        print_validation(fit)


if __name__ == "__main__":
    try:
        main()
    except jk.InputError as error:
        sys.exit(f"Error: {error}")
