"""The containers in which a table may come, and operations that work on all of them.

A table is a numpy array, a sparse matrix, a data frame of any library that narwhals
supports, or dicts. Nothing here converts its values; `Schema` does that.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from scipy import sparse
from sklearn.utils import _safe_indexing

from .._utils.memory import check_dense_size
from .._utils.typing import Array, Data

# The usual types in a single request. Testing for them first saves a call to narwhals.
_UNLABELLED = {np.ndarray, list, tuple, type(None)}
_PLAIN = {*_UNLABELLED, dict}


class NoContext(np.ndarray):
    """The table of rounds that have no context: it has rows, but no columns."""

    @classmethod
    def of(cls, n_rounds: int) -> NoContext:
        return cls((n_rounds, 0))


def has_no_context(X: Data) -> bool:
    """Tell whether `X` is None or a table without columns."""
    return X is None or getattr(X, "shape", ())[1:] == (0,)


def is_frame(X: Data) -> bool:
    if type(X) in _PLAIN:
        return False
    return dependencies.is_pandas_dataframe(X) or dependencies.is_into_dataframe(X)


def is_dicts(X: Data) -> bool:
    """Tell whether `X` is one row as a dict, a dict of columns, or a dict per row."""
    is_sequence = type(X) in (list, tuple) or (type(X) is np.ndarray and X.ndim == 1)
    first = X[0] if is_sequence and len(X) else X
    return isinstance(first, Mapping) and not sparse.issparse(first)


def frame_of(X: Data) -> nw.DataFrame[Any]:
    return nw.from_native(X, eager_only=True)


def column_names(table: Data) -> list[Any]:
    """Return the names in a structured array, a data frame or a dict; else none."""
    if isinstance(table, np.ndarray):
        return list(table.dtype.names or ())
    if isinstance(table, Mapping):
        return list(table)
    if dependencies.is_pandas_dataframe(table) and table.columns.is_unique:
        return table.columns.tolist()  # ten times as fast as through narwhals
    return frame_of(table).columns if is_frame(table) else []


def field_names(rows: Data) -> list[Any]:
    """Return the fields of a dict for each row, in order of first appearance."""
    try:
        return list(dict.fromkeys(chain.from_iterable(row.keys() for row in rows)))
    except AttributeError:
        raise TypeError("Some rows of X are dicts, and others are not.") from None


def table_shape(table: Data) -> tuple[int, ...]:
    """Return the shape of a result of `as_table`. Fields of dicts count as columns."""
    return (len(table), len(field_names(table))) if is_dicts(table) else table.shape


def row_labels(X: Data) -> Any:
    """Return the pandas index of a frame or series, or that which a log was made on."""
    if type(X) in _PLAIN:
        return None
    if isinstance(X, np.ndarray):
        return getattr(X, "row_labels", None)
    is_pandas = dependencies.is_pandas_dataframe(X) or dependencies.is_pandas_series(X)
    return X.index if is_pandas else None


def as_table(X: Data, name: str = "X") -> Data:
    """Return `X` in a form whose rows can be taken, without converting its values."""
    if sparse.issparse(X):
        X = X.tocsr()
    elif isinstance(X, list | tuple):
        X = as_array(X, name)
    elif isinstance(X, Mapping):
        X = np.array(_rows_of(X, name))
    elif type(X) is np.ndarray or not (is_frame(X) or dependencies.is_into_series(X)):
        X = np.asanyarray(X)
    if not X.shape and X.item() is not None:
        is_lazy = hasattr(X.item(), "collect")
        raise ValueError(
            f"{name} must be a table; got a {type(X.item()).__name__}. "
            + ("Call its collect()." if is_lazy else "Give one row as a dict.")
        )
    if not X.shape or not X.shape[0]:
        raise ValueError(f"{name} is empty: give at least one row.")
    return X


def sparse_width(X: Data) -> int:
    """Return the width of a sparse matrix that could be made dense; else 0."""
    if not sparse.issparse(X):
        return 0
    check_dense_size(X.shape, "X")
    return X.shape[1]


def as_dense(X: Data) -> Data:
    """Return a data frame as it is, and any other table as a dense array.

    Dicts become an array with a dict for each row, all with the same fields.
    """
    if X is None:
        raise ValueError("X is None, so it has no column. Give the contexts.")
    table = as_table(X)
    if sparse_width(table):
        return table.toarray()
    if is_dicts(table):
        gaps = dict.fromkeys(field_names(table))
        return np.array([{**gaps, **row} for row in table])
    return table if is_frame(table) else np.asanyarray(table)


def without_names(X: Data) -> Data:
    """Return a data frame as an array, and an array or a sparse matrix as it is."""
    return X if sparse.issparse(X) else np.asarray(X)


def as_array(values: Sequence[Any], name: str) -> Array:
    """Turn nested lists into an array, in which numbers stay numbers beside text."""
    try:
        if isinstance(values, list | tuple) and _has_strings(values):
            # numpy would give every cell the room of the longest string.
            objects = np.array(values, dtype=object)
            if objects.ndim == 1 and not all(map(is_scalar, objects)):
                raise ValueError
            return objects
        array = np.asarray(values)
    except ValueError:
        raise ValueError(
            f"The rows of {name} differ in length. Give every row the same length "
            "(for rounds of different sizes, one long table and `rounds`)."
        ) from None
    return np.array(values, dtype=object) if array.dtype.kind in "USm" else array


def _has_strings(values: Sequence[Any]) -> bool:
    kinds = set(map(type, values))
    if kinds & {list, tuple}:
        return any(_has_strings(row) for row in values if type(row) in (list, tuple))
    return not kinds.isdisjoint({str, bytes})


def is_scalar(value: Any) -> bool:
    """Do ``np.ndim(value) == 0``, without converting a list to an array."""
    return not isinstance(value, list | tuple) and np.ndim(value) == 0


def as_python(values: Data) -> list[Any]:
    """Return the entries of a list, or of any library's array or series."""
    if type(values) is np.ndarray and values.dtype.kind in "mM":
        return list(values)  # `tolist` would turn nanoseconds into integers
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(values, method):
            return getattr(values, method)()
    return list(values)


