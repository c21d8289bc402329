"""The schema of an estimator's input, and the one reader of tables that applies it.

`read_table` turns a table in any container into a float matrix. An estimator that
passes tables on to others, such as a pipeline, uses `record_columns` and
`match_columns` instead, which leave the values alone.
"""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from narwhals import dependencies
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._utils.parameters import check_option
from .._utils.typing import Array, Data
from ._columns import Column, columns_of, encode_reading
from ._dtypes import categorical, frame_types, new_frame, typed
from ._encoding import KINDS, Encoding
from ._numbers import check_magnitude, check_matrix
from ._tables import as_table, column_names, field_names, frame_of, is_dicts, is_frame
from ._text import TEXT_WIDTH

#: The most columns that a raw table may have.
MAX_COLUMNS = 20_000
# The kinds of numpy dtype for objects, strings, durations and dates.
_NOT_NUMBERS = "OUSTmM"
_LEAVE_OUT = "Leave it out, or call fit to start again."


class Accepts(NamedTuple):
    """What a model can take in a table besides finite numbers.

    `column_types` are the types that the user has declared, by name or position.
    """

    missing: bool = False
    categories: bool = False
    #: Whether it takes times and text too, and categories as hashes.
    raw: bool = False
    column_types: Mapping[Any, str] | None = None


@dataclass(frozen=True)
class Schema:
    """The names and types of an estimator's input columns, and how to encode them.

    It is immutable: `encode` returns a new schema if a table tells more about a column.
    """

    names: list[Any]  # empty if the columns have none
    #: For a data frame, its library and, if it is passed on, its dtypes.
    library: str | None = None
    dtypes: list[Any] | None = None
    #: sklearn checks names only if they are strings, and in frames that it knows.
    is_checked_by_sklearn: bool = True
    #: The type of each column. It is empty if all hold numbers.
    columns: tuple[Column, ...] = ()
    #: Pairs of a column's index and a further reading of it. They follow the columns in
    #: the encoded matrix, in the order in which they arose.
    readings: tuple[tuple[int, str], ...] = ()

    def is_ready(self, X: Data, n_columns: int) -> bool:
        """Tell whether `X` is already the matrix that `read_table` would return."""
        return (
            type(X) is np.ndarray
            and not (self.names or self.columns)
            and X.dtype == np.float64
            and X.shape[1:] == (n_columns,)
            and X.flags.c_contiguous
            and 0 < X.size == np.count_nonzero(np.isfinite(X))
        )

    @property
    def encoding(self) -> Encoding:
        """What a model is told about each position of the encoded matrix."""
        kinds = [column.kind or "number" for column in self.columns]
        sources = list(range(len(kinds)))
        for j, reading in self.readings:
            width = TEXT_WIDTH if reading == "text" else 1
            kinds += [reading] * width
            sources += [j] * width
        return Encoding(tuple(kinds), tuple(sources))

    def encoding_of(self, matrix: Array) -> Encoding:
        """Return `encoding`, also if all the columns of this matrix are numbers."""
        return self.encoding if self.columns else Encoding.of_numbers(matrix.shape[1])

    def column_types(self, n_columns: int) -> dict[Any, str | None]:
        """Return the type of each column, by its name or else its position."""
        types = [c.shown_type for c in self.columns] or ["number"] * n_columns
        return dict(zip(self.names or range(n_columns), types, strict=True))

    def encode(
        self, X: Data, accepts: Accepts, learns: bool, title: str = "X"
    ) -> tuple[Schema, Array]:
        """Return the updated schema, and a frame or 2-d array as a float matrix.

        Types are inferred from the values only if the caller `learns` from them.
        `title` names the table in errors.
        """
        values, categoricals = columns_of(X)
        known = self.columns or (Column("number"),) * len(values)
        matrix, columns, readings = np.empty(X.shape[::-1]), [], self.readings
        for j, column in enumerate(known):
            name = describe_column(self.names, j, title)
            if not accepts.raw:
                column = column.enumerated(values[j], j in categoricals, name)
            elif learns:
                column = column.inferred(values[j], j in categoricals)
            elif column.kind is None:  # refuse now what `partial_fit` would refuse
                probe = column.inferred(values[j], j in categoricals)
                check_magnitude(np.reshape(probe.encode(values[j], name)[1], (-1, 1)))
            column, matrix[j] = column.encode(values[j], name)
            columns.append(column)
            readings += tuple((j, r) for r in column.readings if (j, r) not in readings)
        if readings:
            more = [encode_reading(reading, values[j]) for j, reading in readings]
            matrix = np.vstack([matrix, *more])
        if all(column.kind == "number" for column in columns):
            columns = []
        if readings == self.readings and tuple(columns) == self.columns:
            return self, matrix.T
        return replace(self, columns=tuple(columns), readings=readings), matrix.T

    def decode(self, X: Array) -> Data:
        """Undo `encode`, for an estimator that handles categories itself.

        The result is a frame or, if the columns have no names, an array of objects. If
        there are no categories, it is `X`.
        """
        labels = {j: [*c.codes] for j, c in enumerate(self.columns) if c.codes}
        if not labels:
            return X
        library, columns = self.library, list(X.T)
        if self.names and library is None:
            library = next(filter(find_spec, ("pandas", "polars")), None)
        for j, categories in labels.items():
            codes = np.nan_to_num(X[:, j], nan=-1).astype(int)
            columns[j] = categorical(codes, categories, library)
        if library is None:
            return np.array(columns, dtype=object).T
        extra = (f"arm feature {j}" for j in range(len(self.names), X.shape[1]))
        names = [*map(str, self.names), *extra]
        return new_frame(dict(zip(names, columns, strict=True)), library)


