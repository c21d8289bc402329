"""The forms in which `available` says which actions may be chosen.

`read_available` turns any of them into a boolean mask over the arms on offer. A log is
made without knowing the arms, so `log_entries` keeps each round's entry as it was
given, and `read_logged_masks` reads it when a bandit is evaluated on that log.
"""

from __future__ import annotations

import copy
import reprlib
from collections.abc import Container, Mapping, Set
from typing import Any

import numpy as np

from .._utils.typing import Array, Data
from ._arms import Arms
from ._labels import check_labels, is_collection, is_missing
from ._tables import (
    as_python,
    check_aligned,
    check_length,
    column_names,
    is_frame,
    row_labels,
)


def check_mask(available: Data, shape: tuple[int, ...]) -> Array:
    """Return a boolean for each action; one row of them may serve every round."""
    is_table = type(available) is np.ndarray or is_frame(available)
    is_scalar = not hasattr(available, "__len__")
    mask = np.asarray(available if is_table or is_scalar else as_python(available))
    columns = mask.T if mask.ndim == 2 else [mask.ravel()]  # errors name the round
    if mask.dtype != bool and not all(
        {0, 1}.issuperset(check_labels(column, "available")) for column in columns
    ):
        raise TypeError(
            "available must hold True or False for each action, not their positions."
        )
    if mask.shape not in (shape, shape[-1:]):
        raise ValueError(
            f"available must have shape {shape}, a boolean for each action; "
            f"got shape {mask.shape}."
        )
    return np.broadcast_to(mask.astype(bool), shape)


def read_available(arms: Arms, available: Data, n_rounds: int, X: Data) -> Array | None:
    """Return a mask from flags or labels, given for each round or for all alike."""
    if available is None:
        return None
    shape = n_rounds, len(arms.offered)
    is_keyed = _is_keyed(arms, available)
    if not is_keyed:
        check_aligned(X=X, available=available)
    elif n_rounds > 1 and isinstance(available, Mapping):  # it may hold columns
        check_aligned(X=X, available=dict(available))
    if is_keyed or is_frame(available):
        return check_mask(np.transpose(_by_label(arms, available)), shape)
    if type(available) is np.ndarray and available.dtype == bool:
        return check_mask(available, shape)
    rows = as_python(_check_collection(available, arms.numbers))
    if not (rows and all(is_collection(row, arms.numbers) for row in rows)):
        rows = [available]
    elif len(rows) != n_rounds:
        raise ValueError(
            f"available has {len(rows)} entries for {n_rounds} rounds. "
            "Give one for each, or one list of arms for all."
        )
    if _are_flags(arms, rows):
        return np.broadcast_to(np.array([as_python(r) for r in rows], bool), shape)
    return np.broadcast_to([_row(arms, row) for row in rows], shape)


def read_logged_masks(arms: Arms, entries: list[Any]) -> Array:
    """Return a log's masks over today's arms, which may differ from those logged."""
    once, which = _distinct_entries(entries)
    mask = read_available(arms, [_present(arms, e) for e in once], len(once), None)
    assert mask is not None
    return mask[which]


def _present(arms: Arms, entry: Any) -> Any:
    """Drop unknown arms from a log's entry, and mark arms that it lacks unavailable."""
    has_bits = row_labels(entry) is not None and all(map(_is_bit, entry))
    if _is_keyed(arms, entry) or (has_bits and not arms.numbers.keys() & {0, 1}):
        flags = dict(entry)
        is_named = flags.keys() <= arms.numbers.keys()
        if not is_named and list(flags) in _default_names(len(flags)):
            return list(flags.values())
        found = {arm: flags.get(arm, flags.get(str(arm))) for arm in arms.on_offer}
        if all(flag is None for flag in found.values()):
            return flags
        return {arm: False if flag is None else flag for arm, flag in found.items()}
    values = as_python(entry)
    if all(_is_boolean(value) or _is_bit(value) for value in values):
        return entry
    return {label for label in values if label in arms.numbers}


def _default_names(n_columns: int) -> list[list[Any]]:
    """Return the names that pandas and polars give to columns that have none."""
    return [list(range(n_columns)), [f"column_{k}" for k in range(n_columns)]]


def _check_collection(available: Data, labels: Container[Any]) -> Data:
    if not is_collection(available, labels):
        raise TypeError(
            f"available must be a list of arms or of booleans; got {available!r}."
        )
    return available


