"""Any table as numbers, for a model that is fitted once."""

from __future__ import annotations

import datetime
import decimal
import math
import numbers
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.typing import Array, Data
from ._columns import coded, columns_of
from ._labels import is_missing
from ._numbers import check_matrix
from ._schema import values_by_name
from ._tables import is_dicts, is_frame

# A column's indicators are for so many categories at most, of so many rows at least.
_MOST, _RAREST = 30, 5


def raw_numbers(X: Data) -> Array:
    """Return numbers, times as seconds, and indicators of the frequent categories."""
    if is_dicts(X):
        X = values_by_name(X, [], allow_absent=True)[1]
    elif not (is_frame(X) or sparse.issparse(X)):
        X = np.asanyarray(X).reshape(len(X), -1)
    if not is_frame(X) and X.dtype.kind in "biuf":
        return check_matrix(X, allow_nan=True)
    columns, declared = columns_of(X)
    parts = [_encoded(column, j in declared) for j, column in enumerate(columns)]
    return check_matrix(np.column_stack(parts), allow_nan=True)


def _encoded(column: Data, is_categorical: bool) -> Array:
    if type(column) is np.ndarray:
        return column
    if not is_categorical:
        try:
            return np.array([_number(value) for value in column])
        except TypeError:
            pass
    codes = np.nan_to_num(coded({}, column)[1], nan=-1)
    found, counts = np.unique(codes, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MOST]
    frequent = order[: max(1, np.count_nonzero(counts >= _RAREST))]
    return 1.0 * (codes[:, None] == found[frequent])


def _number(value: Any) -> float:
    if is_missing(value):
        return math.nan
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=value.tzinfo or datetime.UTC).timestamp()
    if isinstance(value, datetime.date):
        return 86400.0 * (value - datetime.date(1970, 1, 1)).days
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, numbers.Real | decimal.Decimal | np.bool_):
        return float(value)
    raise TypeError
