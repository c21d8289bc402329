"""Atomic updates of an estimator: one writer at a time, rolled back on an error."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .forks import after_fork

Method = TypeVar("Method", bound=Callable[..., Any])

# The locks, by the id of their estimator. As an attribute, a lock would prevent copying
# and storing. The weak reference beside each removes it when its estimator is freed.
_locks: dict[int, tuple[threading.RLock, weakref.ref[Any]]] = {}
# For each call under way: its thread, its estimator, and the earlier attributes.
_running: dict[int, tuple[int, Any, dict[str, Any]]] = {}


def _new_lock(estimator: Any) -> tuple[threading.RLock, weakref.ref[Any]]:
    forget = functools.partial(_locks.pop, id(estimator))
    entry = threading.RLock(), weakref.ref(estimator, forget)
    return _locks.setdefault(id(estimator), entry)


def _undo_other_threads() -> None:
    """After a fork, roll back the calls of the threads that the child does not have."""
    _locks.clear()
    for call, (thread, estimator, before) in reversed(list(_running.items())):
        if thread != threading.get_ident():
            estimator.__dict__ = before
            del _running[call]


after_fork(_undo_other_threads)


def atomic(method: Method) -> Method:
    """Decorate a method: lock its estimator, and restore the attributes on an error.

    A shallow copy is enough, as nothing that an estimator has learned changes in place.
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
