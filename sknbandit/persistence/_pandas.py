"""Plain data for the objects of pandas, which skops cannot store."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from sklearn.base import BaseEstimator

from .._utils.optional import require
from ..data import as_python, column_names, row_labels
from ..data._columns import columns_of
from ..data._dtypes import frame_from_rows, frame_types
from ..data._json import from_json, to_json
from ..data._tables import is_frame
from ._arrays import long_list
from ._records import KIND, READERS, Record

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
    """Return a frame or a series of `arm_features` as plain data."""
    table = table.to_frame() if hasattr(table, "to_frame") else table
    if not is_frame(table):
        return table
    (library, types), index = frame_types(table), row_labels(table)
    columns = [as_python(column) for column in columns_of(table)[0]]
    return {
        KIND: "raw frame",
        "library": library,
        "names": column_names(table),
        "types": types,
        "columns": to_json(columns),
        "index": None if index is None else long_list(as_python(index)),
    }


def _read_frame(record: Record) -> Any:
    require(record["library"], "This file")
    rows: Any = list(zip(*from_json(record["columns"]), strict=True))
    frame = frame_from_rows(rows, record["names"], record["types"], record["library"])
    if record["index"] is not None:
        frame.index = record["index"]
    return frame


READERS["raw frame"] = _read_frame
READERS["frame"] = lambda record: require("pandas", "This file").DataFrame(**record)
