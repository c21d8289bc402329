"""Between an estimator's attributes and the plain data that is stored of them.

To change what is stored, raise `FORMAT`, write its file, and turn the last format's
file into a frozen translation, as `_format1` is.
"""

from __future__ import annotations

import contextvars
import enum
import sys
from typing import Any

import numpy as np

from .._utils.stored import State, Stored
from .._utils.validation import as_python, check_matrix
from . import (  # noqa: F401 (they declare records)
    _format1,
    _format2,
    _format2_auto,
    _format2_process,
)
from ._records import KIND, READERS, writer_for

FORMAT = 2

#: Set while `save` runs. Pickle can store torch modules, enums and data frames, but
#: skops cannot.
for_skops = contextvars.ContextVar("for_skops", default=False)


def check_format(number: int) -> None:
    """Raise for state from the future."""
    if number > FORMAT:
        raise ValueError(
            f"This was stored in format {number} by a newer sknbandit; this one reads "
            f"formats up to {FORMAT}. Upgrade sknbandit."
        )


def write(attributes: State) -> State:
    attributes = dict(attributes)
    features = attributes.get("arm_features")
    if for_skops.get() and hasattr(features, "columns"):
        attributes["arm_features"] = _frame_record(features)
    return {"_format": FORMAT, **_encode(attributes, {})}


def read(state: State) -> State:
    state = dict(state)
    check_format(number := state.pop("_format"))
    return _decode(_format1.translate(state) if number == 1 else state, {})


Stored._write, Stored._read = write, read


def _frame_record(frame: Any) -> Any:
    values = check_matrix(frame, "arm_features")
    if not hasattr(frame, "iloc"):  # only pandas labels its rows
        return values
    index, columns = as_python(frame.index), as_python(frame.columns)
    return {KIND: "frame", "data": values, "index": index, "columns": columns}


def _encode(value: Any, seen: dict[int, Any]) -> Any:
    """Return plain data, in which what was shared is still shared."""
    if type(value) in (list, tuple):
        return type(value)(_encode(item, seen) for item in value)
    if type(value) is dict:
        return {key: _encode(item, seen) for key, item in list(value.items())}
    if id(value) not in seen:
        if writer := writer_for(type(value)):
            record = writer(value)
        elif not for_skops.get():
            return value
        elif isinstance(value, enum.Enum):
            record = {KIND: "enum", "kind": type(value), "name": value.name}
        elif "torch" in sys.modules and (parts := _torch().take_apart(value)):
            record = {KIND: "torch", **parts}
        else:
            return value
        seen[id(value)] = value, _encode(record, seen)  # held, so its id stays its own
    return seen[id(value)][1]


def _decode(value: Any, seen: dict[int, Any]) -> Any:
    """Undo `_encode`."""
    if type(value) in (list, tuple):
        return type(value)(_decode(item, seen) for item in value)
    if type(value) is not dict:
        return value
    if id(value) not in seen:
        fields = {key: _decode(item, seen) for key, item in value.items()}
        if KIND not in fields:
            return fields
        seen[id(value)] = _build(fields.pop(KIND), fields)
    return seen[id(value)]


def _build(kind: str, fields: State) -> Any:
    if kind == "torch":
        return _torch().put_together(**fields)
    if kind == "enum":
        return fields["kind"][fields["name"]]
    if kind == "frame":
        import pandas

        return pandas.DataFrame(**fields)
    for name, field in fields.items():
        if isinstance(field, np.ndarray):
            fields[name] = np.asarray(field, order="C")
    return READERS[kind](fields)


def _torch() -> Any:
    from ..networks import _storage

    return _storage