def _is_boolean(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_bit(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and value in (0, 1)


def _is_keyed(arms: Arms, flags: Data) -> bool:
    """Tell whether flags are keyed by arm, as in a dict or a pandas series."""
    if row_labels(flags) is None or flags.ndim > 1:
        return isinstance(flags, Mapping)
    if any(map(_is_boolean, flags)):
        return bool(check_labels(flags, "available"))  # raises for a missing flag
    if len(flags) < len(arms.offered) or not all(map(_is_bit, flags)):
        return False
    return len(arms.numbers.keys() & set(flags)) < len(flags)  # else they may be labels


def _by_label(arms: Arms, flags: Data) -> list[Array]:
    """Return the flags of a dict, a series or a frame, in the order on offer."""
    names = column_names(flags) or list(flags.keys())
    labels = arms.on_offer
    readings = [labels, list(map(str, labels))]  # polars and Arrow have only strings
    for keys in readings:
        if set(keys) <= set(names):
            return [np.asarray(flags[key]) for key in keys]
    if names in _default_names(len(labels)) and not isinstance(flags, Mapping):
        return [np.asarray(flags[name]) for name in names]
    missing = next(label for label in labels if label not in names)
    raise ValueError(
        f"available has no entry for the arm {missing!r}, only for "
        f"{reprlib.repr(names)}. Give True or False for every arm."
    )


def _are_flags(arms: Arms, rows: list[Any]) -> bool:
    """Tell whether rows of 0 and 1 are a mask. Raise where they may be labels."""
    n_arms = len(arms.offered)
    for row in rows:
        is_ordered = not isinstance(row, set | frozenset) and not _is_keyed(arms, row)
        if not (
            is_ordered and len(row) == n_arms and all(map(_is_bit, as_python(row)))
        ):
            return False
    rows = [as_python(row) for row in rows]
    if all(_is_boolean(value) for row in rows for value in row):
        return True
    if n_arms == 2 and arms.numbers.keys() >= {0, 1}:
        raise ValueError(
            "available holds 0 and 1, which may be a mask or the labels of the arms 0 "
            "and 1. For a mask give True and False; for labels, sets such as {0, 1}."
        )
    return not all(len(arms.numbers.keys() & row) == n_arms for row in rows)


def _row(arms: Arms, available: Data) -> Array:
    """Return the mask of one round, from its flags or its labels."""
    shape = (len(arms.offered),)
    if _is_keyed(arms, available):
        return check_mask(_by_label(arms, available), shape)
    entries = as_python(_check_collection(available, arms.numbers))
    if any(map(_is_boolean, entries)) and not any(isinstance(e, str) for e in entries):
        return check_mask(entries, shape)
    labels = check_labels(entries, "available")
    if len(set(labels)) < len(labels) and set(labels) <= {0, 1}:
        raise TypeError(
            "available looks like a mask of 0 and 1 in one round, but not in all. Give "
            "every round a flag for each arm, or every round its labels once."
        )
    mask = np.zeros(len(arms.labels), dtype=bool)
    mask[arms.number(labels)] = True
    return mask if len(mask) == len(arms.offered) else mask[arms.offered_array]


def log_entries(available: Data, n_rounds: int, actions: list[Any]) -> Array:
    """Return a log's column `available`. Rounds with equal entries share an object."""
    _check_collection(available, ())
    if isinstance(available, Mapping) or is_frame(available):
        names = column_names(available) or list(available)
        columns = {name: np.asarray(available[name]) for name in names}
        # Beside the arms' columns, a table may have others.
        names = [name for name in names if _holds_flags(columns[name])] or names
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
    """Return `available` if its index may label rounds; None if it labels arms."""
    if row_labels(available) is not None and available.ndim == 1:
        return available if any(is_collection(v, ()) for v in available) else None
    return available


def _holds_flags(column: Array) -> bool:
    """Tell a column of 0 and 1. A missing value counts, so that it is refused later."""
    return all(map(is_missing, set(column.ravel().tolist()) - {0, 1}))


def _copied(entry: Any) -> Any:
    return set(entry) if isinstance(entry, Set) else copy.copy(entry)


def check_log_entries(column: list[Any]) -> list[Any]:
    """Return a log's column `available`, if each round has arms or flags in it."""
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


def _distinct_entries(entries: list[Any]) -> tuple[list[Any], Array]:
    """Return each shared entry once, and which of them each round has."""
    _, first, which = np.unique([id(entry) for entry in entries], True, True)
    return [entries[t] for t in first], which


def candidates_mask(entries: list[Any], index: Array, sizes: Array) -> Array:
    """Read flags for each round's candidates, or for the rows of a long table."""
    mask = np.zeros(index.shape, dtype=bool)
    once = _distinct_entries(entries)[0]
    if len(once) == 1 and len(once[0]) == sizes.sum():
        return check_mask(once[0], (len(once[0]),))[index]
    for t, (entry, size) in enumerate(zip(entries, sizes.tolist(), strict=True)):
        flags = list(entry.values()) if isinstance(entry, Mapping) else entry
        mask[t, :size] = check_mask(flags, (size,))
    return mask
