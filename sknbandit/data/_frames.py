"""Data frames of any library, through narwhals."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies

from .._utils.typing import Array, Data

# What a live round brings, which narwhals need not be asked about.
_UNLABELLED = {np.ndarray, list, tuple, type(None)}
_PLAIN = {*_UNLABELLED, dict}


def is_frame(X: Data) -> bool:
    return type(X) not in _PLAIN and dependencies.is_into_dataframe(X)


def is_series(X: Data) -> bool:
    return type(X) not in _PLAIN and dependencies.is_into_series(X)


def frame_of(X: Data) -> nw.DataFrame[Any]:
    return nw.from_native(X, eager_only=True)


def plain_numbers(X: Data, names: list[Any]) -> Array | None:
    """Return a pandas frame of just these columns of numpy's numbers as an array.

    That is a live round's usual request, and narwhals looks at it column by column.
    """
    if not dependencies.is_pandas_dataframe(X) or X.columns.tolist() != names:
        return None
    is_plain = all(isinstance(t, np.dtype) and t.kind in "biuf" for t in set(X.dtypes))
    return X.to_numpy(float) if is_plain else None


def is_categorical(dtype: Any) -> bool:
    return isinstance(dtype, nw.Categorical | nw.Enum)


def new_frame(columns: dict[Any, Any], library: Any) -> Data:
    if library == "pandas":  # narwhals would infer the types again
        import pandas as pd

        return pd.DataFrame(columns)
    return nw.from_dict(columns, backend=library).to_native()


def row_labels(X: Data) -> Any:
    """Return the pandas index of a frame or series, or that which a log was made on."""
    if type(X) in _PLAIN:
        return None
    if isinstance(X, np.ndarray):
        return getattr(X, "row_labels", None)
    is_pandas = dependencies.is_pandas_dataframe(X) or dependencies.is_pandas_series(X)
    return X.index if is_pandas else None


def column_names(table: Data) -> list[Any]:
    """Return those of a structured array, a data frame or a dict; else none."""
    if isinstance(table, np.ndarray):
        return list(table.dtype.names or ())
    if isinstance(table, Mapping):
        return list(table)
    return frame_of(table).columns if is_frame(table) else []


def check_aligned(**tables: Data) -> None:
    """Raise if rows would be paired otherwise by their labels than by position."""
    if _UNLABELLED.issuperset(map(type, tables.values())):
        return
    for name, table in list(tables.items()):
        if isinstance(table, dict) and not hasattr(table, "shape"):  # not a sparse one
            tables |= {f"{name}[{key!r}]": column for key, column in table.items()}
    indexes = [(k, i) for k, t in tables.items() if (i := row_labels(t)) is not None]
    for n, (name, index) in enumerate(indexes):
        for other_name, other in indexes[:n]:
            if len(index) != len(other) or index.equals(other):
                continue
            if _are_reordered(other, index):
                raise ValueError(
                    f"The indexes of {other_name} and {name} hold some or all of the "
                    "same labels in another order, so their rows may be paired by "
                    f"position or by label. By label, take the rows of {name} with "
                    f".loc[{other_name}.index]; by position, call "
                    "reset_index(drop=True) on both."
                )


def _are_reordered(first: Any, second: Any) -> bool:
    """Tell two orders of one table's rows from indexes that overlap by chance.

    One may be a default index, or a fold of one, beside ids or a sample of a table.
    """
    labels, others, n = first.tolist(), second.tolist(), len(first)
    if set(labels) == (known := set(others)):
        return labels != others
    moved = sum(a != b and a in known for a, b in zip(labels, others, strict=True)) / n
    if n < 5 or not (moved and first.is_unique and second.is_unique):
        return False
    try:
        ranks = second.argsort().argsort()[first.argsort()]
    except TypeError:
        return False
    disorder = np.mean(np.diff(ranks) < 0)  # none if the labels are only renumbered
    integers = [i for i in (first, second) if i.inferred_type == "integer"]
    # Labels that agree in part have lost different rows. Only integers may have been
    # renumbered instead, and then they agree in one stretch at most.
    agree = np.array([a == b for a, b in zip(labels, others, strict=True)], dtype=int)
    n_stretches = np.sum(np.diff(agree[first.argsort()], prepend=0) > 0)
    if (not disorder and n_stretches > 1) if integers else n_stretches:
        return True
    if disorder and len(integers) == 2 and first.is_monotonic_increasing:
        # If the second were a sample of a larger table, it would reach further.
        low, high = min(*labels, *others), max(*labels, *others)
        if -0.1 <= (max(others) - max(labels)) / (high - low) <= 0.01:
            return True
    # A fold of a default index has any label with this chance at most.
    chance = max((n / max(n, int(i.max()) + 1) for i in integers), default=0.0)
    return disorder > 0.1 and moved > chance + 0.1 + 2 / n**0.5
