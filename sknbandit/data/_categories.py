"""Columns of text and other categories, as numbers."""

from __future__ import annotations

import contextlib
import math
import threading
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import numpy as np

from .._utils.typing import Array, Data
from ._dtypes import categorical
from ._frames import frame_of, is_categorical, is_frame, new_frame
from ._labels import distinct, is_missing
from ._numbers import other_kinds

_NUMBERS = {float, int, bool, type(None)}


class _Request(threading.local):
    """The unseen categories of a thread's latest table. No copy has them."""

    def __init__(self) -> None:
        self.unseen: dict[int, list[Any]] = {}

    def __reduce__(self) -> Any:
        return _Request, ()


@dataclass(frozen=True, slots=True)
class Categories:
    """Numbers each column's categories from 0, as they are learned. It never changes.

    One that has not been learned is -1, and a gap is NaN. A column's first values say
    whether it holds categories or numbers, and of what type its categories are.
    """

    codes: dict[int, dict[Any, int]]  # by column
    empty: list[int]  # the columns that have had only gaps
    _request: _Request = field(default_factory=_Request, repr=False, compare=False)

    @classmethod
    def start(cls, n_columns: int) -> Categories:
        return cls({}, list(range(n_columns)))

    def __bool__(self) -> bool:
        return bool(self.codes or self.empty)

    def encode(
        self, X: Data, names: list[Any], *, learns: bool, decodes: bool = False
    ) -> tuple[Categories, Data]:
        """Return the categories after this table, and the table as numbers.

        If the caller `decodes` them next, the unseen ones are -1, -2 and so on.
        """
        if not (self or is_frame(X) or X.dtype.kind in "OUS"):
            return self, X
        codes, empty, unseen = dict(self.codes), [], {}
        table = np.empty(X.shape[::-1])
        columns, declared = columns_of(X)
        for j, column in enumerate(columns):
            if j in self.empty:
                if all(map(is_missing, column)):
                    empty.append(j)
                elif _has_text(column, _name(j, names)) or j in declared:
                    codes[j] = {}
            if j in codes:
                codes[j], unseen[j], table[j] = coded(codes[j], column, learns)
                if unseen[j] and not decodes:
                    table[j] = np.maximum(table[j], -1)
            elif type(column) is np.ndarray or _NUMBERS.issuperset(map(type, column)):
                table[j] = column
            else:
                table[j] = _numbers(column, _name(j, names))
        if decodes:
            self._request.unseen = unseen
        return Categories(codes, empty) if learns else self, table.T

    def decode(self, X: Array, names: list[Any], library: str | None) -> Data:
        """Undo `encode`: as a frame with categories or, if unnamed, objects."""
        if names and library is None:
            library = next(filter(find_spec, ("pandas", "polars")), None)
        columns: list[Any] = list(X.T)
        for j, codes in self.codes.items():
            unseen = self._request.unseen.get(j, []) if (X[:, j] < 0).any() else []
            places = np.where(X[:, j] < 0, len(codes) - 1 - X[:, j], X[:, j])
            places = np.nan_to_num(places, nan=-1).astype(int)
            columns[j] = categorical(places, [*codes, *unseen], library)
        if library is None:
            return np.array(columns, dtype=object).T
        names = [*names, *(f"arm feature {j}" for j in range(len(names), X.shape[1]))]
        named = dict(zip(map(str, names), columns, strict=True))
        return new_frame(named, library)


def columns_of(X: Data) -> tuple[list[Any], set[int]]:
    """Return each column, as numpy's numbers or a list, and which are categorical."""
    if not is_frame(X):
        return list(X.T) if X.dtype.kind in "biuf" else X.T.tolist(), set()
    columns = list(frame_of(X).iter_columns())
    return [
        c.to_numpy() if c.dtype.is_numeric() and not c.null_count() else c.to_list()
        for c in columns
    ], {j for j, column in enumerate(columns) if is_categorical(column.dtype)}


def _name(j: int, names: list[Any]) -> str:
    return f"The column {names[j] if names else j!r} of X"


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


def coded(
    codes: dict[Any, int], column: Data, learns: bool
) -> tuple[dict[Any, int], list[Any], list[float]]:
    """Return the codes after a column, its unseen categories, and its numbers."""
    with contextlib.suppress(KeyError, TypeError):
        return codes, [], [codes[label] for label in column]
    labels = [v if type(v) is str else _plain(v) for v in column]
    once = [label for label in dict.fromkeys(labels) if label is not None]
    kinds = [type(next(iter(codes)))] if codes else list(map(type, once))
    kind = str if str in kinds or not kinds else kinds[0]
    typed = {label: _like(label, kind) for label in once}
    new = distinct(label for label in typed.values() if label not in codes)
    more = {label: len(codes) + k if learns else -1 - k for k, label in enumerate(new)}
    found = {given: more[v] if v in more else codes[v] for given, v in typed.items()}
    numbers = [found.get(label, math.nan) for label in labels]
    return (codes | more, [], numbers) if learns and new else (codes, new, numbers)


def _numbers(column: list[Any], name: str) -> list[float]:
    _has_text(column, name)  # which refuses dates
    try:
        return [math.nan if is_missing(v) else float(v) for v in column]
    except ValueError as error:
        raise ValueError(
            f"{name} held numbers so far: {error}. Encode text first or, if it holds "
            "categories, give it as text to fit."
        ) from None
