"""Between an estimator's attributes and the plain data that is stored of them.

To change what is stored, raise `FORMAT`, and add the last format's migration to
`_MIGRATIONS`.
"""

from __future__ import annotations

import contextvars
import enum
import inspect
import sys
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline as SklearnPipeline

from .._utils.mixins import State, Stored
from .._utils.random import Unstarted
from ..estimators import Pipeline
from . import (  # noqa: F401 (they declare records)
    _auto_records,
    _format1,
    _format2,
    _format2_auto,
    _format3,
    _model_records,
    _pandas,
)
from ._records import KIND, READERS, rewritten, writer_for

FORMAT = 4
# Each turns the state of a class from its format into the next.
_MIGRATIONS = {1: _format1.migrate, 2: _format2.migrate, 3: _format3.migrate}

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
    state = {k: v for k, v in attributes.copy().items() if type(v) is not Unstarted}
    if for_skops.get() and "arm_features" in state:
        state["arm_features"] = _pandas.features_record(state["arm_features"])
    return {"_format": FORMAT, **_encode(state, {})}


def read(state: State, kind: type) -> State:
    """Undo `write`. A parameter that the class has gained since gets its default."""
    state = dict(state)
    check_format(first := state.pop("_format"))
    for number in range(first, FORMAT):
        state = _MIGRATIONS[number](state, kind)
    for name, parameter in inspect.signature(kind).parameters.items():
        if parameter.default is not parameter.empty and not hasattr(kind, name):
            state.setdefault(name, parameter.default)
    return rewritten(state, _build, {})


def _write_pipeline(pipeline: Pipeline) -> State:
    """Store a pipeline as sklearn does, with no format number, but for its schema."""
    state = SklearnPipeline.__getstate__(pipeline)
    return {k: _encode(v, {}) if k == "_schema" else v for k, v in state.items()}


def _read_pipeline(pipeline: Pipeline, state: State) -> None:
    state = _format3.migrate(_format2.migrate_input(state), Pipeline)
    if "_schema" in state:
        state["_schema"] = rewritten(state["_schema"], _build, {})
    SklearnPipeline.__setstate__(pipeline, state)


Stored._write, Stored._read = write, read
Pipeline.__getstate__ = _write_pipeline  # type: ignore[method-assign, assignment]
Pipeline.__setstate__ = _read_pipeline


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


def _build(fields: State) -> Any:
    """Return the object that a record stands for, and any other dict as it is."""
    if (kind := fields.pop(KIND, None)) is None:
        return fields
    if kind == "torch":
        return _torch().put_together(**fields)
    if kind == "enum":
        return fields["kind"][fields["name"]]
    for name, field in fields.items():
        if isinstance(field, np.ndarray):
            fields[name] = np.asarray(field, order="C")
    return READERS[kind](fields)


def _torch() -> Any:
    from ..networks import _storage

    return _storage
