"""Converting features, rewards and weights to finite floats, with clear errors."""

from __future__ import annotations

import datetime
import math
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import column_or_1d

from .._utils.memory import check_dense_size
from .._utils.typing import Array, Data
from ._dtypes import is_categorical
from ._tables import as_array, check_length, frame_of, is_dicts, is_frame

_TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64


def other_kinds(values: Data, name: str) -> set[type]:
    """Return the Python types of the values whose dtype is not numeric.

    Dates and durations raise, since numpy would turn them into arbitrary integers.
    """
    if is_frame(values):
        frame = frame_of(values)
        plain = (
            k for k, t in frame.schema.items() if t.is_numeric() or t == nw.Boolean
        )
        others = frame.drop(*plain).iter_columns()
        named = ((c.to_list(), f"The column {c.name!r} of {name}") for c in others)
        return set().union(*(other_kinds(*column) for column in named))
    if sparse.issparse(values):
        return set()
    array = as_array(values, name)
    if array.dtype.names:
        raise TypeError(
            f"{name} has the fields {array.dtype.names}, but must be plain numbers. "
            "Give a policy the chosen rows and log['reward']; an ArmBandit takes "
            "the contexts and the whole log."
        )
    kinds: set[Any] = set() if array.dtype.kind in "biufc" else {*map(type, array.flat)}
    if any(issubclass(kind, _TIMES) for kind in kinds):
        raise TypeError(
            f"{name} holds dates or durations, but numbers are needed. Subtract a "
            "fixed date from dates, and divide durations by a unit such as "
            "datetime.timedelta(days=1). AutoPolicy takes both as they are, and "
            "TableEmbedding turns them into numbers."
        )
    return kinds


def _refuse_categories(X: Data, name: str) -> None:
    for column, dtype in frame_of(X).schema.items():
        if is_categorical(dtype):
            raise ValueError(
                f"The column {column!r} of {name} holds categories, but numbers are "
                "needed. Encode it first (OneHotEncoder, say) or, if it is a quantity, "
                "cast it to float."
            )


def _as_floats(values: Data, name: str, *, ensure_2d: bool) -> Array:
    if is_dicts(values):
        raise TypeError(f"{name} holds dicts. Make a data frame of them.")
    has_others = other_kinds(values, name)
    if name in ("X", "Z") and is_frame(values):
        _refuse_categories(values, name)
    if not (is_frame(values) or sparse.issparse(values) or hasattr(values, "mask")):
        values = as_array(values, name)
    if values.shape[:1] == (0,):
        raise ValueError(f"{name} is empty: give at least one row.")
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        values = check_array(
            values,
            accept_sparse=ensure_2d,
            dtype=np.float64,
            order="C",
            ensure_2d=ensure_2d,
            ensure_all_finite=False,
            input_name=name,
        )
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for a float.") from None
    except (ValueError, TypeError) as error:
        if not has_others:
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        if ensure_2d:
            what, fix = "a table of numbers", "Encode text first (OneHotEncoder, say)"
        else:
            what, fix = "numbers", f"Convert text first ({name} == 'True', say)"
        raise kind(
            f"{name} must be {what}: {error}. {fix} and fill missing values."
        ) from None
    return values.toarray(order="C") if sparse.issparse(values) else values


def _check_finite(values: Array, name: str, allow_nan: bool = False) -> Array:
    bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
    if np.count_nonzero(bad):
        position = tuple(np.argwhere(bad)[0])
        what = "NaN" if np.isnan(values[position]) else "infinity"
        hint = "; AutoPolicy takes NaN" if (name, what) == ("X", "NaN") else ""
        raise ValueError(
            f"{name} contains {what}, first in row {position[0]}. "
            f"Drop such rows or impute the values{hint}."
        )
    return values


def _plain_floats(values: Data, ndim: int) -> Array | None:
    """Convert an array or a list of numbers without sklearn's slow checks."""
    if type(values) is list:
        try:
            values = as_array(values, "X")
        except (ValueError, TypeError):
            return None
    plain = type(values) is np.ndarray and values.dtype.kind in "biuf"
    if plain and values.ndim == ndim and values.size:
        return np.ascontiguousarray(values, dtype=np.float64)
    return None


def check_matrix(X: Data, name: str = "X", *, allow_nan: bool = False) -> Array:
    """Return `X` as a finite, dense float64 matrix in C order; it may be a view."""
    if math.prod(shape := getattr(X, "shape", ())) > 1_000_000:
        check_dense_size(shape, name)
    matrix = _plain_floats(X, 2)
    if matrix is None:
        matrix = _as_floats(X, name, ensure_2d=True)
    return _check_finite(matrix, name, allow_nan)


def check_vector(values: Data, name: str, n_rows: int | None = None) -> Array:
    """Return one finite float for each row."""
    if values is None:
        raise ValueError(
            f"This call requires {name} to be passed, but the target {name} is None."
        )
    if (plain := _plain_floats(values, 1)) is not None:
        values = plain
    else:
        if np.isscalar(values):
            raise TypeError(
                f"{name} must hold a value for each row; got the scalar {values!r}. "
                "Put it in a list."
            )
        values = _as_floats(values, name, ensure_2d=False)
        if values.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"{name} should be a 1d array, with one value for each row; "
                f"got shape {values.shape}."
            )
        values = column_or_1d(values, warn=True)
    if n_rows is not None:
        check_length(values, name, n_rows)
    return _check_finite(values, name)


def check_targets(y: Data) -> Array:
    """Return the finite targets of a regression, which may have several outputs."""
    return _check_finite(_as_floats(y, "y", ensure_2d=False), "y")


def check_weights(
    sample_weight: Data, n_rows: int, *, allow_all_zero: bool = False
) -> Array:
    """Return a non-negative weight for each row."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_vector(sample_weight, "sample_weight", n_rows)
    if weights.min() < 0:
        raise ValueError("sample_weight has negative values; weights must be >= 0.")
    if not (allow_all_zero or weights.any()):
        raise ValueError("Every sample weight is zero: give a row some weight.")
    return weights


def check_magnitude(X: Array) -> None:
    """Refuse a feature so large that sums of its powers could overflow."""
    if (is_large := np.abs(X) > 1e50).any():
        row, column = np.argwhere(is_large)[0]
        raise ValueError(
            f"X has {X[row, column]:g} in row {row}, which is too large to learn from: "
            "the limit is 1e50. If it stands for a missing value, give None."
        )


def check_scaled(X: Array) -> None:
    """Refuse a column that looks like Unix time, in seconds or any finer unit."""
    (columns,) = np.nonzero((X.min(axis=0) > 1e8) & (X.max(axis=0) < 1e19))
    if len(columns):
        raise ValueError(
            f"Column {columns[0]} of X is about {X[0, columns[0]]:.2g}, like a Unix "
            "time, and would drown the others. Scale the columns, or use AutoPolicy, "
            "which does so itself."
        )
