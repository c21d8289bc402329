"""The registry of records, which stand for internal objects in stored state.

A record is a dict of plain data whose key `KIND` names its kind. Each kind has a
writer, from the object to the record, and a reader, back again. So a file names no
internal class. records.txt describes each kind.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from typing import Any

Record = dict[str, Any]
KIND = "__sknbandit__"
READERS: dict[str, Callable[[Record], Any]] = {}
_WRITERS: dict[str, Callable[[Any], Record]] = {}


def writer_for(kind: type) -> Callable[[Any], Record] | None:
    """Return the writer of a class, or None if it has no record."""
    is_ours = kind.__module__.startswith("sknbandit.")
    return _WRITERS.get(kind.__name__) if is_ours else None


def declare(name: str, kind: Any, write: Callable[[Any], Record], read: Any) -> None:
    """Register a kind of record. `kind` is its class, or a path if that needs torch."""
    key = kind.rpartition(":")[2] if isinstance(kind, str) else kind.__name__
    _WRITERS[key], READERS[name] = lambda value: {KIND: name, **write(value)}, read


def fields_of(value: Any, names: str) -> Record:
    """Return the attributes of `value` with these space-separated names."""
    return {name: getattr(value, name) for name in names.split()}


def declare_plain(name: str, kind: Any, names: str) -> None:
    """Register a kind of record whose fields are its class's constructor arguments."""

    def read(record: Record) -> Any:
        return (pkgutil.resolve_name(kind) if isinstance(kind, str) else kind)(**record)

    declare(name, kind, lambda value: fields_of(value, names), read)


def rewritten(value: Any, change: Callable[[Record], Any], seen: dict[int, Any]) -> Any:
    """Apply `change` to each nested dict, innermost first; shared ones stay shared."""
    if type(value) in (list, tuple):
        return type(value)(rewritten(item, change, seen) for item in value)
    if type(value) is not dict:
        return value
    if id(value) not in seen:
        fields = {key: rewritten(item, change, seen) for key, item in value.items()}
        seen[id(value)] = change(fields)
    return seen[id(value)]
