"""How the records of format 2 are declared."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Record = dict[str, Any]
KIND = "__sknbandit__"
READERS: dict[str, Callable[[Record], Any]] = {}
_WRITERS: dict[str, Callable[[Any], Record]] = {}


def writer_for(kind: type) -> Callable[[Any], Record] | None:
    is_ours = kind.__module__.startswith("sknbandit.")
    return _WRITERS.get(kind.__name__) if is_ours else None


def declare(name: str, kind: Any, write: Callable[[Any], Record], read: Any) -> None:
    _WRITERS[getattr(kind, "__name__", kind)] = lambda value: {
        KIND: name,
        **write(value),
    }
    READERS[name] = read


def fields_of(value: Any, names: str) -> Record:
    return {name: getattr(value, name) for name in names.split()}


def declare_plain(name: str, kind: Any, names: str, build: Any = None) -> None:
    """Declare a record whose fields are, for now, the arguments of a class."""
    declare(name, kind, lambda v: fields_of(v, names), lambda r: (build or kind)(**r))