def schema_of(estimator: Any) -> Schema:
    """Return an estimator's schema; for a foreign one, what sklearn has recorded."""
    if (schema := vars(estimator).get("_schema")) is not None:
        return schema
    return Schema(list(getattr(estimator, "feature_names_in_", ())))


def read_table(
    estimator: Any,
    X: Data,
    accepts: Accepts,
    *,
    reset: bool = False,
    learns: bool = False,
) -> tuple[Array, Schema]:
    """Return a table as a float matrix, and the schema by which it was read.

    With `reset`, this sets `n_features_in_` and `feature_names_in_`; otherwise it
    checks `X` against them. If the caller `learns` from the rows, they inform the types
    of the columns, and it must store the new schema.
    """
    is_first = reset or not hasattr(estimator, "n_features_in_")
    schema = Schema([]) if is_first else schema_of(estimator)
    is_typed = bool(schema.columns or accepts.column_types)
    if is_dicts(X):
        if not (is_first or schema.names):
            raise ValueError(
                "X holds dicts, but the columns passed during fit had no names. Give "
                "an array, or fit on dicts or a data frame."
            )
        names, X = values_by_name(X, schema.names, allow_absent=accepts.missing)
        schema = Schema(names) if is_first else schema
        if reset:
            estimator.n_features_in_ = len(names)
            vars(estimator).pop("feature_names_in_", None)
            if all(isinstance(name, str) for name in names):  # as sklearn does
                estimator.feature_names_in_ = np.array(names, dtype=object)
    else:
        if not is_frame(X):
            X = _read_array(X, accepts, is_typed)
        elif is_first:
            schema = _schema_of_frame(X)
        if reset or not (is_first or column_names(X) == schema.names != []):
            if not reset:
                _check_names(schema, X, any_width=True)
            validate_data(estimator, X, reset=reset, skip_check_array=True)
    if not is_typed:
        X = _plain_numbers(X)  # which would round large integer ids
    if accepts.categories:
        if is_first:
            columns = declared_columns(accepts, schema.names, X.shape[1])
            schema = replace(schema, columns=columns)
        if schema.columns or is_frame(X) or X.dtype.kind in _NOT_NUMBERS:
            schema, X = schema.encode(X, accepts, learns or is_first)
    return check_matrix(X, allow_nan=accepts.missing), schema


