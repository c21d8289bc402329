"""Tables, whose values are left as they are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from .._utils.typing import Array, Data
from ._frames import check_aligned, frame_of, is_frame, is_series


def check_length(values: Data, name: str, n_rows: int) -> None:
    """Raise unless `values` has an entry for each row."""
    if len(values) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {len(values)} "
            f"entries for {n_rows} rows. Give one for each row."
        )


def take_rows(X: Data, positions: Array) -> Data:
    """Return some rows of any table, by position, as a table of the same kind."""
    if isinstance(X, np.ndarray):
        return X[positions]
    if is_frame(X):
        return frame_of(X)[positions, :].to_native()
    return _safe_indexing(X, positions)


def as_table(X: Data, name: str = "X") -> Data:
    """Return `X` in a form whose rows can be taken, without converting its values."""
    if sparse.issparse(X):
        X = X.tocsr()
    elif isinstance(X, list | tuple):
        X = as_array(X, name)
    elif isinstance(X, Mapping):
        X = np.array(_rows_of(X, name))
    elif not (is_frame(X) or is_series(X)):
        X = np.asanyarray(X)
    if not X.shape or not X.shape[0]:
        raise ValueError(f"{name} is empty: give at least one row.")
    return X


def as_array(values: Sequence[Any], name: str) -> Array:
    """Turn nested lists into an array, in which numbers stay numbers beside text."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(
            f"The rows of {name} differ in length. Give every row the same length "
            "(for rounds of different sizes, one long table and `rounds`)."
        ) from None
    return np.array(values, dtype=object) if array.dtype.kind in "US" else array


def as_python(values: Data) -> list[Any]:
    """Return the entries of a list, or of any library's array or series."""
    if type(values) is np.ndarray and values.dtype.kind in "mM":
        return list(values)  # `tolist` would turn nanoseconds into integers
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(values, method):
            return getattr(values, method)()
    return list(values)


def is_dicts(X: Data) -> bool:
    """Tell a dict of fields or of columns, or a dict for each row."""
    is_sequence = type(X) in (list, tuple) or (type(X) is np.ndarray and X.ndim == 1)
    first = X[0] if is_sequence and len(X) else X
    return isinstance(first, Mapping) and not sparse.issparse(first)


def _rows_of(fields: Mapping[Any, Any], name: str) -> list[Any]:
    """Return a dict for each row. It is one row, unless every field is a column."""
    if not fields or any(np.ndim(value) == 0 for value in fields.values()):
        return [fields]
    if len({len(column) for column in fields.values()}) > 1:
        raise ValueError(f"The columns of {name} differ in length.")
    check_aligned(**{name: dict(fields)})
    rows = zip(*map(as_python, fields.values()), strict=True)
    return [dict(zip(fields, row, strict=True)) for row in rows]


class NoContext(np.ndarray):
    """The table of rounds that have no context: it has rows, but no columns."""

    @classmethod
    def of(cls, n_rounds: int) -> NoContext:
        return cls((n_rounds, 0))
