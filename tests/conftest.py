import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jndkit as jk

ROOT = Path(__file__).parent.parent
PHOTOS = ROOT / "data" / "sen2020"
NETWORK = "timm/resnet18.a1_in1k"
COLUMNS = ["participant", "image", "direction", "scale", "gave_up"]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads what an earlier run left, or writes into the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JNDKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def no_cache(monkeypatch):
    monkeypatch.setenv("JNDKIT_CACHE", "off")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def cat():
    return jk.read_image(PHOTOS / "cat.png")


@pytest.fixture(scope="session")
def network():
    from jndkit.networks import load_network

    return load_network(NETWORK)


def needs_mirror(name):
    present = (Path(os.environ.get("JNDKIT_MIRROR", "unset")) / name).is_dir()
    return pytest.mark.skipif(not present, reason=f"{name} has no licence: set JNDKIT_MIRROR")


def jndkit(*arguments, check=True, **options):
    """Run the command as a user would."""
    command = [sys.executable, "-m", "jndkit", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode == 0) == check, done.stderr
    return done


def dots_study(sizes, quantize=True, **options):
    """Direction `d<n>` raises n values of a flat picture, so its p-norm is scale * n^(1/p)."""
    rays = {}
    for size in sizes:
        direction = np.zeros((12, 12, 3))
        direction.flat[:size] = 1
        rays["wall", f"d{size}"] = jk.Ray(np.full((12, 12, 3), 100), direction, quantize)
    return jk.Study(rays, **options)


def answers(**by_direction):
    """Participant i gives each list's i-th scale; None is a give-up."""
    rows = [
        (f"p{i:03}", "wall", direction, np.nan if scale is None else scale, scale is None)
        for direction, scales in by_direction.items()
        for i, scale in enumerate(scales)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)
