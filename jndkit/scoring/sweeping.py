"""Running sweeps over rays: through the cache, in this process or on a Dask cluster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..core import cache
from ..core.processors import rays_at_once, usable_threads
from ..measures.measure import Measure, Sweep
from ..stimuli.rays import Ray

if TYPE_CHECKING:
    from distributed import Client

Key = TypeVar("Key")  # whatever the caller knows a job by
Result = TypeVar("Result")

# A Dask client, the address of a scheduler, or None to work in this process.
ClientLike: TypeAlias = "Client | str | None"
Wanted: TypeAlias = dict[str, np.ndarray]  # for each sweep's key, rising scales
Tables: TypeAlias = dict[str, np.ndarray]  # for each sweep's key, rows of a scale and its values
Jobs: TypeAlias = Iterable[tuple[Key, Callable[[], Result] | None]]  # a key, and its work if any

_JOBS_A_WORKER = 3  # in flight at once. It keeps the workers busy, and bounds the memory


def sweep_rays(
    sweeps: Iterable[Sweep], jobs: Iterable[tuple[Key, Ray, Wanted]], client: ClientLike = None
) -> Iterator[tuple[Key, Tables]]:
    """Each job's key and tables, in order. They hold the wanted scales, and maybe cached others."""
    by_key = {sweep.key: sweep for sweep in sweeps}
    tasks = (_look_up(key, ray, wanted, by_key) for key, ray, wanted in jobs)
    if client is not None:
        work = ((task, task.work(task.built_in + task.own)) for task in tasks)
        for task, computed in in_order(work, client):
            yield task.key, task.finish(computed or {})
    else:
        # A user's code may not be safe in threads, so only jndkit's own leaves this one.
        work = ((task, task.work(task.built_in)) for task in tasks)
        for task, computed in _in_threads(work):
            computed_here = _compute(task.ray, task.own)
            yield task.key, task.finish((computed or {}) | computed_here)


def sweep_one_ray(sweeps: list[Sweep], ray: Ray, scales: ArrayLike) -> Tables:
    """The tables of one ray, in this process. The scales may be in any order, and may repeat."""
    rising = np.unique(scales).astype(float)
    wanted = {sweep.key: rising for sweep in sweeps}
    [(_, tables)] = sweep_rays(sweeps, [(None, ray, wanted)])
    return tables


def rows_at(table: np.ndarray, scales: ArrayLike) -> np.ndarray:
    """One sweep's values at some of the scales that its table holds."""
    rows = np.searchsorted(table[:, 0], np.asarray(scales))
    return table[rows, 1:]


def read(measure: Measure, tables: Tables, scales: ArrayLike) -> np.ndarray:
    """One measure's distances at some of the scales that the tables hold."""
    values = rows_at(tables[measure.sweep.key], scales)[:, measure.column]
    return measure.checked(values)


def in_order(jobs: Jobs[Key, Result], client: ClientLike) -> Iterator[tuple[Key, Result | None]]:
    """Each job's key and what its work returns, here or on a cluster. No work gives None."""
    if client is None:
        for key, work in jobs:
            yield key, None if work is None else work()
        return

    from ._cluster import connected

    with connected(client) as cluster, cluster.get_executor(pure=False) as executor:
        workers = max(sum(cluster.nthreads().values()), 1)
        yield from _through(executor, jobs, workers)


def _in_threads(jobs: Jobs[Key, Result]) -> Iterator[tuple[Key, Result | None]]:
    """The same, on as many threads as the pipeline has allowed this kernel."""
    threads = rays_at_once()
    if threads == 1:
        yield from in_order(jobs, client=None)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from _through(pool, jobs, threads)
    finally:
        pool.shutdown(cancel_futures=True)


def _through(
    executor: Executor, jobs: Jobs[Key, Result], workers: int
) -> Iterator[tuple[Key, Result | None]]:
    waiting: deque[tuple[Key, Future[Result] | None]] = deque()

    def oldest() -> tuple[Key, Result | None]:
        key, future = waiting.popleft()
        return key, None if future is None else future.result()

    for key, work in jobs:
        waiting.append((key, None if work is None else executor.submit(work)))
        if len(waiting) > _JOBS_A_WORKER * workers:
            yield oldest()
    while waiting:
        yield oldest()


_Missing: TypeAlias = list[tuple[Sweep, np.ndarray]]  # sweeps, with the scales that each must run


@dataclass(frozen=True, eq=False)
class _Task(Generic[Key]):
    """One ray's work. The cache is read and written in this process, so workers need no disk."""

    key: Key
    ray: Ray
    cache_keys: dict[str, str]  # for each sweep whose table on this ray may be cached
    known: Tables  # what the cache had
    built_in: _Missing  # what jndkit's own code must compute
    own: _Missing  # and what runs a user's function, network or kind of ray

    def work(self, missing: _Missing) -> Callable[[], Tables] | None:
        if not missing:
            return None
        return partial(_compute, self.ray, missing)

    def finish(self, computed: Tables) -> Tables:
        """Join the new rows to the known ones, and store them."""
        tables = dict(self.known)
        for key, table in computed.items():
            if key in self.known:
                table = np.vstack([self.known[key], table])
            tables[key] = table[table[:, 0].argsort()]
            cache.store(self.cache_keys.get(key), tables[key])
        return tables


def _look_up(key: Key, ray: Ray, wanted: Wanted, sweeps: dict[str, Sweep]) -> _Task[Key]:
    """Find what the cache has of a ray, and what is left to compute."""
    cache_keys = {}
    known = {}
    built_in = []
    own = []
    for sweep_key, scales in wanted.items():
        sweep = sweeps[sweep_key]
        if not sweep.cacheable or ray.digest is None:
            if len(scales) > 0:
                own.append((sweep, scales))
            continue
        cache_keys[sweep_key] = sweep_key + ray.digest
        table = cache.load(cache_keys[sweep_key])
        if table is not None:
            known[sweep_key] = table
            scales = np.setdiff1d(scales, table[:, 0])
        if len(scales) > 0:
            built_in.append((sweep, scales))
    return _Task(key, ray, cache_keys, known, built_in, own)


def _compute(ray: Ray, missing: _Missing) -> Tables:
    tables = {}
    with usable_threads():
        for sweep, scales in missing:
            tables[sweep.key] = np.column_stack([scales, sweep.run(ray, scales)])
    return tables
