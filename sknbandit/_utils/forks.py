"""Locks and hooks that keep the package usable in a forked process.

Only the thread that forks lives on in the child. What another thread had begun stays
half done there, and its locks stay taken. So a fork waits for the steps that are short
and run none of the user's code, and the child undoes the others.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

# Windows does not fork.
_register = getattr(os, "register_at_fork", lambda **hooks: None)


def fork_safe_lock() -> threading.RLock:
    """Return a lock that a fork waits for. Later ones are waited for first."""
    lock = threading.RLock()
    _register(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock


def before_fork(prepare: Callable[[], object]) -> None:
    """Have the parent call this just before each fork."""
    _register(before=prepare)


def after_fork(undo: Callable[[], object]) -> None:
    """Have each forked process call this first. It must wait for nothing."""
    _register(after_in_child=undo)


def in_fresh_thread(solve: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call one of scipy's HiGHS solvers in a thread of its own.

    HiGHS keeps a pool of workers for each thread that calls it. A forked process would
    inherit the pool but not the workers, and wait for them for ever.
    """
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(solve, *args, **options).result()


#: Held where a fork must not happen: in short updates of shared state, and in the
#: import of numba or torch, which take their own locks.
no_fork = fork_safe_lock()
