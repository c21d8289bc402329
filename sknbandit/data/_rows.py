"""A data frame as rows of plain values, and back."""

from __future__ import annotations

from typing import Any

from narwhals import dependencies

from .._utils.typing import Data
from ._dtypes import type_of, typed
from ._frames import frame_of, new_frame


def frame_types(X: Data) -> tuple[str, list[dict[str, Any]]]:
    """Return the library of a frame, and the types of its columns as plain data."""
    frame = frame_of(X)
    return frame.implementation.value, list(map(type_of, frame.iter_columns()))


def frame_rows(X: Data) -> list[Any]:
    if dependencies.is_pandas_dataframe(X):  # narwhals would go column by column
        return X.to_numpy(object).tolist()
    return frame_of(X).rows()


def frame_from_rows(
    rows: list[list[Any]], names: list[Any], types: list[Any], library: str
) -> Data:
    columns = zip(names, zip(*rows, strict=True), types, strict=True)
    return new_frame({n: typed(list(v), t, library) for n, v, t in columns}, library)
