"""Large kernel matrices, computed in tiles on as many threads as BLAS may use."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from .forks import fork_safe_lock, no_fork

T = TypeVar("T")

# Fewer entries than this are done before a thread has started.
_ENTRIES_PER_THREAD = 500_000
MIN_PARALLEL_ENTRIES = 2 * _ENTRIES_PER_THREAD
# Held by the caller that has limited BLAS to one thread.
_limiting = fork_safe_lock()
# A fork takes this lock before it waits for `_limiting`. Otherwise a new job would
# start without the limit, and OpenBLAS hangs if a fork comes while its threads work.
_entrance = fork_safe_lock()


@functools.cache
def _blas() -> ThreadpoolController:
    with no_fork:
        return ThreadpoolController().select(user_api="blas")


def threads_for(n_entries: int) -> int:
    """Return how many threads should compute a matrix with so many entries.

    This respects BLAS's limit, which joblib's workers and ``threadpool_limits`` set.
    """
    if n_entries < MIN_PARALLEL_ENTRIES:
        return 1
    limits = [library.num_threads for library in _blas().lib_controllers]
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        if os.environ.get(name, "").isdigit():
            limits.append(int(os.environ[name]))
    limit = min(limits) if limits else joblib.cpu_count()
    return max(1, min(limit, n_entries // _ENTRIES_PER_THREAD))


@contextlib.contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, unless another caller is doing so.

    Only the thread that set a limit can lift it: threadpoolctl ignores the others
    where the limit is the whole process's, and elsewhere each has its own.
    """
    with _entrance:
        is_first = _limiting.acquire(blocking=False)
    if not is_first:
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _limiting.release()


def in_threads(task: Callable[[T], None], tiles: Iterable[T], n_threads: int) -> None:
    """Call `task` on each tile.

    Each thread does its own matrix products, with BLAS held to one thread: idle BLAS
    threads spin, and would halve the speed of the work between the products. Callers
    that come meanwhile see that limit in `threads_for`, and work alone.
    """
    with _one_blas_thread():
        if n_threads == 1:
            for tile in tiles:
                task(tile)
        else:
            with ThreadPoolExecutor(n_threads) as pool:
                list(pool.map(task, tiles))
