"""Single values of any usual type as JSON, and back again."""

from __future__ import annotations

import datetime
import decimal
import json
import uuid
from collections.abc import Callable
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from .._utils.optional import require
from ._labels import is_missing
from ._values import is_interval, zone_of

_TAG = "__sknbandit__"
# What JSON lacks: its type, and how to write and read it. A datetime is also a date.
_TAGGED: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "duration": (
        datetime.timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "uuid": (uuid.UUID, str, uuid.UUID),
}


def _written(value: Any) -> Any:
    """Return what stands in JSON for a value of a type that JSON lacks."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]")
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if is_missing(value):
        return None
    if is_interval(value):
        return {_TAG: ["interval", [value.left, value.right, value.closed]]}
    if isinstance(value, datetime.datetime) and (zone := zone_of([value])):
        return {_TAG: ["zoned", [str(value), zone]]}
    for name, (kind, write, _) in _TAGGED.items():
        if isinstance(value, kind):
            return {_TAG: [name, write(value)]}
    raise TypeError(
        f"X holds {value!r}, and its type {type(value).__name__} cannot be stored. "
        "Give that column as numbers or as text."
    )


def _read(node: dict[str, Any]) -> Any:
    """Undo `_written`."""
    if _TAG not in node:
        return node
    name, value = node[_TAG]
    if name == "zoned":
        zone = datetime.UTC if value[1] == "UTC" else ZoneInfo(value[1])
        time = datetime.datetime.fromisoformat(value[0])
        # When clocks go back an hour comes twice, and the offset tells which it is.
        first = time.replace(tzinfo=zone)
        return first.replace(fold=int(first.utcoffset() != time.utcoffset()))
    if name == "span":  # a duration in seconds, from schema 1
        return datetime.timedelta(seconds=value)
    if name != "interval":
        return _TAGGED[name][2](value)
    pandas = require("pandas", "This experiment")
    return pandas.Interval(*pandas.Index(value[:2]), closed=value[2])


_encode = json.JSONEncoder(separators=(",", ":"), default=_written).encode
from_json = json.JSONDecoder(object_hook=_read).decode


def to_json(value: Any) -> str:
    """Return a value as JSON, or raise if that could not be read back."""
    try:
        text = _encode(value)
    except RecursionError:
        raise ValueError("X holds a value that is nested too deeply.") from None
    if _TAG in text and _has_tag(value):
        raise ValueError(f"X holds a dict with the key {_TAG!r}, which is reserved.")
    if "\\ud" in text:
        try:
            json.dumps(value, ensure_ascii=False, default=_written).encode()
        except UnicodeEncodeError:
            raise ValueError(
                "X holds a string with half a surrogate pair, which is not valid text."
            ) from None
    return text


def _has_tag(value: Any) -> bool:
    if isinstance(value, dict):
        return _TAG in value or _has_tag(list(value.values()))
    if isinstance(value, np.ndarray):
        return _has_tag(value.tolist())
    return isinstance(value, list | tuple) and any(map(_has_tag, value))
