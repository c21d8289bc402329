"""The contexts of an experiment's requests as JSON, and back again.

A context is stored as a JSON list of its values. What is needed to rebuild a table from
such lists is stored once, as a `RequestFormat`.
"""

from __future__ import annotations

import contextlib
import decimal
import math
import reprlib
from dataclasses import asdict, dataclass, replace
from datetime import date, datetime, time, timedelta
from itertools import chain
from typing import Any

import numpy as np
from narwhals import dependencies

from .._utils.typing import Array, Data
from ._columns import columns_of
from ._dtypes import frame_from_rows, frame_types
from ._json import from_json, to_json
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
from ._values import as_datetime, as_number, infer_kind, is_gap, read_as, spell

_HOLDS = {"number": "numbers", "time": "times"}
_KINDS: dict[str | None, str] = {held: kind for kind, held in _HOLDS.items()}
_RETYPE = (
    "If it is a column of categories or text, say so with update(column_types=...). If "
    "the value is missing, give None."
)
_ADVICE = (
    "Give the same columns in the same order. To add a column, call "
    "update(column_types=...)."
)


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
    n_added: int = 0  # the last columns, which came later and which a request may lack

    @classmethod
    def of(
        cls,
        X: Data,
        schema: Schema,
        accepts: Accepts,
        updates: dict[Any, str],
        top_k: int | None,
    ) -> RequestFormat:
        """Return the format of a first request, to a bandit that has this schema.

        `updates` are column types that were set since; the request may lack those.
        """
        own = {
            k: v for k, v in (accepts.column_types or {}).items() if k not in updates
        }
        first = cls._of(X, schema, accepts._replace(column_types=own), top_k)
        return first.with_types(updates)

    @classmethod
    def _of(
        cls, X: Data, schema: Schema, accepts: Accepts, top_k: int | None
    ) -> RequestFormat:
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
        if from_json(to_json(names)) != names:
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
        return cls(**from_json(text))

    def dumps(self) -> str:
        return to_json(asdict(self))

    def read(
        self, X: Data, n_rounds: int
    ) -> tuple[RequestFormat, Data, list[str | None]]:
        """Check a request. Return the format after it, its table, and its JSON rows."""
        if has_no_context(X):
            n_rounds = n_rounds if X is None else as_table(X).shape[0]
            if self.form == "none":
                return self, NoContext.of(n_rounds), [None] * n_rounds
            if self.n_added < len(self.holds):
                raise self._mismatch("no context")
            X = [{}] * n_rounds
        elif self.form == "none":
            raise self._mismatch("a context")
        table, is_numeric = X, False
        if is_dicts(X) and self.names:
            _, values = values_by_name(X, self.names, allow_absent=True, advice=_ADVICE)
            table = _dicts(self.names, rows := values.tolist())
        elif is_dicts(X) or is_frame(X):
            if not self.names:
                raise self._mismatch("named columns")
            names, rows = column_names(X), _frame_rows(as_table(X))
            if names != self.names:
                rows, X = self._rearranged(names, rows), None
                table = self._table(rows)
        else:
            array = as_dense(X)
            if self.names and array.ndim == 1:
                raise ValueError(
                    "X has one dimension, but this experiment's decisions have named "
                    "columns. Give one row as a dict, or as a frame: df.iloc[[0]]."
                )
            if self.names or list(array.shape[1:]) != self.shape:
                raise self._mismatch(f"unnamed rows of shape {array.shape[1:]}")
            # `tolist` would turn nanoseconds into integers.
            if array.dtype.kind in "mM":
                array = array.astype(f"{array.dtype.kind}8[us]")
            rows = array.reshape(len(array), -1).tolist()
            is_numeric = array.dtype.kind in "biuf" and {*self.holds} == {"numbers"}
        after = self if is_numeric else self._after(rows, X)
        return after, table, list(map(to_json, rows))

    def _rearranged(self, names: list[Any], rows: list[Any]) -> list[list[Any]]:
        """Put a frame's added columns last, with gaps for those that it lacks."""
        n_first = len(self.names) - self.n_added
        first, added = self.names[:n_first], self.names[n_first:]
        if (others := [name for name in names if name not in added]) != first:
            raise ValueError(f"{describe_difference(others, first)}. {_ADVICE}")
        return [[row.get(name) for name in self.names] for row in _dicts(names, rows)]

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
                name = describe_column(self.names, j)
                read_as(_KINDS[holds[j]], values, name, advice=_RETYPE)
        if holds == self.holds:
            return self
        if is_open and (found := frame_types(X))[0] == self.form:
            known = zip(self.holds, types, found[1], strict=True)
            types = [old if had else new for had, old, new in known]
        elif self.form not in ("array", "dicts"):  # a dtype of gaps may not suit
            both = zip(self.holds, holds, types, strict=True)
            types = [None if not had and now in _KINDS else t for had, now, t in both]
        return replace(self, holds=holds, types=types)

    def with_types(self, column_types: dict[Any, str]) -> RequestFormat:
        """Return the format with these types of columns. New columns come last."""
        new = self
        for name, kind in column_types.items():
            held, names = _HOLDS.get(kind, "others"), new.names
            if name in names or (type(name) is int and 0 <= name < len(new.holds)):
                j = names.index(name) if name in names else name
                if new.holds[j] != held:
                    types = new.types.copy()
                    if new.form not in ("array", "dicts"):
                        types[j] = None
                    holds = [*new.holds[:j], held, *new.holds[j + 1 :]]
                    new = replace(new, holds=holds, types=types)
            elif new.form == "array" or not isinstance(name, str):
                raise ValueError(
                    f"column_types has {name!r}, which is not a column. A new column "
                    "needs a string as its name, and contexts whose columns have names."
                )
            else:
                form = "dicts" if new.form == "none" else new.form
                types = [] if form == "dicts" else [*new.types, None]
                shape, holds = [len(names) + 1], [*new.holds, held]
                new = RequestFormat(
                    form,
                    [*names, name],
                    shape,
                    types,
                    holds,
                    new.top_k,
                    new.n_added + 1,
                )
        return new

    def check_stored(self, texts: Array) -> None:
        """Raise if a stored context has a value that its column cannot hold."""
        for j, values in enumerate(zip(*self._rows(texts), strict=True)):
            if self.holds[j] in _KINDS:
                name = describe_column(self.names, j)
                read_as(
                    _KINDS[self.holds[j]], values, name, advice="Give another type."
                )

    @property
    def lists_categories(self) -> bool:
        """Whether the dtype of some column has a list of its categories."""
        return bool(self._listing())

    def _listing(self) -> list[int]:
        kinds = enumerate(self.types)
        return [j for j, kind in kinds if type(kind) is dict and "categories" in kind]

    def categories_in(self, texts: Array) -> set[tuple[int, Any]]:
        """Return the values that some contexts have in those columns, by column."""
        rows = self._rows(texts)
        return {(j, to_json(row[j])) for j in self._listing() for row in rows}

    def without_categories(self, values: set[tuple[int, Any]]) -> RequestFormat:
        """Return the format whose dtypes no longer list some `categories_in`."""
        types = self.types.copy()
        for j in self._listing():
            kept = [c for c in types[j]["categories"] if (j, to_json(c)) not in values]
            types[j] = types[j] | {"categories": kept}
        return replace(self, types=types)

    def _rows(self, texts: Array) -> list[list[Any]]:
        """Decode stored contexts. Columns that were added since get gaps."""
        rows = from_json(f"[{','.join(text or '[]' for text in texts)}]")
        for row in rows if self.n_added else ():
            row += [None] * (len(self.holds) - len(row))
        return rows

    def table(self, texts: Array, *, keep_types: bool = False) -> Data:
        """Rebuild a table from rows of JSON, in the container of the first request.

        With `keep_types`, a `Schema` infers the same type for a column from any of its
        rows: numbers among strings become strings, and among times, times.
        """
        if self.form == "none":
            return None
        rows = self._rows(texts)
        for j in range(len(self.holds)):
            convert, plain = self._converter(j, keep_types)
            for row in rows if convert else ():
                if type(row[j]) not in plain:
                    with contextlib.suppress(ValueError, TypeError, OverflowError):
                        row[j] = None if is_gap(row[j]) else convert(row[j])
        return self._table(rows)

    def _converter(self, j: int, keep_types: bool) -> tuple[Any, tuple[type, ...]]:
        """Return how to convert a column's stored values, and the types that stay."""
        if self.holds[j] == "numbers":
            return as_number, (float, int, bool, decimal.Decimal, timedelta, time)
        if self.holds[j] == "times":
            return as_datetime, (datetime, date)
        kind = self.types[j] if self.form not in ("array", "dicts") else None
        is_categorical = kind and kind["name"] in ("category", "Categorical", "Enum")
        return (spell if keep_types and not is_categorical else None), (str,)

    def _table(self, rows: list[list[Any]]) -> Data:
        if self.form == "dicts":
            return _dicts(self.names, rows)
        if self.form != "array":
            return frame_from_rows(rows, self.names, self.types, self.form)
        values = chain.from_iterable(rows)
        array = np.fromiter(values, object, len(rows) * len(self.holds))
        if {*self.holds} <= {"numbers", None}:
            with contextlib.suppress(TypeError, ValueError):  # durations stay objects
                array = _narrowed(rows, self.types[0])
        return array.reshape(len(rows), *self.shape)

    def column(self, texts: Array, name: Any) -> tuple[list[Any], bool]:
        """Return one column of stored contexts, and whether it has numbers or times.

        A column without a name goes by its position, or by a name such as "x0".
        """
        names = self.names or [f"x{j}" for j in range(len(self.holds))]
        places = {} if self.names else {str(j): j for j in range(len(names))}
        places |= {str(known): j for j, known in enumerate(names)}
        if (j := names.index(name) if name in names else places.get(str(name))) is None:
            known = f"the columns {reprlib.repr(names)}" if names else "no context"
            raise ValueError(f"{name!r} is not a column: the decisions have {known}.")
        values = [row[j] for row in self._rows(texts)]
        if self.holds[j] not in _KINDS:
            return values, False
        convert, _ = self._converter(j, keep_types=False)
        kept = (bool, int) if self.holds[j] == "numbers" else (date,)
        return [
            None if is_gap(v) else v if type(v) in kept else convert(v) for v in values
        ], True

    def columns(self, texts: Array) -> dict[Any, Any]:
        """Return stored contexts as columns for a pandas frame, by name."""
        names = self.names or [f"x{j}" for j in range(len(self.holds))]
        types = self.types if self.form == "pandas" else [None] * len(names)
        if not (names and len(texts)):
            return {name: [] for name in names}
        as_pandas = replace(self, form="pandas", names=names, types=types)
        return dict(as_pandas.table(texts).items())


def _narrowed(rows: list[list[Any]], dtype: str) -> Array:
    """Return numbers in the dtype of the first request, if that changes none."""
    array = np.array(rows)
    array = array if array.dtype.kind in "biuf" else np.array(rows, dtype=float)
    if dtype == "O":
        return array
    with np.errstate(all="ignore"):
        narrow = array.astype(dtype)
    return narrow if np.array_equal(narrow, array, equal_nan=True) else array


def _frame_rows(X: Data) -> list[Any]:
    if dependencies.is_pandas_dataframe(X):  # narwhals would go column by column
        return X.to_numpy(object).tolist()
    return frame_of(X).rows()


def _dicts(names: list[Any], rows: list[list[Any]]) -> list[dict[Any, Any]]:
    return [dict(zip(names, row, strict=True)) for row in rows]
