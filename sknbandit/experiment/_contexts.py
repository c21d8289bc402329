"""Contexts as JSON, and back again with their names, types and gaps."""

from __future__ import annotations

import datetime
import decimal
import json
import reprlib
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.memory import check_dense_size
from .._utils.typing import Array, Data
from ..data import (
    NoContext,
    as_table,
    by_name,
    column_names,
    frame_from_rows,
    frame_rows,
    frame_types,
    is_dicts,
    is_frame,
    is_missing,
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
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]")
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if is_missing(value):
        return None
    for name, (kind, write, _) in _TAGGED.items():
        if isinstance(value, kind):
            return {_TAG: [name, write(value)]}
    raise TypeError(
        f"X holds {value!r}, and its type {type(value).__name__} cannot be stored. "
        "Give that column as numbers or as text."
    )


def _read(node: dict[str, Any]) -> Any:
    return _TAGGED[node[_TAG][0]][2](node[_TAG][1]) if _TAG in node else node


to_json = json.JSONEncoder(separators=(",", ":"), default=_written).encode
from_json = json.JSONDecoder(object_hook=_read).decode


@dataclass(frozen=True)
class Layout:
    """What all of an experiment's decisions share. The first one sets it."""

    form: str  # "none", "array", "dicts", or the library of a data frame
    names: list[Any]
    shape: list[int]  # of one context
    types: list[Any]  # by `frame_types`; for an array, its dtype
    holds: list[str | None]  # by column: "numbers", "others", or so far only gaps
    top_k: int | None

    @classmethod
    def of(cls, X: Data, known: list[Any], top_k: int | None) -> Layout:
        """Return that of a first request, to a bandit that knows these names."""
        types: list[Any] = []
        form, names = "array", []
        if _is_empty(X):
            return cls("none", [], [0], [], [], top_k)
        if is_dicts(X):
            form, names = "dicts", by_name(X, known, gaps=True)[0]
        elif is_frame(X):
            (form, types), names = frame_types(X), column_names(X)
        else:
            X = _dense(X)
            types = [X.dtype.str if X.dtype.kind in "biuf" else "O"]
        if from_json(to_json(names)) != names:
            raise TypeError("The names of X's columns must be strings or integers.")
        shape = [len(names)] if names else list(X.shape[1:])
        return cls(form, names, shape, types, [None] * int(np.prod(shape)), top_k)

    @classmethod
    def loads(cls, text: str) -> Layout:
        return cls(**from_json(text))

    def dumps(self) -> str:
        return to_json(asdict(self))

    def read(self, X: Data, n_rounds: int) -> tuple[Layout, Data, list[str | None]]:
        """Return the layout after a request, its table, and the text of each row."""
        is_empty = _is_empty(X)
        if is_empty or self.form == "none":
            if not (is_empty and self.form == "none"):
                raise self._mismatch("no context" if is_empty else "a context")
            n_rounds = n_rounds if X is None else as_table(X).shape[0]
            return self, NoContext.of(n_rounds), [None] * n_rounds
        table, is_numeric = X, False
        if is_dicts(X) and self.names:
            rows = by_name(X, self.names, gaps=True)[1].tolist()
            table = _dicts(self.names, rows)
        elif is_dicts(X) or is_frame(X):
            if not self.names or column_names(X) != self.names:
                raise self._mismatch(f"the columns {reprlib.repr(column_names(X))}")
            rows = frame_rows(as_table(X))
        else:
            array = _dense(X)
            if self.names or list(array.shape[1:]) != self.shape:
                raise self._mismatch(f"unnamed rows of shape {array.shape[1:]}")
            rows = array.reshape(len(array), -1).tolist()
            is_numeric = array.dtype.kind in "biuf" and "others" not in self.holds
        is_settled = is_numeric and None not in self.holds
        layout = self if is_settled else self._after(rows, X)
        return layout, table, list(map(to_json, rows))

    def _mismatch(self, found: str) -> ValueError:
        had = f"unnamed rows of shape {tuple(self.shape)}"
        had = f"the columns {reprlib.repr(self.names)}" if self.names else had
        return ValueError(
            f"X has {found}, but this experiment's decisions have "
            f"{'no context' if self.form == 'none' else had}. Give the same columns in "
            "the same order, or start an experiment with another name."
        )

    def _after(self, rows: list[list[Any]], X: Data) -> Layout:
        """Note what each column holds. Text among numbers could never be learned."""
        holds, types = self.holds.copy(), self.types
        for j, column in enumerate(zip(*rows, strict=True)):
            if holds[j] == "others":
                continue
            kinds = set(map(type, column)) - {int, float, bool}
            odd = [v for v in column if _is_other(v)] if kinds else []
            if odd and holds[j]:
                raise ValueError(
                    f"The column {self.names[j] if self.names else j!r} of X held "
                    f"numbers so far, and now holds {odd[0]!r}."
                )
            if not (holds[j] or all(map(is_missing, column))):
                holds[j] = "others" if odd else "numbers"
        if holds == self.holds:
            return self
        if is_frame(X) and (found := frame_types(X))[0] == self.form:
            known = zip(self.holds, types, found[1], strict=True)
            types = [old if had else new for had, old, new in known]
        return replace(self, holds=holds, types=types)

    def table(self, texts: Array) -> Data:
        """Undo `read`, in the form of the first request."""
        if self.form == "none":
            return None
        rows = from_json(f"[{','.join(texts)}]")
        if self.form == "dicts":
            return _dicts(self.names, rows)
        if self.form != "array":
            return frame_from_rows(rows, self.names, self.types, self.form)
        is_numeric = "others" not in self.holds
        array = np.array(rows, None if is_numeric else object)
        array = array.astype(float) if is_numeric and array.dtype == object else array
        if is_numeric and self.types != ["O"]:
            with np.errstate(invalid="ignore"):
                narrow = array.astype(self.types[0])
            array = narrow if np.array_equal(narrow, array, True) else array
        return array.reshape(len(rows), *self.shape)


def _is_empty(X: Data) -> bool:
    return X is None or getattr(X, "shape", ())[1:] == (0,)


def _is_other(value: Any) -> bool:
    numbers = int | float | decimal.Decimal | np.integer | np.floating | np.bool_
    return not (isinstance(value, numbers) or is_missing(value))


def _dense(X: Data) -> Array:
    if sparse.issparse(X):
        check_dense_size(X.shape, "X")
        return X.toarray()
    return np.asanyarray(as_table(X))


def _dicts(names: list[Any], rows: list[list[Any]]) -> list[dict[Any, Any]]:
    return [dict(zip(names, row, strict=True)) for row in rows]
