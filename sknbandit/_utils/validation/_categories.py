"""Columns of text and other categories, as numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ..typing import Array, Data
from ._floats import other_kinds
from ._frames import frame_of, is_frame, new_frame
from ._labels import is_missing


@dataclass(frozen=True, slots=True)
class Categories:
    """Numbers each column's categories from 0, as they are learned. It never changes.

    One that has not been learned is -1, and a gap is NaN. A column's first values say
    whether it holds categories or numbers.
    """

    codes: dict[int, dict[str, int]]  # by column
    empty: list[int]  # the columns that have had only gaps

    @classmethod
    def start(cls, n_columns: int) -> Categories:
        return cls({}, list(range(n_columns)))

    def __bool__(self) -> bool:
        return bool(self.codes or self.empty)

    def encode(
        self, X: Data, names: list[Any], *, learns: bool
    ) -> tuple[Categories, Data]:
        """Return the categories after this table, and the table as numbers."""
        if is_frame(X):
            frame = frame_of(X)
            types: list[Any] = list(frame.schema.values())
            columns = [_values(column) for column in frame.iter_columns()]
        elif self or X.dtype.kind in "OUS":
            columns, types = list(X.T), [None] * X.shape[1]
        else:
            return self, X
        codes, empty = dict(self.codes), []
        table = np.empty(X.shape[::-1])
        for j, column in enumerate(columns):
            name = f"The column {names[j] if names else j!r} of X"
            if j in self.empty:
                if all(map(is_missing, column.tolist())):
                    empty.append(j)
                elif types[j] in (nw.Categorical, nw.Enum) or _has_text(column, name):
                    codes[j] = {}
            if j in codes:
                codes[j], table[j] = _coded(codes[j], column.tolist(), learns)
            else:
                table[j] = _numbers(column, name)
        return Categories(codes, empty), table.T

    def decode(self, X: Array, names: list[Any], library: str | None) -> Data:
        """Undo `encode`: as a frame with categorical columns, or as objects."""
        columns: list[Any] = list(X.T)
        for j, codes in self.codes.items():
            labels = np.array([*codes, None, "\0unseen"], dtype=object)
            columns[j] = labels[np.nan_to_num(X[:, j], nan=-2).astype(int)].tolist()
        if library is None:
            return np.array(columns, dtype=object).T
        names = [*names, *(f"arm feature {j}" for j in range(len(names), X.shape[1]))]
        frame = new_frame(dict(zip(map(str, names), columns, strict=True)), library)
        casts = (frame[:, j].cast(nw.Categorical) for j in self.codes)
        return frame.with_columns(*casts).to_native()


def _values(column: Any) -> Array:
    if column.dtype.is_numeric() and not column.null_count():
        return column.to_numpy()
    return np.fromiter(column.to_list(), object, len(column))


def _has_text(column: Array, name: str) -> bool:
    return any(issubclass(kind, str | bytes) for kind in other_kinds(column, name))


def _text(label: Any) -> str | None:
    """Spell an id alike whether it came as an integer, a whole float or a string."""
    if is_missing(label):
        return None
    return str(int(label) if isinstance(label, float) and label % 1 == 0 else label)


def _coded(
    codes: dict[str, int], labels: list[Any], learns: bool
) -> tuple[dict[str, int], list[float]]:
    texts = [label if type(label) is str else _text(label) for label in labels]
    if learns and (new := {t for t in texts if t is not None and t not in codes}):
        codes = codes | {text: k for k, text in enumerate(sorted(new), len(codes))}
    return codes, [math.nan if t is None else codes.get(t, -1) for t in texts]


def _numbers(column: Array, name: str) -> Data:
    if column.dtype.kind in "biuf":
        return column
    other_kinds(column, name)
    try:
        return [math.nan if is_missing(v) else float(v) for v in column.tolist()]
    except ValueError as error:
        raise ValueError(
            f"{name} held numbers so far: {error}. Encode text first or, if it holds "
            "categories, give it as text to fit."
        ) from None
