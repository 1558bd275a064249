"""Fit `visibility`, and print its fitted and held-out figures.

    python scripts/fit_visibility.py data/visibility/fit.json
    python scripts/fit_visibility.py mine.json --study my-study --free gain,masking

The first makes the bundled fit, and needs the judgements of Goepfert et al. The second starts from
the bundled fit; use its result as the measure `visibility=mine.json`.
"""

import argparse
import sys

import jndkit as jk
from jndkit import visibility
from jndkit.responses import goepfert_pairs


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("out", help="the file to write")
    parser.add_argument("--study", help="a study of your own")
    parser.add_argument("--responses", help="its responses, if they are not in its folder")
    parser.add_argument(
        "--free", default="gain,masking", help="the parameters to fit to that study"
    )
    parser.add_argument("--folds", type=int, default=10, help="1 skips cross-validation")
    parser.add_argument("--centre", type=float, default=1.5, help="see visibility.fit_pairs")
    given = parser.parse_args()
    options = {"folds": given.folds, "progress": True}

    if given.study:
        study, free, start = (
            jk.load_study(given.study),
            given.free.split(","),
            visibility.Fit.load(),
        )
        fit, rays = visibility.fit_thresholds(study, given.responses, free, start, **options)
    else:
        pairs = goepfert_pairs()
        # A grey field masks nothing, so the second step cannot disturb the first.
        fit, rays = visibility.fit_thresholds(jk.load_study("modelfest"), **options)
        fit, rates = visibility.fit_pairs(
            pairs, start=fit, name="goepfert2019", centre=given.centre, **options
        )
        print("Rank correlation with detection:", visibility.summary(rates).round(3).to_dict())
    print("RMS score at threshold, dB:", visibility.summary(rays).round(3).to_dict())
    print("Fitted on:", ", ".join(fit.fitted_on))
    print(fit.parameters)
    fit.save(given.out)


if __name__ == "__main__":
    try:
        main()
    except jk.InputError as error:
        sys.exit(f"Error: {error}")
