"""Calls that change an estimator: one at a time, and wholly or not at all."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .forks import after_fork

Method = TypeVar("Method", bound=Callable[..., Any])

# By the id of the estimator, which a lock would make unfit to copy or store. The weak
# reference beside each lock takes it away with its estimator.
_locks: dict[int, tuple[threading.RLock, weakref.ref[Any]]] = {}
# For each call under way: its thread, its estimator, and the attributes that had.
_running: dict[int, tuple[int, Any, dict[str, Any]]] = {}


def _new_lock(estimator: Any) -> tuple[threading.RLock, weakref.ref[Any]]:
    forget = functools.partial(_locks.pop, id(estimator))
    entry = threading.RLock(), weakref.ref(estimator, forget)
    return _locks.setdefault(id(estimator), entry)


def _undo_other_threads() -> None:
    _locks.clear()
    for call, (thread, estimator, before) in reversed(list(_running.items())):
        if thread != threading.get_ident():
            estimator.__dict__ = before
            del _running[call]


after_fork(_undo_other_threads)


def atomic(method: Method) -> Method:
    """Let writers take turns, and undo one's assignments if it raises.

    That is enough, because nothing that an estimator has learned changes in place.
    For the same reason, readers need no lock.
    """

    @functools.wraps(method)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        lock, _ = _locks.get(id(self)) or _new_lock(self)
        with lock:
            before = vars(self).copy()
            try:
                _running[id(before)] = threading.get_ident(), self, before
                return method(self, *args, **kwargs)
            except BaseException:
                self.__dict__ = before
                raise
            finally:
                _running.pop(id(before), None)

    return cast(Method, guarded)