def _read_array(X: Data, accepts: Accepts, is_typed: bool) -> Array:
    """Return a table that is not a frame or dicts as floats, or with its raw values.

    `is_typed` says that some columns may not be numbers, even if they look so. Floats
    would round large integer ids.
    """
    if accepts.categories and not sparse.issparse(X):
        table = np.asanyarray(as_table(X))
        is_raw = table.dtype.kind in _NOT_NUMBERS
        if table.ndim == 2 and is_raw:
            return table
        if table.ndim == 2 and table.size and is_typed:
            if isinstance(X, list | tuple):
                return np.array(X, dtype=object)
            if type(X) is np.ndarray and X.dtype.kind in "biuf":
                return X
        if table.ndim == 1 and is_raw:
            raise ValueError(
                "X has one dimension, so it may be one row or one column. Give a data "
                "frame, or a dict such as {'prompt': values}. Reshape your data to "
                "(1, -1) for a row of an array, or to (-1, 1) for a column."
            )
    return check_matrix(X, allow_nan=accepts.missing)


def declared_columns(
    accepts: Accepts, names: list[Any], n_columns: int
) -> tuple[Column, ...]:
    """Return the columns of a first table, with the types that the user has given."""
    if accepts.raw and n_columns > MAX_COLUMNS:
        raise ValueError(
            f"X has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. Give text "
            "and categories as they are, or reduce the columns, with TruncatedSVD say."
        )
    columns = [Column()] * n_columns
    positions = dict(enumerate(range(n_columns))) | {n: j for j, n in enumerate(names)}
    for name, kind in check_column_types(accepts.column_types).items():
        if name not in positions:
            raise ValueError(
                f"column_types has {name!r}, which is not the name or the position "
                f"of a column of X: it has {reprlib.repr(names or n_columns)}."
            )
        columns[positions[name]] = Column.declared(kind)
    return tuple(columns)


def check_column_types(given: Any) -> dict[Any, str]:
    """Return the parameter `column_types` as a dict, with plain integer positions."""
    if not isinstance(given, Mapping | None):
        raise TypeError(f"column_types must map columns to types; got {given!r}.")
    types = {}
    for name, kind in (given or {}).items():
        plain = name.item() if isinstance(name, np.generic) else name
        types[plain] = check_option(kind, f"column_types[{name!r}]", KINDS)
    return types


def describe_column(names: list[Any], j: int, title: str = "X") -> str:
    return f"The column {names[j] if names else j!r} of {title}"


def describe_difference(names: list[Any], known: list[Any]) -> str:
    """Name a column in which two lists differ, however long they are."""
    given, expected = set(names), set(known)
    if extra := [name for name in names if name not in expected]:
        return f"X has the new column {extra[0]!r}"
    if absent := [name for name in known if name not in given]:
        return f"X lacks the column {absent[0]!r}"
    j = next(j for j, pair in enumerate(zip_longest(names, known)) if len({*pair}) > 1)
    return f"X has {names[j]!r} as column {j}, in place of {known[j]!r}"


def read_numbers(estimator: Any, X: Data, *, reset: bool = False) -> Array:
    """Do `read_table` for an estimator that takes numbers alone and is fitted once."""
    return check_matrix(read_large_table(estimator, X, Accepts(), reset=reset))


def read_large_table(
    estimator: Any, X: Data, accepts: Accepts, *, reset: bool
) -> Array:
    """Do `read_table` for an estimator that is fitted once, and store the schema.

    An array of floats is left uncopied, float32 included.
    """
    is_typed = accepts.column_types if reset else schema_of(estimator).columns
    if type(X) is np.ndarray and X.dtype in (np.float32, np.float64) and not is_typed:
        finite = "allow-nan" if accepts.missing else True
        X = validate_data(estimator, X, reset=reset, ensure_all_finite=finite)
        schema = Schema([])
    else:
        X, schema = read_table(estimator, X, accepts, reset=reset)
    if reset:
        estimator._schema = schema
    return X


def _plain_numbers(X: Data) -> Data:
    """Convert a pandas frame of numpy dtypes at once; narwhals goes by the column."""
    if type(X) is np.ndarray or not dependencies.is_pandas_dataframe(X):
        return X
    is_plain = all(isinstance(t, np.dtype) and t.kind in "biuf" for t in set(X.dtypes))
    return X.to_numpy(float) if is_plain and X.size else X


