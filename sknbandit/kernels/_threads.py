"""Large kernel matrices, computed in tiles on as many threads as BLAS may use."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

# Fewer entries than this are done before a thread has started.
_ENTRIES_PER_THREAD = 500_000

_cores = threading.Lock()


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def threads_for(n_entries: int) -> int:
    """Return how many threads a job should get.

    BLAS's limit is the one that joblib's workers and ``threadpool_limits`` set.
    """
    if n_entries < 2 * _ENTRIES_PER_THREAD:
        return 1
    limits = [library.num_threads for library in _blas().lib_controllers]
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        if os.environ.get(name, "").isdigit():
            limits.append(int(os.environ[name]))
    limit = min(limits) if limits else joblib.cpu_count()
    return max(1, min(limit, n_entries // _ENTRIES_PER_THREAD))


def in_threads(task: Callable[[T], None], tiles: Iterable[T], n_threads: int) -> None:
    """Call `task` on each tile.

    Each thread does its own matrix products, with BLAS held to one thread: idle BLAS
    threads spin, and would halve the speed of the work between the products. That
    limit is global, so only one caller at a time fans out; the others work alone.
    """
    if n_threads == 1 or not _cores.acquire(blocking=False):
        for tile in tiles:
            task(tile)
        return
    try:
        with _blas().limit(limits=1), ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(task, tiles))
    finally:
        _cores.release()
