"""Running sweeps over rays: through the cache, in this process or on a Dask cluster."""

import contextlib
import os
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from . import _cache
from ._errors import InputError, first_line
from .measures._measure import Sweep
from .stimuli._rays import Ray

# `jndkit reproduce` names a folder here that lasts one run, for results that must not outlive it.
RUN_CACHE = "JNDKIT_RUN_CACHE"

K = TypeVar("K", bound=Hashable)
Wanted = dict[str, np.ndarray]  # rising scales, by a sweep's key
Tables = dict[str, np.ndarray]  # by a sweep's key: a row a scale, with the scale in column 0


def sweep_rays(
    sweeps: Iterable[Sweep], jobs: Iterable[tuple[K, Ray, Wanted]], client: Any = None
) -> Iterator[tuple[K, Tables]]:
    """Each job's tables, as they finish. They hold the wanted scales, and maybe cached others."""
    by_key = {sweep.key: sweep for sweep in sweeps}
    tasks = (_Task(name, ray, wanted, by_key) for name, ray, wanted in jobs)
    if client is None:
        for task in tasks:
            yield task.finish(_compute(by_key, task.ray, task.missing))
        return
    with _connected(client) as cluster:
        yield from _on_cluster(cluster, by_key, tasks)


def rows_at(table: np.ndarray, scales: Any) -> np.ndarray:
    return table[np.searchsorted(table[:, 0], scales), 1:]


class _Task:
    """One ray's work. The cache is read and written here, so workers need no shared disk."""

    def __init__(self, name: Any, ray: Ray, wanted: Wanted, sweeps: dict[str, Sweep]) -> None:
        self.name, self.ray = name, ray
        self.places = {key: (_root(sweeps[key]), _cache.digest(key, ray._digest)) for key in wanted}
        stored = {key: _cache.load(*place) for key, place in self.places.items()}
        self.known = {key: table for key, table in stored.items() if table is not None}
        absent = {
            key: np.setdiff1d(scales, self.known[key][:, 0]) if key in self.known else scales
            for key, scales in wanted.items()
        }
        self.missing = {key: scales for key, scales in absent.items() if len(scales)}

    def finish(self, computed: Tables) -> tuple[Any, Tables]:
        for key, table in computed.items():
            merged = np.vstack([self.known.get(key, table[:0]), table])
            self.known[key] = merged[merged[:, 0].argsort()]
            _cache.store(*self.places[key], self.known[key])
        return self.name, self.known


def _root(sweep: Sweep) -> Path | None:
    if sweep.lasting and (folder := _cache.folder()):
        return folder
    return Path(os.environ[RUN_CACHE]) if RUN_CACHE in os.environ else None


def _compute(sweeps: dict[str, Sweep], ray: Ray, missing: Wanted) -> Tables:
    return {key: np.column_stack([at, sweeps[key].run(ray, at)]) for key, at in missing.items()}


@contextlib.contextmanager
def _connected(client: Any) -> Iterator[Any]:
    if not isinstance(client, str):
        yield client
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('A scheduler needs Dask. In a clone, run: pip install ".[dask]"') from None
    try:
        cluster = Client(client, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {client} ({first_line(error)}). Check the address."
        ) from None
    with cluster:
        yield cluster


def _on_cluster(client: Any, sweeps: dict[str, Sweep], tasks: Iterable[_Task]) -> Iterator[Any]:
    from distributed import as_completed

    # A task and not scattered data, so that it is made again if its worker dies.
    shared = client.submit(_unwrap, _Parcel(sweeps), pure=False)
    most = 3 * max(sum(client.nthreads().values()), 1)  # rays in flight, which bounds memory
    running: dict[Any, _Task] = {}
    finished = as_completed(loop=client.loop)

    def drain(down_to: int) -> Iterator[Any]:
        while len(running) > down_to:
            future = next(finished)
            yield running.pop(future).finish(future.result())

    for task in tasks:
        if task.missing:
            parcel = _Parcel((task.ray, task.missing))
            future = client.submit(_compute_parcel, shared, parcel, pure=False)
            running[future] = task
            finished.add(future)
            yield from drain(most)
        else:
            yield task.finish({})
    yield from drain(0)


class _Parcel:
    """Opaque to Dask, which would otherwise search dicts and dataclasses for its own keys."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _unwrap(parcel: _Parcel) -> Any:
    return parcel.content


def _compute_parcel(sweeps: dict[str, Sweep], parcel: _Parcel) -> Tables:
    return _compute(sweeps, *parcel.content)
