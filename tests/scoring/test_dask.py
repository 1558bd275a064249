import io
import os
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from conftest import NETWORK, answers, dots_study, jndkit

import jndkit as jk

distributed = pytest.importorskip("distributed", reason='needs the "dask" extra')
SIZES = range(1, 13)


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        mock.patch.dict(os.environ),  # Dask sets OMP_NUM_THREADS=1, which would slow later tests
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def table(rng):
    return answers(**{f"d{size}": rng.integers(2, 60, 6) for size in SIZES})


@pytest.mark.slow
def test_cluster_gives_the_same_tables_and_loads_the_network_once_a_worker(client, cat, no_cache):
    directions = {f"d{i}": np.random.default_rng(i).normal(size=(75, 75, 3)) for i in range(6)}
    study = jk.Study(
        {("wall", n): jk.Ray(cat[:75, :75], v, limit=8) for n, v in directions.items()}
    )
    table = answers(**dict.fromkeys(directions, (3, 5, 6)))
    options = {"measures": "l2,ssim,dnn_l2", "network": NETWORK}
    here = jk.evaluate(study, table, **options)
    there = jk.evaluate(study, table, client=client, **options)
    pd.testing.assert_frame_equal(there.kappa, here.kappa, rtol=1e-4)

    def loads():
        from jndkit.networks import _network

        return _network._load.cache_info().misses

    assert set(client.run(loads).values()) in ({1}, {0, 1})


@pytest.mark.slow
def test_a_worker_killed_mid_run_changes_nothing(client, table, tmp_path, no_cache):
    marker = str(tmp_path / "killed")
    tester = os.getpid()

    def fatal_once(reference, image):
        if (
            os.getpid() != tester
            and np.count_nonzero(image - reference) == 7
            and not Path(marker).exists()
        ):
            Path(marker).touch()
            time.sleep(0.2)
            os._exit(1)  # at once and without any cleaning up, on Windows too
        return np.abs(reference - image).sum()

    there = jk.evaluate(dots_study(SIZES), table, ["l2", fatal_once], client=client)
    assert Path(marker).exists()
    here = jk.evaluate(dots_study(SIZES), table, ["l2", fatal_once])
    pd.testing.assert_frame_equal(there.kappa, here.kappa)
    pd.testing.assert_frame_equal(there.agreement, here.agreement)


@pytest.mark.slow
def test_command_line_takes_a_scheduler(client, no_cache):
    with distributed.get_task_stream(client) as stream:
        done = jndkit(
            "kappa",
            "modelfest",
            "--measures",
            "l2",
            "--csv",
            "--scheduler",
            client.scheduler.address,
        )
    assert pd.read_csv(io.StringIO(done.stdout)).kappa[0] == pytest.approx(47.4, rel=0.005)
    assert sum("compute" in str(task["key"]) for task in stream.data) == 43


@pytest.mark.slow
def test_robustness_on_a_cluster_is_the_same(client, no_cache):
    import torch

    from jndkit.audit import robustness

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 3))
    images = torch.randint(256, (9, 3, 8, 8)) / 255
    options = {"measure": "linf", "batch_size": 2}
    with distributed.get_task_stream(client) as stream:
        there = robustness(model, images, budgets=[2], client=client, **options)
    assert len(stream.data) == 5
    assert there.images.equals(robustness(model, images, budgets=[2], **options).images)
