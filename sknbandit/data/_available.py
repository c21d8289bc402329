"""The forms in which `available` says which arms may be chosen."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._utils.typing import Array, Data
from ._arms import Arms
from ._frames import check_aligned, column_names, is_frame, row_labels
from ._labels import check_labels, is_collection
from ._rounds import check_mask
from ._tables import as_python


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
    rows = _entries(arms, available)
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


def read_past(arms: Arms, entries: list[Any]) -> Array:
    """Return the mask of a log, since which arms may have come and gone."""
    mask = read_available(
        arms, [_present(arms, e) for e in entries], len(entries), None
    )
    assert mask is not None
    return mask


def _present(arms: Arms, entry: Any) -> Any:
    """Leave out of an entry the arms that are unknown, and bar those that it lacks."""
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


def _entries(arms: Arms, available: Data) -> list[Any]:
    if not is_collection(available, arms.numbers):
        raise TypeError(
            f"available must be a list of arms or of booleans; got {available!r}."
        )
    return as_python(available)


def _is_boolean(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_bit(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and value in (0, 1)


def _is_keyed(arms: Arms, flags: Data) -> bool:
    """Tell a dict, or a pandas series of flags, which has labels of its own."""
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
    shape = (len(arms.offered),)
    if _is_keyed(arms, available):
        return check_mask(_by_label(arms, available), shape)
    entries = _entries(arms, available)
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
    return mask if len(mask) == len(arms.offered) else mask[arms.offered]
