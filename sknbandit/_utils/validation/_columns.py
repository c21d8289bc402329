"""The columns that an estimator was fitted on, by their number and their names."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from ..typing import Array, Data
from ._categories import Categories
from ._floats import check_matrix
from ._frames import frame_of, is_frame, new_frame, plain_numbers
from ._tables import as_table, is_dicts


def known_names(estimator: Any) -> list[Any]:
    if frame := vars(estimator).get("_frame"):
        return frame["names"]
    return list(getattr(estimator, "feature_names_in_", ()))


def library_of(estimator: Any) -> str | None:
    """Return that of the frame that it was fitted on, if it was."""
    return vars(estimator).get("_frame", {}).get("library")


def _is_named_for_sklearn(X: Data) -> bool:
    """It overlooks names that are not strings, and its old releases newer frames."""
    validate_data(probe := BaseEstimator(), X, skip_check_array=True)
    return hasattr(probe, "feature_names_in_")


def check_column_order(estimator: Any, X: Data, *, reset: bool) -> None:
    """Record a frame's columns, or verify those that sklearn would take by position."""
    if reset:
        vars(estimator).pop("_frame", None)
    if not is_frame(X):
        return
    frame = frame_of(X)
    names, known = frame.columns, known_names(estimator)
    if reset:
        estimator._frame = {
            "names": names,
            "library": frame.implementation.value,
            "is_checked": _is_named_for_sklearn(X),
        }
    elif len(names) == len(known) and list(map(str, names)) != list(map(str, known)):
        was_checked = vars(estimator).get("_frame", {}).get("is_checked", True)
        if not (was_checked and _is_named_for_sklearn(X)):
            raise ValueError(
                f"The columns of X are {reprlib.repr(names)}, but those passed during "
                f"fit were {reprlib.repr(known)}. Feature names must be the same, and "
                "in the same order."
            )


def _by_name(X: Data, names: list[Any], *, gaps: bool) -> tuple[list[Any], Array]:
    """Return the fields of some dicts, or else these `names`, and their values."""
    rows = as_table(X)
    given = dict.fromkeys(name for row in rows for name in row)
    names = names or list(given)
    if unknown := given.keys() - names:
        raise ValueError(
            f"X has the field {unknown.pop()!r}, but those passed during fit were "
            f"{reprlib.repr(names)}. Leave it out, or call fit to start again."
        )
    for t, row in enumerate(() if gaps else rows):
        if len(row) < len(names):
            missing = next(name for name in names if name not in row)
            raise ValueError(f"Row {t} of X lacks the field {missing!r}.")
    values = (row.get(name) for row in rows for name in names)
    return names, np.fromiter(values, object).reshape(len(rows), -1)


def wrapped_input(estimator: Any, X: Data) -> Data:
    """Check `X` for transformers; if they were fitted on a frame, make dicts one."""
    if is_dicts(X) and (names := known_names(estimator)):
        columns = _by_name(X, names, gaps=False)[1].T.tolist()
        library = library_of(estimator) or "pandas"
        return new_frame(dict(zip(names, columns, strict=True)), library).to_native()
    check_column_order(estimator, X, reset=False)
    return X


def _check_columns(estimator: Any, X: Data, reset: bool, gaps: bool) -> Data:
    """Record or verify the width and the names. Dicts become an array of objects."""
    is_fitted = not reset and hasattr(estimator, "n_features_in_")
    if not is_dicts(X):
        if reset or is_fitted:
            check_column_order(estimator, X, reset=reset)
            validate_data(estimator, X, reset=reset, skip_check_array=True)
        return X
    if is_fitted and not known_names(estimator):
        raise ValueError(
            "X holds dicts, but the columns passed during fit had no names. Give an "
            "array, or fit on dicts or a data frame."
        )
    names, X = _by_name(X, known_names(estimator) if is_fitted else [], gaps=gaps)
    if reset:
        vars(estimator).pop("_frame", None)
        estimator.n_features_in_ = len(names)
        estimator.feature_names_in_ = np.array(names, dtype=object)
    return X


def _familiar(estimator: Any, X: Data) -> Array | None:
    """Return the numbers of a table that is plainly like the one that was fitted."""
    given = vars(estimator)
    if type(X) is not np.ndarray:
        return plain_numbers(X, given["_frame"]["names"]) if "_frame" in given else None
    has_width = X.shape[1:] == (given.get("n_features_in_"),) and X.dtype.kind == "f"
    return X if has_width and "feature_names_in_" not in given else None


def check_features(
    estimator: Any,
    X: Data,
    *,
    reset: bool = False,
    allow_nan: bool = False,
    categories: bool = False,
    learns: bool = False,
) -> Array:
    """Do `check_matrix`, and record or verify the width and the column names.

    With `categories`, they become numbers. If it `learns`, new ones are recorded.
    """
    known = None if reset else vars(estimator).get("_categories")
    if not (reset or known) and (numbers := _familiar(estimator, X)) is not None:
        return check_matrix(numbers, allow_nan=allow_nan)
    if not (is_frame(X) or is_dicts(X)):
        table = as_table(X) if categories else None
        has_text = table is not None and table.ndim == 2 and table.dtype.kind in "OUS"
        X = table if has_text else check_matrix(X, allow_nan=allow_nan)
    X = _check_columns(estimator, X, reset, allow_nan)
    if categories:
        is_first = reset or not hasattr(estimator, "n_features_in_")
        known = known or Categories.start(X.shape[1] if is_first else 0)
        found, X = known.encode(X, known_names(estimator), learns=learns)
        if learns:
            estimator._categories = found
    return check_matrix(X, allow_nan=allow_nan)
