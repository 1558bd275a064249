"""Whole commands, each timed beside the same command of a release. It needs a git clone."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).resolve().parent.parent
RELEASES = {"0.1.0": "13c7c31", "0.2.0": "a1ef951"}
Rows = Iterator[tuple[str, str, str, str]]


class Watched(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the process and its largest child, which is all of one job
    output: str


def watched(*arguments: str, tree: Path = ROOT, **variables: str) -> Watched:
    """Run Python with the jndkit of `tree`."""
    start, peak = time.perf_counter(), 0
    variables = os.environ | {"PYTHONPATH": str(tree)} | variables
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen([sys.executable, *arguments], stdout=output, cwd=tree, env=variables)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                children = [child.memory_info().rss for child in process.children(True)]
                peak = max(peak, process.memory_info().rss + max(children, default=0))
            time.sleep(0.1)
        output.seek(0)
        found = Watched(time.perf_counter() - start, peak / 1e6, output.read())
    if process.returncode:
        sys.exit(f"{found.output}\nThat failed in {tree}.")
    return found


@contextlib.contextmanager
def both_versions(release: str) -> Iterator[tuple[Path, Path]]:
    with tempfile.TemporaryDirectory() as scratch:
        archive, tree = f"{scratch}/release.tar", Path(scratch) / "release"
        command = ["git", "archive", "--output", archive, RELEASES[release]]
        subprocess.run(command, cwd=ROOT, check=True)
        shutil.unpack_archive(archive, tree)
        yield tree, ROOT


def row(name: str, before: float, now: float, unit: str = "s") -> tuple[str, str, str, str]:
    return name, f"{before:.4g} {unit}", f"{now:.4g} {unit}", f"{before / now:.1f} x"


def _twice(tree: Path, *options: str) -> list[Watched]:
    """`jndkit reproduce` with an empty cache, and then once more."""
    with tempfile.TemporaryDirectory() as scratch:
        command = ["-m", "jndkit", "reproduce", "--out", f"{scratch}/results", *options]
        return [watched(*command, tree=tree, JNDKIT_CACHE=f"{scratch}/cache") for _ in range(2)]


def _rows(name: str, before: list[Watched], now: list[Watched]) -> Rows:
    yield row(f"{name}, empty cache", round(before[0].seconds), round(now[0].seconds))
    yield row("The same again", round(before[1].seconds), round(now[1].seconds))
    peaks = round(before[0].megabytes), round(now[0].megabytes)
    yield row("Its peak memory with one job", *peaks, "MB")


def _beside(release: str, name: str, *options: str) -> Rows:
    with both_versions(release) as trees:
        yield from _rows(name, *(_twice(tree, *options) for tree in trees))


def reproduce() -> Rows:
    """Release 0.2.0 had no shorter way to the papers than its whole run."""
    with both_versions("0.2.0") as (release, _):
        before = _twice(release)
    yield from _rows("make paper", before, _twice(ROOT, "--paper"))
    yield from _rows("make reproduce", before, _twice(ROOT))


def quick() -> Rows:
    yield from _beside("0.2.0", "make quick", "--quick")


def modelfest() -> Rows:
    yield from _beside("0.1.0", "--study modelfest --quick", "--study", "modelfest", "--quick")


def tests() -> Rows:
    command = ["-m", "pytest", "-n", "2", "--dist", "loadfile", "--no-loadscope-reorder"]
    with both_versions("0.2.0") as trees:
        runs = [watched(*command, tree=tree, OMP_NUM_THREADS="1") for tree in trees]
    yield row("make test", *(round(run.seconds) for run in runs))


def garbage() -> Rows:
    """What the pipeline's setting of the garbage collector saves a kernel that loads torch."""
    from jndkit.pipeline._kernels import COLLECT_LESS

    imports = "import jndkit.reporting, jndkit.plots, lifelines, seaborn, timm"
    plain = []
    tuned = []
    for _ in range(2):
        plain.append(_processor_seconds(imports))
        tuned.append(_processor_seconds(f"{COLLECT_LESS}; {imports}"))
    name = "Processor time of notebook 05's imports and exit, with fewer searches for garbage"
    yield row(name, round(min(plain), 1), round(min(tuned), 1))


def _processor_seconds(code: str) -> float:
    before = os.times()
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
    after = os.times()
    in_program = after.children_user - before.children_user
    return in_program + after.children_system - before.children_system


_OWN_MEASURE = """
import time, jndkit

def mine(reference, image):
    done = time.perf_counter() + 0.005
    value = abs(image[::4, ::4] - reference[::4, ::4]).mean() + 1e-9 * (image != reference).any()
    while time.perf_counter() < done:
        pass
    return value

print(jndkit.leaderboard([mine], entrants=[]).sets["data"].isin(jndkit.datasets.TABLE).sum())
"""


def own_measure() -> Rows:
    run = watched("-W", "ignore", "-c", _OWN_MEASURE, JNDKIT_CACHE="off")
    yield f"A measure of 5 ms on {run.output.strip()} data sets", "", f"{run.seconds:.0f} s", ""


_ATTACK = """
import sys, time
sys.path.append(sys.argv[1])
from small_networks import patches, trained
from jndkit import audit

model, (images, labels) = trained(), patches(32, seed=2)
start = time.process_time()
if hasattr(audit, "robustness"):
    audit.robustness(model, images, labels, [0.25, 0.5, 1], progress=False)
else:
    images = images[:8]
    for image in images:
        audit.least_visible((255 * image).round().byte().permute(1, 2, 0).numpy(), model)
print((time.process_time() - start) / len(images))
"""


def attack() -> Rows:
    command = ["-W", "ignore", "-c", _ATTACK, str(ROOT / "scripts")]
    alone = {"JNDKIT_CACHE": "off", "OMP_NUM_THREADS": "1"}
    with both_versions("0.1.0") as trees:
        runs = [watched(*command, tree=tree, **alone) for tree in trees]
    seconds = (round(float(run.output), 2) for run in runs)
    yield row("The least visible attack on a 32 x 32 picture, one core", *seconds)
