"""The contexts of an experiment's requests as JSON, and back again.

A context is stored as a JSON list of its values. What is needed to rebuild a table from
such lists is stored once, as a `RequestFormat`.
"""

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
from narwhals import dependencies

from .._utils.typing import Array, Data
from ._dtypes import frame_from_rows, frame_types
from ._labels import is_missing
from ._schema import values_by_name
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
    for name, (kind, write, _) in _TAGGED.items():
        if isinstance(value, kind):
            return {_TAG: [name, write(value)]}
    raise TypeError(
        f"X holds {value!r}, and its type {type(value).__name__} cannot be stored. "
        "Give that column as numbers or as text."
    )


def _read(node: dict[str, Any]) -> Any:
    return _TAGGED[node[_TAG][0]][2](node[_TAG][1]) if _TAG in node else node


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
    holds: list[str | None]  # by column: "numbers", "others", or None if all missing
    top_k: int | None

    @classmethod
    def of(cls, X: Data, known: list[Any], top_k: int | None) -> RequestFormat:
        """Return the format of a first request, to a bandit that knows these names."""
        types: list[Any] = []
        form, names = "array", []
        if has_no_context(X):
            return cls("none", [], [0], [], [], top_k)
        if is_dicts(X):
            form, names = "dicts", values_by_name(X, known, allow_absent=True)[0]
        elif is_frame(X):
            (form, types), names = frame_types(X), column_names(X)
        else:
            X = as_dense(X)
            types = [X.dtype.str if X.dtype.kind in "biuf" else "O"]
        if _from_json(_to_json(names)) != names:
            raise TypeError("The names of X's columns must be strings or integers.")
        shape = [len(names)] if names else list(X.shape[1:])
        return cls(form, names, shape, types, [None] * int(np.prod(shape)), top_k)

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
            if not self.names or column_names(X) != self.names:
                raise self._mismatch(f"the columns {reprlib.repr(column_names(X))}")
            rows = _frame_rows(as_table(X))
        else:
            array = as_dense(X)
            if self.names or list(array.shape[1:]) != self.shape:
                raise self._mismatch(f"unnamed rows of shape {array.shape[1:]}")
            rows = array.reshape(len(array), -1).tolist()
            is_numeric = array.dtype.kind in "biuf" and "others" not in self.holds
        is_settled = is_numeric and None not in self.holds
        after = self if is_settled else self._after(rows, X)
        return after, table, list(map(_to_json, rows))

    def _mismatch(self, found: str) -> ValueError:
        had = f"unnamed rows of shape {tuple(self.shape)}"
        had = f"the columns {reprlib.repr(self.names)}" if self.names else had
        return ValueError(
            f"X has {found}, but this experiment's decisions have "
            f"{'no context' if self.form == 'none' else had}. Give the same columns in "
            "the same order, or start an experiment with another name."
        )

    def _after(self, rows: list[list[Any]], X: Data) -> RequestFormat:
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
        """Rebuild a table from rows of JSON, in the container of the first request."""
        if self.form == "none":
            return None
        rows = _from_json(f"[{','.join(texts)}]")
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


def _is_other(value: Any) -> bool:
    numbers = int | float | decimal.Decimal | np.integer | np.floating | np.bool_
    return not (isinstance(value, numbers) or is_missing(value))


def _frame_rows(X: Data) -> list[Any]:
    if dependencies.is_pandas_dataframe(X):  # narwhals would go column by column
        return X.to_numpy(object).tolist()
    return frame_of(X).rows()


def _dicts(names: list[Any], rows: list[list[Any]]) -> list[dict[Any, Any]]:
    return [dict(zip(names, row, strict=True)) for row in rows]
