"""How the values of one column become floats."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils.typing import Data
from ._dtypes import is_categorical
from ._labels import distinct, is_missing
from ._numbers import other_kinds
from ._tables import frame_of, is_frame

_NUMBERS = {float, int, bool, type(None)}


@dataclass(frozen=True, slots=True)
class Column:
    """The type of one column, which its first values decide. It is immutable."""

    #: "number" or "category"; None while the column has had only missing values.
    kind: str | None = None
    #: The code of each category, counted from 0 in the order in which they came.
    codes: dict[Any, int] | None = None

    def read(self, values: Data, categorical: bool, name: str) -> tuple[Column, Data]:
        """Return the column after these values, and a float for each; NaN if missing.

        `categorical` tells whether they came with a categorical dtype.
        """
        column = self
        if self.kind is None and not all(map(is_missing, values)):
            is_category = _has_text(values, name) or categorical
            column = Column("category", {}) if is_category else Column("number")
        if column.codes is not None:
            codes, numbers = coded(column.codes, values)
            return self if codes is self.codes else Column("category", codes), numbers
        if type(values) is np.ndarray or _NUMBERS.issuperset(map(type, values)):
            return column, values
        return column, _numbers(values, name)


def columns_of(X: Data) -> tuple[list[Any], set[int]]:
    """Return each column, as numpy's numbers or a list, and which are categorical."""
    if not is_frame(X):
        return list(X.T) if X.dtype.kind in "biuf" else X.T.tolist(), set()
    columns = list(frame_of(X).iter_columns())
    return [
        c.to_numpy() if c.dtype.is_numeric() and not c.null_count() else c.to_list()
        for c in columns
    ], {j for j, column in enumerate(columns) if is_categorical(column.dtype)}


def _has_text(column: Data, name: str) -> bool:
    if type(column) is list:
        column = np.fromiter(column, object, len(column))
    return any(issubclass(kind, str | bytes) for kind in other_kinds(column, name))


def _plain(label: Any) -> Any:
    """Return a category as plain data, and a gap as None."""
    label = label.item() if isinstance(label, np.generic) else label
    if is_missing(label):
        return None
    return label if type(label) in (int, float, bool, bytes) else str(label)


def _like(label: Any, kind: type) -> Any:
    """Give an id its column's type, whether it came as 7, 7.0 or "7"."""
    if type(label) is float and label % 1 == 0 and kind is not float:
        label = int(label)
    if kind is str:
        return label if label is None else str(label)
    if type(label) is str and kind is bool:
        return {"True": True, "False": False}.get(label, label)
    if type(label) is str:
        for read in (int, float):
            with contextlib.suppress(ValueError):
                if _like(number := _plain(read(label)), str) == label:
                    return number
    return label


def coded(codes: dict[Any, int], values: Data) -> tuple[dict[Any, int], list[float]]:
    """Return the codes with any new categories added, and the code of each value."""
    with contextlib.suppress(KeyError, TypeError):
        return codes, [codes[label] for label in values]
    labels = [v if type(v) is str else _plain(v) for v in values]
    once = [label for label in dict.fromkeys(labels) if label is not None]
    kinds = [type(next(iter(codes)))] if codes else list(map(type, once))
    kind = str if str in kinds or not kinds else kinds[0]
    typed = {label: _like(label, kind) for label in once}
    if new := distinct(label for label in typed.values() if label not in codes):
        codes = codes | {label: len(codes) + k for k, label in enumerate(new)}
    return codes, [math.nan if v is None else codes[typed[v]] for v in labels]


def _numbers(column: list[Any], name: str) -> list[float]:
    _has_text(column, name)  # which refuses dates
    try:
        return [math.nan if is_missing(v) else float(v) for v in column]
    except ValueError as error:
        raise ValueError(
            f"{name} held numbers so far: {error}. Encode text first or, if it holds "
            "categories, give it as text to fit."
        ) from None
