"""The labels that data frames put on their rows and columns."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from narwhals import dependencies

from ..typing import Data
from ..warnings import warn

# What a live round brings, which narwhals need not be asked about.
_PLAIN = {np.ndarray, list, tuple, dict, type(None)}


def is_frame(X: Data) -> bool:
    """Tell a data frame of any library."""
    return type(X) not in _PLAIN and dependencies.is_into_dataframe(X)


def is_series(X: Data) -> bool:
    """Tell a column of any library's data frame."""
    return type(X) not in _PLAIN and dependencies.is_into_series(X)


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
    is_arrow = hasattr(type(table), "column_names")  # whose `columns` are the data
    return list(table.column_names if is_arrow else getattr(table, "columns", ()))


def check_aligned(**tables: Data) -> None:
    """Warn if pandas objects, whose rows are paired by position, say otherwise."""
    for name, table in list(tables.items()):
        if type(table) is dict:
            tables |= {f"{name}[{key!r}]": column for key, column in table.items()}
    indexes = [(name, t.index) for name, t in tables.items() if hasattr(t, "iloc")]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if len(index) != len(first) or index.equals(first):
            continue
        if set(index) == set(first) and list(index) != list(first):
            warn(
                f"The indexes of {first_name} and {name} hold the same labels in "
                "another order, but rows are paired by position. To pair them by "
                f"label, give {name}.loc[{first_name}.index]; if the positions are "
                "right, call reset_index(drop=True) on both."
            )
            return


def check_column_order(estimator: Any, X: Data, *, reset: bool) -> None:
    """Record or verify column names that are not strings, which sklearn ignores."""
    names = column_names(X) if hasattr(X, "iloc") else []
    names = [] if all(isinstance(n, str) for n in names) else list(map(str, names))
    if reset:
        vars(estimator).pop("_column_names", None)
        if names:
            estimator._column_names = names
        return
    known = vars(estimator).get("_column_names", names)
    if names and names != known and len(names) == len(known):
        problem = (
            f"The columns of X are {_listed(names)}, but those passed during fit were "
            f"{_listed(known)}."
        )
        if sorted(names) == sorted(known):
            raise ValueError(f"{problem} Feature names must be in the same order.")
        warn(f"{problem} They are read by position.")


def _listed(names: list[str]) -> str:
    return reprlib.repr(names).replace("'", "")
