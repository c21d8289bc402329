"""The dtypes of a data frame as plain data, and new frames with those dtypes.

Transformers that were fitted on a frame expect its dtypes again, also when a request
comes as a dict or a context is read back from a database.
"""

from __future__ import annotations

import contextlib
import decimal
import math
import numbers
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.typing import Array, Data
from ._labels import is_missing
from ._tables import frame_of

_TYPES = {
    kind.__name__: kind
    for kinds in (
        (nw.Boolean, nw.String, nw.Categorical, nw.Enum, nw.Float32, nw.Float64),
        (nw.Int8, nw.Int16, nw.Int32, nw.Int64, nw.Date, nw.Datetime, nw.Duration),
        (nw.UInt8, nw.UInt16, nw.UInt32, nw.UInt64),
    )
    for kind in kinds
}


def type_of(column: Any) -> dict[str, Any]:
    """Describe the dtype of a narwhals series, so that `typed` can recreate it."""
    if not column.implementation.is_pandas():
        dtype, keys = column.dtype, ("time_unit", "time_zone", "categories")
        options = {key: getattr(dtype, key) for key in keys if hasattr(dtype, key)}
        return {"name": type(dtype).__name__, **options}
    native = column.to_native()
    kind: dict[str, Any] = {"name": str(native.dtype)}
    if kind["name"] == "category":
        labels = native.cat.categories.tolist()
        if {*map(type, labels)} <= {str, int, float, bool}:
            kind |= {"categories": labels, "ordered": bool(native.cat.ordered)}
    elif is_categorical(column.dtype):  # an Arrow dictionary
        kind["name"] = "category"
    elif kind["name"] == "string":
        kind["name"] = f"string[{native.dtype.storage}]"
    elif kind["name"] == "object":  # to sklearn, None and NaN are two categories
        gaps = {*map(type, native[native.isna()])}
        if gaps in ({type(None)}, {float}):
            kind["gap"] = math.nan if float in gaps else None
    return kind


def typed(values: list[Any], kind: dict[str, Any] | None, library: Any) -> Data:
    """Make a column of the dtype `kind` or, if that loses a value, an inferred one."""
    is_float64 = kind is not None and kind["name"] == "float64"  # of pandas
    if is_float64 and {*map(type, values)} == {float}:
        return np.array(values)
    given, values = values, _with_none(values)
    if kind is not None:
        with contextlib.suppress(Exception):  # each library has errors of its own
            if library == "pandas":
                column = nw.from_native(_of_pandas(given, kind), series_only=True)
            elif library == "pyarrow" and kind["name"] == "Categorical":
                plain = nw.new_series("", values, backend=library).to_native()
                return plain.dictionary_encode()  # of integers too
            else:
                options = {k: v for k, v in kind.items() if k != "name"}
                dtype = _TYPES[kind["name"]](**options)
                column = nw.new_series("", values, dtype, backend=library)
            if _holds(column, values):
                return column.to_native()
    kinds = {type(value) for value in values if value is not None}
    is_mixed = len(kinds) > 1 and library != "pandas"  # the others have one type
    quantities = (numbers.Real, decimal.Decimal) if is_mixed else numbers.Real
    if kinds and all(issubclass(kind, quantities) for kind in kinds):
        if all(isinstance(v, numbers.Integral) and abs(int(v)) < 2**63 for v in values):
            return values
        would_round = any(type(v) is int and 2**53 < abs(v) < 2**64 for v in values)
        with contextlib.suppress(OverflowError):
            if not (would_round and library == "pandas"):
                return np.array(values, dtype=float)
    elif not is_mixed:
        with contextlib.suppress(Exception):
            column = frame_of(new_frame({"": values}, library))[""]
            return column.to_native()
    if library == "pandas":
        return _of_pandas(values, {"name": "object"})
    return [value if value is None else str(value) for value in values]


def _holds(column: Any, values: list[Any]) -> bool:
    """Tell whether a new narwhals series has lost none of its values to its dtype."""
    if column.dtype.is_integer() or column.dtype == nw.Boolean:
        return _with_none(column.to_list()) == values
    if column.dtype == nw.Float32:
        return all(
            value is None or not 3e38 < abs(value) < math.inf for value in values
        )
    return True


def _with_none(values: list[Any]) -> list[Any]:
    return [None if is_missing(value) else value for value in values]


def _of_pandas(values: list[Any], kind: dict[str, Any]) -> Data:
    import pandas as pd

    dtype = kind["name"]
    if dtype != "object" or "gap" in kind:
        values = [kind.get("gap") if is_missing(value) else value for value in values]
    if "categories" in kind:
        labels = [*kind["categories"], *(v for v in values if v is not None)]
        dtype = pd.CategoricalDtype(list(dict.fromkeys(labels)), kind["ordered"])
    return pd.Series(values, dtype=dtype)


def categorical(places: Array, labels: list[Any], library: Any) -> Data:
    """Make a column of ``labels[places]``, categorical if it can be; -1 is missing."""
    if library == "pandas":
        import pandas as pd

        return pd.Categorical.from_codes(places, labels)
    values = np.array([*labels, None], dtype=object)[places].tolist()
    if library is None or type(labels[0]) is not str:  # the others' are text alone
        return values
    text = nw.new_series("", values, nw.String, backend=library)
    if library != "pyarrow":
        return text.cast(nw.Categorical).to_native()
    # numpy would get a category in a gap, and cannot read narwhals' unsigned codes.
    column = text.to_native()
    return column if text.null_count() else column.dictionary_encode()


def new_frame(columns: dict[Any, Any], library: Any) -> Data:
    if library == "pandas":  # narwhals would infer the types again
        import pandas as pd

        return pd.DataFrame(columns)
    return nw.from_dict(columns, backend=library).to_native()


def is_categorical(dtype: Any) -> bool:
    return isinstance(dtype, nw.Categorical | nw.Enum)


def frame_types(X: Data) -> tuple[str, list[dict[str, Any]]]:
    """Return the library of a frame, and the types of its columns as plain data."""
    frame = frame_of(X)
    return frame.implementation.value, list(map(type_of, frame.iter_columns()))


def frame_from_rows(
    rows: list[list[Any]], names: list[Any], types: list[Any], library: str
) -> Data:
    columns = zip(names, zip(*rows, strict=True), types, strict=True)
    return new_frame({n: typed(list(v), t, library) for n, v, t in columns}, library)
