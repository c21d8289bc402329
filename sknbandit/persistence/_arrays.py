"""Records that make arrays smaller: packed lists, triangles, deduplicated rows."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._utils.linalg import CholeskyFactor, distinct_rows
from .._utils.typing import Array
from ._records import KIND, READERS, Record

#: A Cholesky factor with so many rows is recomputed on loading. The model then equals
#: the saved one up to rounding, and not to the last bit.
LARGE = 256


def if_small(factor: CholeskyFactor) -> Array:
    """Return a Cholesky factor of the NTK, or an empty array if it is large.

    A large one would be most of the file, and is rebuilt about as fast as it is read.
    """
    return factor.dense() if factor.size < LARGE else np.zeros((0, 0))


def packed(arrays: Iterable[Array], *, lower: bool = False) -> Record:
    """Return one record for many arrays; with `lower`, for their lower triangles."""
    shapes, parts = [], [np.zeros(0)]
    for a in arrays:
        shapes.append(a.shape)
        parts.append(a[np.tri(*a.shape, dtype=np.bool_)] if lower else a.ravel())
    return {
        KIND: "arrays",
        "shapes": np.array(shapes, dtype=np.int64),
        "lower": lower,
        "values": np.concatenate(parts),
    }


class _Unpacked(Sequence[Any]):
    """The arrays of a `packed` record, each built on access to save memory."""

    def __init__(self, record: Record) -> None:
        self.shapes, self.lower = record["shapes"].tolist(), record["lower"]
        sizes = [
            (math.prod(s) + s[0]) // 2 if self.lower else math.prod(s)
            for s in self.shapes
        ]
        self.parts = np.split(record["values"], np.cumsum(sizes, dtype=int)[:-1])

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, k: Any) -> Any:
        if not self.lower:
            return self.parts[k].reshape(self.shapes[k]).copy()
        array = np.zeros(self.shapes[k])
        array[np.tri(len(array), dtype=np.bool_)] = self.parts[k]
        return array


def long_list(values: list[Any] | None) -> Any:
    """Return a long list of strings or integers as JSON, which is far quicker."""
    if values is None or len(values) < 100 or not {*map(type, values)} <= {str, int}:
        return values
    return {KIND: "list", "json": json.dumps(values)}


def without_repeats(table: Array, columns: list[int]) -> Record | Array:
    """Store once the rows that differ only in `columns`, if that halves the table."""
    if not len(table):
        return table
    rest = table.copy()
    rest[:, columns] = 0.0
    first, which = distinct_rows(rest)
    if 2 * len(first) > len(table):
        return table
    return {
        KIND: "table",
        "rows": rest[first],
        "which": which.astype(np.min_scalar_type(len(first))),
        "columns": columns,
        "values": table[:, columns],
    }


def _with_repeats(record: Record) -> Array:
    table = record["rows"][record["which"]]
    table[:, record["columns"]] = record["values"]
    return table


READERS.update(arrays=_Unpacked, table=_with_repeats)
READERS["list"] = lambda record: json.loads(record["json"])
