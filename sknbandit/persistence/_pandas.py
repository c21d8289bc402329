"""Plain data for the objects of pandas, which skops cannot store."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from sklearn.base import BaseEstimator

from .._utils.optional import require
from ..data import as_python, check_matrix, column_names, row_labels
from ._records import KIND, READERS

# The key of the dict that replaces a DatetimeTZDtype. skrub's transformers hold those.
_ZONED = "__sknbandit_zoned__"


def stand_in(value: Any) -> Any:
    """Return plain data for a pandas index, time or zoned dtype; otherwise None."""
    if not (pandas := sys.modules.get("pandas")):
        return None
    if isinstance(value, pandas.Series | pandas.DataFrame):
        raise TypeError(f"it holds a pandas {type(value).__name__}")
    if isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        return [label if (time := stand_in(label)) is None else time for label in value]
    if isinstance(value, pandas.Timestamp):
        return value.to_pydatetime()
    if isinstance(value, pandas.Timedelta):
        return value.to_pytimedelta()
    if not isinstance(value, pandas.DatetimeTZDtype):
        return None
    try:
        pandas.DatetimeTZDtype(value.unit, str(value.tz))
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"The estimator cannot be stored: the time zone {value.tz} has no name to "
            "be found by. Fit it on times in a named zone, such as those of "
            ".dt.tz_convert('Europe/Paris')."
        ) from None
    return {_ZONED: [value.unit, str(value.tz)]}


def restore_dtypes(parts: Iterable[Any]) -> None:
    """Turn the `_ZONED` attributes of a loaded estimator's parts back into dtypes."""
    for attributes in (vars(p) for p in parts if isinstance(p, BaseEstimator)):
        for name, value in attributes.items():
            if type(value) is dict and value.keys() == {_ZONED}:
                pandas = require("pandas", "This file")
                attributes[name] = pandas.DatetimeTZDtype(*value[_ZONED])


def features_record(table: Any) -> Any:
    """Return a frame of `arm_features` as an array, with the labels that it has."""
    if not column_names(table):
        return table
    values = check_matrix(table, "arm_features")
    if (index := row_labels(table)) is None:
        return values
    index, columns = as_python(index), as_python(table.columns)
    return {KIND: "frame", "data": values, "index": index, "columns": columns}


READERS["frame"] = lambda record: require("pandas", "This file").DataFrame(**record)
