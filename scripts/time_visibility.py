"""Score one pair of a given size, and print the processor time and the process's peak memory.

python scripts/time_visibility.py 3000 4000
python scripts/time_visibility.py 1500 2000 --whole
python scripts/time_visibility.py 299 299 --measures visibility,cvvdp --repeats 12
"""

import argparse
import math
import resource
import time

import numpy as np

import jndkit as jk
from jndkit.visibility import model


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("size", type=int, nargs=2, help="height and width")
    parser.add_argument("--measures", default="visibility", help="they take turns")
    parser.add_argument("--repeats", type=int, default=1, help="the median is printed")
    parser.add_argument("--whole", action="store_true", help="in one piece, without tiles")
    given = parser.parse_args()
    if given.whole:
        model._WHOLE = math.prod(given.size)
    height, width = given.size
    cat = jk.read_image(jk.load_study("sen2020").folder / "cat.png")
    first = np.pad(cat, [(0, height), (0, width), (0, 0)], "wrap")[:height, :width].copy()
    second = first // 8 * 8
    values = {}
    times = {name: [] for name in given.measures.split(",")}
    for name in times:
        jk.distance(cat, cat // 8 * 8, name)  # loads its packages
    for name in list(times) * given.repeats:
        start = time.process_time()
        values[name] = jk.distance(first, second, name)
        times[name].append(time.process_time() - start)
    for name, value in values.items():
        print(f"{name}: {value:.4g} in {np.median(times[name]):.3g} s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main()
