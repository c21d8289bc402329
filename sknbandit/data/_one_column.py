"""One column of a table of any library, read or rearranged."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from .._utils.memory import check_dense_size
from .._utils.typing import Array, Data
from ._frames import column_names, frame_of, is_frame
from ._tables import as_table


def plain_table(X: Data) -> Data:
    """Return a data frame as it is, and anything else as a dense array."""
    if X is None:
        raise ValueError("X is None, so it has no column. Give the contexts.")
    table = as_table(X)
    if sparse.issparse(table):
        check_dense_size(table.shape, "X")
        return table.toarray()
    return table


def find_column(X: Data, feature: Any, argument: str) -> tuple[int, str]:
    """Return the position and the name of a column that is given by either."""
    if len(X.shape) != 2:
        raise ValueError(
            f"X must be a table, with a row for each round; got {X.shape}."
        )
    names, width = column_names(X), X.shape[1]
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
    return (X[:, [j]].toarray().ravel() if sparse.issparse(X) else X[:, j]).tolist()


def rearranged(X: Data, j: int, rows: Array) -> Data:
    """Return a copy of `X` in which column `j` has its values of these rows."""
    if is_frame(X):
        frame = frame_of(X)
        return frame.with_columns(frame[:, j][rows]).to_native()
    X = X.copy()
    X[:, j] = X[rows, j]
    return X
