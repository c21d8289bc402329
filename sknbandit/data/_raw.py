"""A raw table as a numeric matrix, with its categories one-hot encoded.

It serves models that take only numbers and are fitted once, such as the default reward
model of the off-policy estimates. Free text is left out.
"""

from __future__ import annotations

import numpy as np
from sklearn.base import BaseEstimator

from .._utils.typing import Array, Data
from ._numbers import check_matrix
from ._schema import Accepts, read_table
from ._tables import as_table, is_dicts, is_frame, sparse_width

# A column gets indicators for at most `_MOST` categories, of at least `_RAREST` rows.
_MOST, _RAREST = 30, 5


def raw_numbers(X: Data) -> Array:
    """Return the numbers and times of a table, and indicators of its categories."""
    if not (is_frame(X) or is_dicts(X) or sparse_width(X)):
        X = np.asanyarray(as_table(X)).reshape(len(X), -1)
    if not is_frame(X) and getattr(X, "dtype", np.dtype(object)).kind in "biuf":
        return check_matrix(X, allow_nan=True)
    matrix, schema = read_table(BaseEstimator(), X, Accepts(True, True, raw=True))
    kinds = schema.encoding.kinds or ["number"] * matrix.shape[1]
    parts = [
        _indicators(column) if kind == "category" else column
        for kind, column in zip(kinds, matrix.T, strict=True)
        if kind != "text"
    ]
    return np.column_stack(parts)


def _indicators(codes: Array) -> Array:
    codes = np.nan_to_num(codes, nan=-1)
    found, counts = np.unique(codes, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MOST]
    frequent = order[: max(1, np.count_nonzero(counts >= _RAREST))]
    return 1.0 * (codes[:, None] == found[frequent])
