"""The contexts of an experiment's requests as JSON, and back again.

A context is stored as a JSON list of its values. What is needed to rebuild a table from
such lists is stored once, as a `RequestFormat`.
"""

from __future__ import annotations

import contextlib
import datetime
import decimal
import json
import math
import reprlib
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from narwhals import dependencies

from .._utils.optional import require
from .._utils.typing import Array, Data
from ._columns import columns_of
from ._dtypes import frame_from_rows, frame_types
from ._labels import is_missing
from ._schema import (
    Accepts,
    Schema,
    declared_columns,
    describe_column,
    describe_difference,
    values_by_name,
)
from ._tables import (
    NoContext,
    as_dense,
    as_table,
    column_names,
    frame_of,
    has_no_context,
    is_dicts,
    is_frame,
)
from ._values import as_datetime, as_number, infer_kind, is_gap, is_interval, read_as

_HOLDS = {"number": "numbers", "time": "times"}
_KINDS: dict[str | None, str] = {held: kind for kind, held in _HOLDS.items()}
_ADVICE = (
    "Give the same columns in the same order, or start an experiment with another name."
)
_TAG = "__sknbandit__"
# What JSON lacks: its type, and how to write and read it. A datetime is also a date.
_TAGGED: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "span": (
        datetime.timedelta,
        datetime.timedelta.total_seconds,
        lambda seconds: datetime.timedelta(seconds=seconds),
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
    if name != "interval":
        return _TAGGED[name][2](value)
    pandas = require("pandas", "This experiment")
    return pandas.Interval(*pandas.Index(value[:2]), closed=value[2])


_to_json = json.JSONEncoder(separators=(",", ":"), default=_written).encode
_from_json = json.JSONDecoder(object_hook=_read).decode


@dataclass(frozen=True)
class RequestFormat:
    """The container, columns and slate size that an experiment's requests share.

    The first request sets them. Later ones are checked against them, so that a value
    that could never be learned is refused before it is stored.
    """

    form: str  # "none", "array", "dicts", or the library of a data frame
    names: list[Any]
    shape: list[int]  # of one context
    types: list[Any]  # by `frame_types`; for an array, its dtype
    holds: list[str | None]  # by column: "numbers", "times", "others"; None for gaps
    top_k: int | None

    @classmethod
    def of(
        cls, X: Data, schema: Schema, accepts: Accepts, top_k: int | None
    ) -> RequestFormat:
        """Return the format of a first request, to a bandit that has this schema."""
        types: list[Any] = []
        form, names = "array", []
        if has_no_context(X):
            return cls("none", [], [0], [], [], top_k)
        if is_dicts(X):
            form, names = "dicts", values_by_name(X, schema.names, allow_absent=True)[0]
        elif is_frame(X):
            form, names = frame_of(X).implementation.value, column_names(X)
        else:
            X = as_dense(X)
            types = [X.dtype.str if X.dtype.kind in "biuf" else "O"]
        if _from_json(_to_json(names)) != names:
            raise TypeError("The names of X's columns must be strings or integers.")
        shape = [len(names)] if names else list(X.shape[1:])
        columns = declared_columns(accepts, names, math.prod(shape))
        columns = schema.columns if len(schema.columns) == len(columns) else columns
        holds = [
            column.kind and _HOLDS.get(column.kind, "others") for column in columns
        ]
        types = frame_types(X)[1] if is_frame(X) else types
        return cls(form, names, shape, types, holds, top_k)

    @classmethod
    def loads(cls, text: str) -> RequestFormat:
        return cls(**_from_json(text))

    def dumps(self) -> str:
        return _to_json(asdict(self))

    def read(
        self, X: Data, n_rounds: int
    ) -> tuple[RequestFormat, Data, list[str | None]]:
        """Check a request. Return the format after it, its table, and its JSON rows."""
        is_empty = has_no_context(X)
        if is_empty or self.form == "none":
            if not (is_empty and self.form == "none"):
                raise self._mismatch("no context" if is_empty else "a context")
            n_rounds = n_rounds if X is None else as_table(X).shape[0]
            return self, NoContext.of(n_rounds), [None] * n_rounds
        table, is_numeric = X, False
        if is_dicts(X) and self.names:
            rows = values_by_name(X, self.names, allow_absent=True)[1].tolist()
            table = _dicts(self.names, rows)
        elif is_dicts(X) or is_frame(X):
            if not self.names:
                raise self._mismatch("named columns")
            if (names := column_names(X)) != self.names:
                raise ValueError(f"{describe_difference(names, self.names)}. {_ADVICE}")
            rows = _frame_rows(as_table(X))
        else:
            array = as_dense(X)
            if self.names or list(array.shape[1:]) != self.shape:
                raise self._mismatch(f"unnamed rows of shape {array.shape[1:]}")
            if (
                array.dtype.kind in "mM"
            ):  # `tolist` would turn nanoseconds into integers
                array = array.astype(f"{array.dtype.kind}8[us]")
            rows = array.reshape(len(array), -1).tolist()
            is_numeric = array.dtype.kind in "biuf" and {*self.holds} == {"numbers"}
        after = self if is_numeric else self._after(rows, X)
        return after, table, list(map(_to_json, rows))

    def _mismatch(self, found: str) -> ValueError:
        had = f"unnamed rows of shape {tuple(self.shape)}"
        had = f"the columns {reprlib.repr(self.names)}" if self.names else had
        return ValueError(
            f"X has {found}, but this experiment's decisions have "
            f"{'no context' if self.form == 'none' else had}. {_ADVICE}"
        )

    def _after(self, rows: list[list[Any]], X: Data) -> RequestFormat:
        """Note what each column holds, and raise for a value that it cannot hold."""
        holds, types = self.holds.copy(), self.types
        is_open = None in holds and is_frame(X)
        categoricals = columns_of(X)[1] if is_open else ()
        for j, values in enumerate(zip(*rows, strict=True)):
            if holds[j] is None and (kind := infer_kind(values)):
                holds[j] = "others" if j in categoricals else _HOLDS.get(kind, "others")
            if holds[j] in _KINDS:
                read_as(_KINDS[holds[j]], values, describe_column(self.names, j))
        if holds == self.holds:
            return self
        if is_open and (found := frame_types(X))[0] == self.form:
            known = zip(self.holds, types, found[1], strict=True)
            types = [old if had else new for had, old, new in known]
        return replace(self, holds=holds, types=types)

    def table(self, texts: Array) -> Data:
        """Rebuild a table from rows of JSON, in the container of the first request."""
        if self.form == "none":
            return None
        rows = _from_json(f"[{','.join(texts)}]")
        parsers = {"numbers": as_number, "times": as_datetime}
        for j, parse in enumerate(parsers.get(held or "") for held in self.holds):
            for row in rows if parse else ():  # numbers and dates may come as strings
                if parse and type(row[j]) is str:
                    row[j] = None if is_gap(row[j]) else parse(row[j])
        if self.form == "dicts":
            return _dicts(self.names, rows)
        if self.form != "array":
            return frame_from_rows(rows, self.names, self.types, self.form)
        array = np.array(rows, dtype=object)
        if {*self.holds} <= {"numbers", None}:
            with contextlib.suppress(TypeError, ValueError):  # durations stay objects
                array = _narrowed(rows, self.types[0])
        return array.reshape(len(rows), *self.shape)


def _narrowed(rows: list[list[Any]], dtype: str) -> Array:
    """Return numbers in the dtype of the first request, if that changes none."""
    array = np.array(rows)
    array = array if array.dtype.kind in "biuf" else np.array(rows, dtype=float)
    if dtype == "O":
        return array
    with np.errstate(invalid="ignore"):
        narrow = array.astype(dtype)
    return narrow if np.array_equal(narrow, array, equal_nan=True) else array


def _frame_rows(X: Data) -> list[Any]:
    if dependencies.is_pandas_dataframe(X):  # narwhals would go column by column
        return X.to_numpy(object).tolist()
    return frame_of(X).rows()


def _dicts(names: list[Any], rows: list[list[Any]]) -> list[dict[Any, Any]]:
    return [dict(zip(names, row, strict=True)) for row in rows]
