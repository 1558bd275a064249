"""Measure jndkit's speed and memory, each beside its plain alternative, and print the table.

python scripts/benchmark.py                  # everything; 1 to 2 hours on two cores
python scripts/benchmark.py classical dnn    # some parts
"""

import argparse
import contextlib
import os
import platform
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from benchmark_runs import Rows, attack, modelfest, own_measure, quick, reproduce, tests, watched

import jndkit as jk
from jndkit.experiment.new import new_study
from jndkit.measures import CLASSICAL

NETWORK = "timm/resnet50.a1_in1k"


def seconds(work: Callable[[], object]) -> float:
    return timeit.timeit(work, number=1)


@contextlib.contextmanager
def cache(where: str) -> Iterator[None]:
    before = dict(os.environ)
    os.environ["JNDKIT_CACHE"] = where
    yield
    os.environ.clear()
    os.environ.update(before)


def side_by_side(
    name: str, rays: list[jk.Ray], plain: Callable, fast: Callable, rtol: float
) -> Rows:
    """Ray by ray in turn, so that a busy machine slows both alike. The results must agree."""
    slow = quick = 0.0
    with cache("off"):
        for ray in rays:
            start = time.perf_counter()
            expected = np.array(plain(ray))
            middle = time.perf_counter()
            found = fast(ray).to_numpy()
            slow, quick = slow + middle - start, quick + time.perf_counter() - middle
            # float32 noise is a fixed amount, so for networks it is judged against the ray's end.
            np.testing.assert_allclose(
                found, expected, rtol, 1e-12 if rtol < 1e-6 else 1e-4 * expected.max()
            )
    each = 1000 / (129 * len(rays))
    yield name, f"{slow * each:.1f} ms an image", f"{quick * each:.2f} ms", f"{slow / quick:.2f} x"


def classical() -> Rows:
    import ot
    from skimage.metrics import structural_similarity

    levels = np.arange(256.0)

    def plain(ray: jk.Ray) -> list[list[float]]:
        rows, before = [], np.bincount(ray.origin.ravel(), minlength=256).astype(float)
        for scale in range(129):
            image = ray.at(scale)
            change = (image.astype(float) - ray.origin).ravel()
            after = np.bincount(image.ravel(), minlength=256).astype(float)
            emd = ot.wasserstein_1d(levels, levels, before, after) / image.size
            ssim = structural_similarity(ray.origin, image, data_range=255, channel_axis=2)
            rows.append([*(np.linalg.norm(change, p) for p in (1, 2, 3, np.inf)), emd, 1 - ssim])
        return rows

    rays = list(jk.load_study("sen2020", NETWORK).rays.values())
    name = "Classical measures, 30 ladders"
    yield from side_by_side(name, rays, plain, lambda ray: jk.ladder(ray, CLASSICAL), 1e-9)


def fast_paths() -> Rows:
    """Each further path against the one that would serve without it."""
    study = jk.load_study("sen2020", NETWORK)
    crafted = [study.ray("cat", direction) for direction in study.directions[:8]]
    pattern = jk.load_study("modelfest").ray("grey", "04_gabor_4")
    cases = {
        "SSIM's running sums, on an attack's ray": (
            mock.patch.object(jk.Ray, "follows_rule", False),
            partial(jk.ladder, study.ray("cat", "PGD"), "ssim"),
        ),
        "SSIM as a polynomial, on eight crafted rays": (
            mock.patch("jndkit.measures._ssim._is_linear", return_value=False),
            lambda: [jk.ladder(ray, "ssim") for ray in crafted],
        ),
        "A grey ModelFest pattern from one channel": (
            mock.patch.object(type(pattern), "_render", jk.Ray._render),
            lambda: [pattern.at(0.1) for _ in range(100)],
        ),
        "EMD from distinct values, on a ModelFest pattern": (
            mock.patch("jndkit.measures._emd._in_order", lambda x, n: np.sort(np.repeat(x, n))),
            partial(jk.ladder, pattern, "emd", np.geomspace(0.001, 1, 200)),
        ),
        "A network only where a box can reach, 32 scales": (
            mock.patch("jndkit.networks.Network.near", return_value=None),
            partial(jk.ladder, study.ray("cat", "M_RGB_Box"), "dnn_l2", range(32), network=NETWORK),
        ),
    }
    with cache("off"):
        for name, (switched_off, work) in cases.items():
            quick = min(seconds(work) for _ in range(2))  # the first call may load a network
            with switched_off:
                slow = seconds(work)
            yield name, f"{slow:.2f} s", f"{quick:.2f} s", f"{slow / quick:.1f} x"


