"""Checks of data and parameters, with errors that name the cause and the fix."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array
from sklearn.utils.validation import column_or_1d, validate_data

from ._typing import Array, Data


def check_number(
    value: Any,
    name: str,
    *,
    low: float = 0.0,
    high: float = math.inf,
    exclusive: bool = False,
) -> float:
    """Return `value`, a finite number between `low` and `high`, as a float."""
    is_number = type(value) is float or isinstance(value, Real)
    inside = is_number and (low < value < high if exclusive else low <= value <= high)
    if inside and math.isfinite(value):
        return float(value)
    wanted = f"{'>' if exclusive else '>='} {low:g}"
    if high < math.inf:
        wanted += f" and {'<' if exclusive else '<='} {high:g}"
    error = ValueError if is_number else TypeError
    raise error(f"{name} must be a finite number {wanted}; got {value!r}.")


def check_sigma(sigma: Any) -> float:
    """Return a noise level whose square neither vanishes nor overflows."""
    value = check_number(sigma, "sigma", exclusive=True)
    return check_number(value, "sigma", low=1e-100, high=1e100)


def check_integer(value: Any, name: str, *, low: int = 1) -> int:
    """Return `value`, a whole number of at least `low`, as an int."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if is_integer and value >= low:
        return int(value)
    error = ValueError if is_integer else TypeError
    raise error(f"{name} must be an integer >= {low}; got {value!r}.")


def check_flag(value: Any, name: str) -> bool:
    """Return `value`, which must be a boolean."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise TypeError(f"{name} must be True or False; got {value!r}.")


def check_option(value: Any, name: str, options: Collection[str]) -> str:
    """Return `value`, which must be one of `options`."""
    if isinstance(value, str) and value in options:
        return value
    raise ValueError(f"{name} must be one of {list(options)}; got {value!r}.")


def _check_kinds(values: Data, name: str) -> None:
    """Refuse what numpy would turn into numbers that nobody meant."""
    if isinstance(values, list | tuple) and values:
        dtypes = [getattr(values[0], "dtype", None)]
    elif hasattr(values, "columns"):
        dtypes = list(getattr(values, "dtypes", ()))
    else:
        dtypes = [getattr(values, "dtype", None)]
    for dtype in dtypes:
        if fields := getattr(dtype, "names", None):
            raise TypeError(
                f"{name} has the fields {fields}, but must be plain numbers. "
                "Give a policy the chosen rows and log['reward']; an ArmBandit takes "
                "the contexts and the whole log."
            )
        is_time = getattr(dtype, "is_temporal", bool)()  # in polars
        if is_time or getattr(dtype, "kind", "") in ("m", "M"):
            raise TypeError(
                f"{name} holds dates or durations. Turn them into numbers first, "
                "with .dt.total_seconds() for example."
            )


def _as_floats(values: Data, name: str, *, ensure_2d: bool) -> Array:
    _check_kinds(values, name)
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
    except (ValueError, TypeError) as error:
        if "could not convert" in str(error) or "float() argument" in str(error):
            fix = "Encode text first (OneHotEncoder, say) and fill missing values."
        elif "inhomogeneous" in str(error):
            fix = "Give every row the same length."
        elif "0 sample(s)" in str(error):
            raise ValueError(f"{name} is empty: give at least one row.") from None
        else:
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must be a table of numbers: {error}. {fix}") from None
    return values.toarray(order="C") if sparse.issparse(values) else values


def _check_finite(values: Array, name: str) -> Array:
    if not np.isfinite(values).all():
        position = tuple(np.argwhere(~np.isfinite(values))[0])
        what = "NaN" if np.isnan(values[position]) else "infinity"
        raise ValueError(
            f"{name} contains {what}, first in row {position[0]}. "
            "Drop such rows or impute the values."
        )
    return values


def _plain_floats(values: Data, ndim: int) -> Array | None:
    """Convert an array or a list of numbers without sklearn's slow checks."""
    if type(values) is list:
        try:
            values = np.array(values)
        except (ValueError, TypeError):
            return None
    plain = type(values) is np.ndarray and values.dtype.kind in "biuf"
    if plain and values.ndim == ndim and values.size:
        return np.ascontiguousarray(values, dtype=np.float64)
    return None


def check_matrix(X: Data, name: str = "X") -> Array:
    """Return `X` as a finite, dense float64 matrix in C order; it may be a view."""
    matrix = _plain_floats(X, 2)
    if matrix is None:
        matrix = _as_floats(X, name, ensure_2d=True)
    return _check_finite(matrix, name)


def check_features(estimator: Any, X: Data, *, reset: bool = False) -> Array:
    """Do `check_matrix`, and record or verify the width and the column names."""
    familiar = (
        type(X) is np.ndarray
        and X.shape[1:] == (getattr(estimator, "n_features_in_", None),)
        and not hasattr(estimator, "feature_names_in_")
    )
    if familiar or not (reset or hasattr(estimator, "n_features_in_")):
        return check_matrix(X)
    if hasattr(X, "columns"):  # a wrong column explains more than its values do
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return check_matrix(X)
    X = check_matrix(X)
    return validate_data(estimator, X, reset=reset, skip_check_array=True)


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


def check_length(values: Data, name: str, n_rows: int) -> None:
    """Raise unless `values` has an entry for each row."""
    if len(values) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {len(values)} "
            f"entries for {n_rows} rows. Give one for each row."
        )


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