def _schema_of_frame(X: Data) -> Schema:
    frame = frame_of(X)
    return Schema(frame.columns, frame.implementation.value, None, _sklearn_checks(X))


def _sklearn_checks(X: Data) -> bool:
    """Tell whether sklearn would record the column names of a frame."""
    validate_data(probe := BaseEstimator(), X, skip_check_array=True)
    return hasattr(probe, "feature_names_in_")


def _check_names(schema: Schema, X: Data, *, any_width: bool = False) -> None:
    """Raise for a frame whose column names differ, unless sklearn will notice that."""
    names, known = column_names(X) if is_frame(X) else [], schema.names
    is_comparable = names and known and (any_width or len(names) == len(known))
    if not is_comparable or list(map(str, names)) == list(map(str, known)):
        return
    if not (schema.is_checked_by_sklearn and _sklearn_checks(X)):
        raise ValueError(
            f"{describe_difference(names, known)}. Feature names must be the same as "
            "in fit, and in the same order."
        )


def values_by_name(
    X: Data, names: list[Any], *, allow_absent: bool, advice: str = _LEAVE_OUT
) -> tuple[list[Any], Array]:
    """Return the column names of some dicts, and their values as an object matrix.

    If `names` are given, the dicts may have no other fields.
    """
    rows = as_table(X).tolist()
    fields, others = _match_fields(rows, names)
    if names and others:
        raise ValueError(
            f"X has the field {others[0]!r}, but the known fields are "
            f"{reprlib.repr(names)}. {advice}"
        )
    fields = fields or others
    for t, row in enumerate(() if allow_absent else rows):
        if len(row) < len(fields):
            missing = next(field for field in fields if field not in row)
            raise ValueError(f"Row {t} of X lacks the field {missing!r}.")
    values = [row.get(field) for row in rows for field in fields]
    return names or fields, np.fromiter(values, object).reshape(len(rows), -1)


def _match_fields(rows: Data, names: list[Any]) -> tuple[list[Any], list[Any]]:
    """Return the field that stands for each name, and the other fields.

    A name may be spelt as a string, as in JSON and in the files of release 0.2.
    """
    given = dict.fromkeys(field_names(rows))
    if not given.keys() - names:
        return names, []
    spelt = {str(field): field for field in given}
    fields = [name if name in given else spelt.get(str(name), name) for name in names]
    others = given.keys() - fields
    return fields, [field for field in given if field in others]


def record_columns(estimator: Any, X: Data) -> None:
    """Store the names and dtypes of a frame that an estimator passes on to others."""
    vars(estimator).pop("_schema", None)
    if is_frame(X):
        estimator._schema = replace(_schema_of_frame(X), dtypes=frame_types(X)[1])


def match_columns(estimator: Any, X: Data) -> Data:
    """Check a table that is passed on. If the columns have names, make dicts a frame.

    A field that some dict lacks is left out, and an unknown one is kept: the
    transformers know whether that matters.
    """
    schema = schema_of(estimator)
    if is_dicts(X) and (names := schema.names):
        rows, library, columns = as_table(X), schema.library or "pandas", {}
        fields, others = _match_fields(rows, names)
        dtypes = schema.dtypes or [None] * len(names)
        for name, field, dtype in zip(names, fields, dtypes, strict=True):
            if all(field in row for row in rows):
                column = typed([row[field] for row in rows], dtype, library)
                columns[field if isinstance(name, str) else name] = column
        for field in others:
            columns[field] = typed([row.get(field) for row in rows], None, library)
        if not columns:
            raise ValueError(
                f"X lacks the fields passed during fit, {reprlib.repr(names)}."
            )
        X = new_frame(columns, library)
    _check_names(schema, X)
    return X


def pass_through(estimator: Any, X: Data, *, reset: bool, is_2d: bool) -> Data:
    """Record or check the columns as sklearn does, and leave the values as they are."""
    if reset:
        record_columns(estimator, X)
    X = as_table(X if reset else match_columns(estimator, X))
    if is_dicts(X):
        return X
    if is_2d and (len(X.shape) != 2 or not X.shape[1]):
        check_matrix(X)  # which says what is wrong
    return validate_data(estimator, X, reset=reset, skip_check_array=True)