def dnn() -> Rows:
    import timm
    import torch

    model = timm.create_model(NETWORK[5:], pretrained=True, num_classes=0).eval()
    mean, std = (np.array(model.pretrained_cfg[key]) for key in ("mean", "std"))

    @torch.no_grad()
    def plain(ray: jk.Ray) -> list[list[float]]:
        images = (np.float32((ray.at(scale) / 255 - mean) / std) for scale in range(129))
        pooled = [model(torch.tensor(x).permute(2, 0, 1)[None].contiguous()) for x in images]
        return [[float((f - pooled[0]).norm(p)) for p in (1, 2, np.inf)] for f in pooled]

    def fast(ray: jk.Ray) -> pd.DataFrame:
        return jk.ladder(ray, "dnn_l1,dnn_l2,dnn_linf", network=NETWORK)

    study = jk.load_study("sen2020", NETWORK)
    rays = [study.ray("cat", direction) for direction in study.directions]
    jk.distance(rays[0].origin, rays[0].at(1), "dnn_l2", network=NETWORK)  # loading is not timed
    yield from side_by_side("DNN distances, the cat's 10 ladders", rays, plain, fast, 1e-4)


def visibility() -> Rows:
    ray = jk.load_study("sen2020", NETWORK).ray("cat", "FGSM")
    times: dict[str, list[float]] = {"cvvdp": [], "visibility": []}
    for name in list(times) * 30:
        times[name].append(1000 * seconds(lambda n=name: jk.distance(ray.origin, ray.at(16), n)))
    theirs, ours = (np.median(values) for values in times.values())
    yield (
        "visibility against cvvdp, one pair",
        f"{theirs:.0f} ms",
        f"{ours:.0f} ms",
        f"{theirs / ours:.2f} x",
    )


def growth() -> Rows:
    code = "import sys, time, jndkit; start = time.time(); jndkit.evaluate(sys.argv[1])"
    code += "; print(time.time() - start)"
    picture, directions = (
        jk.load_study("sen2020").folder / "cat.png",
        ["S_Red_Box", "M_RGB_Dot", "X_RGB_Box"],
    )
    with tempfile.TemporaryDirectory() as scratch, cache("off"):
        folders = []
        for pictures, people in [(3, 42), (3, 420), (30, 42)]:
            folder = Path(scratch) / f"{pictures}x{people}"
            rays = jk.load_study(
                new_study(folder, [picture] * pictures, directions=directions)
            ).rays
            rows = [(f"p{i}", *ray) for i in range(people) for ray in rays]
            table = pd.DataFrame(rows, columns=["participant", "image", "direction"])
            scales = np.ceil(np.random.default_rng(0).lognormal(3.5, 0.8, len(rows)))
            table.assign(scale=scales.clip(1, 129)).to_csv(folder / "responses.csv", index=False)
            folders.append(str(folder))
        # The smallest takes a second, so one run is mostly noise. Seven are taken in turn.
        runs = [[watched("-W", "ignore", "-c", code, f) for f in folders] for _ in range(7)]
    figures = [[(float(took), memory) for _, memory, took in turn] for turn in runs]
    (base, small), (crowd, _), (album, large) = np.median(figures, axis=0)
    yield (
        "evaluate: 42, then 420 participants",
        f"{base:.1f} s",
        f"{crowd:.1f} s",
        f"{crowd / base:.1f} x the time",
    )
    yield (
        "evaluate: 3, then 30 pictures",
        f"{base:.1f} s",
        f"{album:.1f} s",
        f"{album / base:.1f} x the time",
    )
    yield (
        "evaluate: the same, peak memory",
        f"{small:.0f} MB",
        f"{large:.0f} MB",
        f"{large / small:.2f} x",
    )


def topology() -> Rows:
    code = """
import time, numpy as np, scipy.sparse, jndkit
n, rng = 10**6, np.random.default_rng(0)
half = scipy.sparse.csr_array((np.ones(5 * n, bool), rng.integers(n, size=(2, 5 * n))), (n, n))
graph, labels, start = half + half.T, rng.integers(10, size=n), time.time()
s = jndkit.topology.ToleranceSpace(graph)
s.elementary_sets(), s.is_transitive(), s.is_t0(), s.perceptual_distance(0, 1), s.count_regular(2)
s.is_regular(labels), s.conceptual_entropy(labels), s.fooling_rate(labels, s.best_attack(labels))
print(time.time() - start)
"""
    _, memory, took = watched("-c", code)
    yield (
        "A million points, ten random neighbours each",
        "",
        f"{float(took):.1f} s, {memory:.0f} MB",
        "",
    )


PARTS = {f.__name__: f for f in (reproduce, quick, modelfest, own_measure, tests, attack)}
PARTS |= {f.__name__: f for f in (classical, fast_paths, dnn, visibility, growth, topology)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    warnings.simplefilter("ignore")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| Benchmark | Before, or plain | Now | Ratio |\n|---|--:|--:|--:|")
    for part in parts:
        for row in PARTS[part]():
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
