"""Tables and labels, whose values are left as they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from .._typing import Array, Data


def check_length(values: Data, name: str, n_rows: int) -> None:
    """Raise unless `values` has an entry for each row."""
    if len(values) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {len(values)} "
            f"entries for {n_rows} rows. Give one for each row."
        )


def take_rows(X: Data, positions: Array) -> Data:
    """Return some rows of any table, by position, as a table of the same kind."""
    return X[positions] if type(X) is np.ndarray else _safe_indexing(X, positions)


def as_table(X: Data, name: str = "X") -> Data:
    """Return `X` in a form whose rows can be taken, without converting its values."""
    if sparse.issparse(X):
        X = X.tocsr()
    elif isinstance(X, list | tuple):
        X = as_array(X, name)
    elif not (hasattr(X, "columns") or hasattr(X, "iloc")):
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


def check_labels(values: Data, name: str) -> list[Any]:
    """Return a column of labels as Python objects; none may be missing."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuU":
        return values.tolist()
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        raise TypeError(f"{name} must be a list of labels; got {values!r}.")
    if len(getattr(values, "shape", (0,))) != 1:
        raise ValueError(f"{name} must be one-dimensional; got shape {values.shape}.")
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(values, method):
            values = getattr(values, method)()
            break
    labels = [v.item() if isinstance(v, np.generic) else v for v in values]
    try:
        distinct = set(labels)
    except TypeError as error:
        raise TypeError(
            f"{name} must hold one label an entry, such as a string or an integer: "
            f"{error}."
        ) from None
    if any(label is None or (label == label) is not True for label in distinct):
        raise ValueError(f"{name} has a missing value. Drop or fill such entries.")
    return labels


def label_array(labels: Sequence[Any]) -> Array:
    """Return labels as an array: of numbers if they are alike, else of objects."""
    if set(map(type, labels)) in ({int}, {float}, {bool}):
        numbers = np.array(labels)
        if numbers.tolist() == list(labels):  # huge integers may have been rounded
            return numbers
    return np.fromiter(labels, dtype=object, count=len(labels))
