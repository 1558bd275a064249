"""Running sweeps over rays: through the cache, in this process or on a Dask cluster."""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..core import InputError, cache, first_line
from ..core.processors import rays_at_once, usable_threads
from ..measures.measure import Measure, Sweep
from ..stimuli import Ray

K = TypeVar("K", bound=Hashable)
Wanted = dict[str, np.ndarray]  # rising scales, by a sweep's key
Tables = dict[str, np.ndarray]  # by a sweep's key: a row a scale, with the scale in column 0
Jobs = Iterable[tuple[K, Callable[[], Any] | None]]  # a key, and its work if it has any


def sweep_rays(
    sweeps: Iterable[Sweep], jobs: Iterable[tuple[K, Ray, Wanted]], client: Any = None
) -> Iterator[tuple[K, Tables]]:
    """Each job's tables. They hold the wanted scales, and maybe cached others."""
    by_key = {sweep.key: sweep for sweep in sweeps}
    tasks = (_Task(name, ray, wanted, by_key) for name, ray, wanted in jobs)
    if client is not None:
        work = ((task, task.work(task.missing)) for task in tasks)
        for task, computed in in_order(work, client):
            yield task.finish(computed or {})
        return
    # A user's code may not be safe in threads, so only jndkit's own leaves this one.
    work = ((task, task.work(task.built_in)) for task in tasks)
    for task, computed in _in_threads(work):
        yield task.finish((computed or {}) | _compute(task.ray, task.own))


def in_order(jobs: Jobs[K], client: Any) -> Iterator[tuple[K, Any]]:
    """(key, what its work returns) for each job, here or on a cluster. No work gives None."""
    if client is None:
        yield from ((key, work and work()) for key, work in jobs)
        return
    with _connected(client) as cluster, cluster.get_executor(pure=False) as executor:
        yield from _through(executor, jobs, max(sum(cluster.nthreads().values()), 1))


def _in_threads(jobs: Jobs[K]) -> Iterator[tuple[K, Any]]:
    """The same, on as many threads as the pipeline has allowed this kernel."""
    threads = rays_at_once()
    if threads == 1:
        yield from in_order(jobs, None)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from _through(pool, jobs, threads)
    finally:
        pool.shutdown(cancel_futures=True)


def _through(executor: Executor, jobs: Jobs[K], workers: int) -> Iterator[tuple[K, Any]]:
    """Three jobs are in flight for each worker, which keeps them busy and bounds memory."""
    sent = ((key, executor.submit(work) if work else None) for key, work in jobs)
    waiting = deque(itertools.islice(sent, 3 * workers))
    while waiting:
        key, future = waiting.popleft()
        waiting.extend(itertools.islice(sent, 1))
        yield key, future.result() if future else None


def rows_at(table: np.ndarray, scales: Any) -> np.ndarray:
    return table[np.searchsorted(table[:, 0], scales), 1:]


def read(measure: Measure, tables: Tables, scales: Any) -> np.ndarray:
    return measure.checked(rows_at(tables[measure.sweep.key], scales)[:, measure.column])


class _Task:
    """One ray's work. The cache is read and written here, so workers need no shared disk."""

    def __init__(self, name: Any, ray: Ray, wanted: Wanted, sweeps: dict[str, Sweep]) -> None:
        self.name = name
        self.ray = ray
        self.places = {k: k + ray.digest for k in wanted if sweeps[k].cacheable and ray.digest}
        stored = {key: cache.load(place) for key, place in self.places.items()}
        self.known = {key: table for key, table in stored.items() if table is not None}
        absent = {
            key: np.setdiff1d(scales, self.known[key][:, 0]) if key in self.known else scales
            for key, scales in wanted.items()
        }
        self.missing = [(sweeps[key], scales) for key, scales in absent.items() if len(scales)]
        self.built_in = [part for part in self.missing if part[0].key in self.places]
        self.own = [part for part in self.missing if part[0].key not in self.places]

    def work(self, parts: list[tuple[Sweep, np.ndarray]]) -> Callable[[], Tables] | None:
        return partial(_compute, self.ray, parts) if parts else None

    def finish(self, computed: Tables) -> tuple[Any, Tables]:
        for key, table in computed.items():
            merged = np.vstack([self.known.get(key, table[:0]), table])
            self.known[key] = merged[merged[:, 0].argsort()]
            cache.store(self.places.get(key), self.known[key])
        return self.name, self.known


def _compute(ray: Ray, missing: list[tuple[Sweep, np.ndarray]]) -> Tables:
    with usable_threads():
        return {sweep.key: np.column_stack([at, sweep.run(ray, at)]) for sweep, at in missing}


def _connected(client: Any) -> contextlib.AbstractContextManager[Any]:
    if not isinstance(client, str):
        return contextlib.nullcontext(client)
    try:
        from distributed import Client

        return Client(client, timeout=10, set_as_default=False)
    except ImportError:
        raise InputError('A scheduler needs Dask. In a clone, run: pip install ".[dask]"') from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {client} ({first_line(error)}). Check the address."
        ) from None
