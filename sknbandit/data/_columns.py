"""The columns that an estimator was fitted on, by their number and their names."""

from __future__ import annotations

import reprlib
from itertools import chain
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._utils.typing import Array, Data
from ._categories import Categories
from ._dtypes import type_of, typed
from ._frames import frame_of, is_frame, new_frame, plain_numbers
from ._numbers import check_matrix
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


def check_column_order(
    estimator: Any, X: Data, *, reset: bool, wraps: bool = True
) -> None:
    """Record a frame's columns, or verify those that sklearn would take by position.

    An estimator that `wraps` others records their types too, for `wrapped_input`.
    """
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
        if wraps:
            estimator._frame["types"] = list(map(type_of, frame.iter_columns()))
    elif len(names) == len(known) and list(map(str, names)) != list(map(str, known)):
        was_checked = vars(estimator).get("_frame", {}).get("is_checked", True)
        if not (was_checked and _is_named_for_sklearn(X)):
            raise ValueError(
                f"The columns of X are {reprlib.repr(names)}, but those passed during "
                f"fit were {reprlib.repr(known)}. Feature names must be the same, and "
                "in the same order."
            )


def _fields(rows: Data, names: list[Any]) -> tuple[list[Any], list[Any]]:
    """Return the field that stands for each name, and the other fields.

    A name may be spelt as a string, as in JSON and in the files of release 0.2.
    """
    given = dict.fromkeys(chain.from_iterable(rows))
    if not given.keys() - names:
        return names, []
    spelt = {str(field): field for field in given}
    fields = [name if name in given else spelt.get(str(name), name) for name in names]
    others = given.keys() - fields
    return fields, [field for field in given if field in others]


def by_name(X: Data, names: list[Any], *, gaps: bool) -> tuple[list[Any], Array]:
    """Return the fields of some dicts, or else these `names`, and their values."""
    rows = as_table(X).tolist()
    fields, others = _fields(rows, names)
    if names and others:
        raise ValueError(
            f"X has the field {others[0]!r}, but those passed during fit were "
            f"{reprlib.repr(names)}. Leave it out, or call fit to start again."
        )
    fields = fields or others
    for t, row in enumerate(() if gaps else rows):
        if len(row) < len(fields):
            missing = next(field for field in fields if field not in row)
            raise ValueError(f"Row {t} of X lacks the field {missing!r}.")
    values = [row.get(field) for row in rows for field in fields]
    return names or fields, np.fromiter(values, object).reshape(len(rows), -1)


def _as_frame(estimator: Any, rows: Data, names: list[Any]) -> Data:
    """Return dicts as a frame of the fitted types, less the fields that any lacks."""
    library = library_of(estimator) or "pandas"
    types = vars(estimator).get("_frame", {}).get("types") or [None] * len(names)
    (fields, others), columns = _fields(rows, names), {}
    for name, field, kind in zip(names, fields, types, strict=True):
        if all(field in row for row in rows):
            column = typed([row[field] for row in rows], kind, library)
            columns[field if isinstance(name, str) else name] = column
    for field in others:
        columns[field] = typed([row.get(field) for row in rows], None, library)
    if not columns:
        raise ValueError(
            f"X lacks the fields passed during fit, {reprlib.repr(names)}."
        )
    return new_frame(columns, library)


def wrapped_input(estimator: Any, X: Data) -> Data:
    """Check `X` for transformers; if they were fitted on a frame, make dicts one."""
    if is_dicts(X) and (names := known_names(estimator)):
        X = _as_frame(estimator, as_table(X), names)
    check_column_order(estimator, X, reset=False)
    return X


def _check_columns(estimator: Any, X: Data, reset: bool, gaps: bool) -> Data:
    """Record or verify the width and the names. Dicts become an array of objects."""
    is_fitted = not reset and hasattr(estimator, "n_features_in_")
    if not is_dicts(X):
        if reset or is_fitted:
            check_column_order(estimator, X, reset=reset, wraps=False)
            validate_data(estimator, X, reset=reset, skip_check_array=True)
        return X
    if is_fitted and not known_names(estimator):
        raise ValueError(
            "X holds dicts, but the columns passed during fit had no names. Give an "
            "array, or fit on dicts or a data frame."
        )
    names, X = by_name(X, known_names(estimator) if is_fitted else [], gaps=gaps)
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
    categories: bool | Literal["decoded"] = False,
    learns: bool = False,
) -> Array:
    """Do `check_matrix`, and record or verify the width and the column names.

    With `categories`, they become numbers. If it `learns`, new ones are recorded.
    Those that are to be "decoded" keep their identity even if they are unseen.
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
        found, X = known.encode(
            X, known_names(estimator), learns=learns, decodes=categories == "decoded"
        )
        if learns:
            estimator._categories = found
    return check_matrix(X, allow_nan=allow_nan)
