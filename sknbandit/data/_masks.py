"""What was available in each round of a log.

A log does not know the arms. So it keeps each round's entry as `select` would take it
for that round alone, and the bandit reads it later. Rounds share equal entries.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from .._utils.typing import Array, Data
from ._frames import column_names, is_frame, row_labels
from ._labels import is_collection, is_missing
from ._rounds import check_mask
from ._tables import as_python, check_length


def entries_of(available: Data, n_rounds: int, actions: list[Any]) -> Array:
    """Return an object for each round, from any form that `select` takes."""
    if isinstance(available, str) or not hasattr(available, "__len__"):
        raise TypeError(
            f"available must be a list of arms or of booleans; got {available!r}."
        )
    if isinstance(available, Mapping) or is_frame(available):
        names = column_names(available) or list(available)
        columns = {name: np.asarray(available[name]) for name in names}
        # Beside the arms' columns, a table may have others.
        names = [name for name in names if _are_flags(columns[name])] or names
        table = np.transpose([columns[name] for name in names])
        flags = check_mask(table, (n_rounds, len(names)))
        rows, which = np.unique(flags, axis=0, return_inverse=True)
        return _objects(
            [dict(zip(names, r, strict=True)) for r in rows.tolist()], which
        )
    is_table = type(available) is np.ndarray and available.ndim == 2
    if is_table and available.dtype == bool:
        check_length(available, "available", n_rounds)
        rows, which = np.unique(available, axis=0, return_inverse=True)
        return _objects(rows.tolist(), which)
    entries, labels = as_python(available), set(actions)
    if not (entries and all(is_collection(entry, labels) for entry in entries)):
        return _objects([_copied(available)], np.zeros(n_rounds, np.intp))
    check_length(entries, "available", n_rounds)
    return _objects([_copied(entry) for entry in entries], np.arange(n_rounds))


def by_round(available: Data) -> Data:
    """Return `available`, unless it is a series with an entry for each arm."""
    if row_labels(available) is not None and available.ndim == 1:
        return available if any(is_collection(v, ()) for v in available) else None
    return available


def _are_flags(column: Array) -> bool:
    """Count a missing flag as one, so that it is refused."""
    return all(map(is_missing, set(column.ravel().tolist()) - {0, 1}))


def _copied(entry: Any) -> Any:
    return set(entry) if isinstance(entry, Set) else copy.copy(entry)


def logged_entries(column: list[Any]) -> list[Any]:
    """Return a log's column `available`, which must be a mask."""
    if not all(is_collection(entry, set()) for entry in column):
        raise ValueError(
            "The log's column 'available' does not hold a list of arms or of flags for "
            "each round. If it is a mask that was stored as text, store a column of "
            "flags for each arm instead, and give those to make_log. If it is "
            "something else, rename it."
        )
    return column


def _objects(entries: list[Any], which: Array) -> Array:
    return np.fromiter(entries, object, len(entries))[which.ravel()]


def distinct_entries(entries: list[Any]) -> tuple[list[Any], Array]:
    """Return each shared entry once, and which of them each round has."""
    _, first, which = np.unique([id(entry) for entry in entries], True, True)
    return [entries[t] for t in first], which


def candidates_mask(entries: list[Any], index: Array, sizes: Array) -> Array:
    """Read flags for each round's candidates, or for the rows of a long table."""
    mask = np.zeros(index.shape, dtype=bool)
    once = distinct_entries(entries)[0]
    if len(once) == 1 and len(once[0]) == sizes.sum():
        return check_mask(once[0], (len(once[0]),))[index]
    for t, (entry, size) in enumerate(zip(entries, sizes.tolist(), strict=True)):
        flags = list(entry.values()) if isinstance(entry, Mapping) else entry
        mask[t, :size] = check_mask(flags, (size,))
    return mask