def _rows_of(fields: Mapping[Any, Any], name: str) -> list[Any]:
    """Return a dict for each row. It is one row, unless every field is a column."""
    if not fields or any(map(is_scalar, fields.values())):
        return [fields]
    if len({len(column) for column in fields.values()}) > 1:
        raise ValueError(f"The columns of {name} differ in length.")
    check_aligned(**{name: dict(fields)})
    rows = zip(*map(as_python, fields.values()), strict=True)
    return [dict(zip(fields, row, strict=True)) for row in rows]


def take_rows(X: Data, positions: Array) -> Data:
    """Return some rows of any table, by position, as a table of the same kind."""
    if isinstance(X, np.ndarray):
        return X[positions]
    if is_frame(X):
        return frame_of(X)[positions, :].to_native()
    return _safe_indexing(X, positions)


def find_column(X: Data, feature: Any, argument: str) -> tuple[int, str]:
    """Return the position and the name of a column that is given by either."""
    if len(shape := table_shape(X)) != 2:
        raise ValueError(f"X must be a table, with a row for each round; got {shape}.")
    names, width = field_names(X) if is_dicts(X) else column_names(X), shape[1]
    if feature in names:
        return names.index(feature), str(feature)
    if isinstance(feature, int | np.integer) and -width <= feature < width:
        j = int(feature) % width
        return j, str(names[j]) if names else f"Column {j}"
    raise ValueError(
        f"{argument}={feature!r} is not a column of X: it is neither the name nor the "
        "position of one."
    )


def column_values(X: Data, j: int) -> list[Any]:
    if is_frame(X):
        return frame_of(X)[:, j].to_list()
    if is_dicts(X):
        name = field_names(X)[j]
        return [row.get(name) for row in X]
    return (X[:, [j]].toarray().ravel() if sparse.issparse(X) else X[:, j]).tolist()


def permute_column(X: Data, j: int, rows: Array) -> Data:
    """Return a copy of `X` in which column `j` has its values of these rows."""
    if is_frame(X):
        frame = frame_of(X)
        return frame.with_columns(frame[:, j][rows]).to_native()
    if is_dicts(X):
        name, pairs = field_names(X)[j], zip(X, X[rows], strict=True)
        return np.array([{**row, name: other.get(name)} for row, other in pairs])
    X = X.copy()
    X[:, j] = X[rows, j]
    return X


def check_length(values: Data, name: str, n_rows: int) -> None:
    """Raise unless `values` has an entry for each row."""
    if len(values) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {len(values)} "
            f"entries for {n_rows} rows. Give one for each row."
        )


def check_aligned(**tables: Data) -> None:
    """Raise if pandas objects, whose rows are paired by position, differ in index."""
    if _UNLABELLED.issuperset(map(type, tables.values())):
        return
    for name, table in list(tables.items()):
        if isinstance(table, dict) and not hasattr(table, "shape"):  # not a sparse one
            tables |= {f"{name}[{key!r}]": column for key, column in table.items()}
    indexes = [(k, i) for k, t in tables.items() if (i := row_labels(t)) is not None]
    for n, (name, index) in enumerate(indexes):
        for other_name, other in indexes[:n]:
            if len(index) == len(other) and not _are_aligned(index, other):
                raise ValueError(
                    f"The indexes of {other_name} and {name} hold other labels, or the "
                    "same labels in another order, so their rows may be paired by "
                    f"position or by label. By label, take the rows of {name} with "
                    f".loc[{other_name}.index]; by position, call "
                    "reset_index(drop=True) on both."
                )


def _are_aligned(first: Any, second: Any) -> bool:
    """Accept equal indexes, and the default index beside an unrelated one.

    An index is related if it has nearly all of its labels, but is not consecutive.
    """
    if first.equals(second) or first.tolist() == second.tolist():
        return True
    for index, other in ((first, second), (second, first)):
        if index.tolist() == list(range(len(index))):
            has_its_labels = index.isin(other).mean() >= 0.99
            is_range = other.dtype.kind in "iu" and (np.diff(other) == 1).all()
            return bool(is_range or not has_its_labels)
    return False
