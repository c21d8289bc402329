"""The labels of the arms, and the numbers by which the posterior knows them."""

from __future__ import annotations

import reprlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._candidates import check_mask
from .._typing import Array, Data
from .._validation import check_labels, label_array


def distinct(labels: list[Any]) -> list[Any]:
    """Return each label once, sorted if they can be."""
    once = list(dict.fromkeys(labels))
    try:
        return sorted(once)
    except TypeError:
        return once


def _is_keyed(flags: Data) -> bool:
    """Tell a dict, or a pandas series of booleans, which has labels of its own."""
    if isinstance(flags, Mapping):
        return True
    return hasattr(flags, "keys") and all(isinstance(v, bool | np.bool_) for v in flags)


@dataclass
class Roster:
    """Every arm that there has been, by number, and those now on offer."""

    given: list[Any] | None  # the parameter `arms` that this grew from
    labels: list[Any]
    offered: list[int]

    def __post_init__(self) -> None:
        self.numbers = {label: number for number, label in enumerate(self.labels)}
        self.columns = label_array([self.labels[number] for number in self.offered])

    @classmethod
    def of(cls, arms: Data) -> Roster:
        if arms is None:
            return cls(None, [], [])
        labels = check_labels(arms, "arms")
        if not labels:
            raise ValueError("arms is empty: name at least one arm.")
        if len(set(labels)) < len(labels):
            label = Counter(labels).most_common(1)[0][0]
            raise ValueError(f"arms has {label!r} more than once. Name each arm once.")
        return cls(labels, labels, list(range(len(labels))))

    def number(self, labels: list[Any]) -> Array:
        """Look up arms, on offer or not."""
        try:
            return np.array([self.numbers[label] for label in labels], dtype=np.intp)
        except KeyError as error:
            raise ValueError(
                f"Unknown arm {error}: the arms are {reprlib.repr(self.labels)}. "
                "List it in `arms`, or call add_arm before partial_fit."
            ) from None

    def adding(self, label: Any) -> Roster:
        number = self.numbers.get(label, len(self.labels))
        if number in self.offered:
            raise ValueError(f"The arm {label!r} is on offer already.")
        labels = self.labels if label in self.numbers else [*self.labels, label]
        return replace(self, labels=labels, offered=sorted([*self.offered, number]))

    def removing(self, label: Any) -> Roster:
        number = self.number([label])[0]
        if number not in self.offered:
            raise ValueError(f"The arm {label!r} has been removed already.")
        return replace(self, offered=[n for n in self.offered if n != number])

    def mask(self, available: Data, n_rounds: int) -> Array | None:
        """Read booleans or labels, for each round or for all alike."""
        if available is None:
            return None
        shape = n_rounds, len(self.offered)
        if hasattr(available, "columns") or _is_keyed(available):
            return check_mask(np.transpose(self._by_label(available)), shape)
        if getattr(available, "dtype", None) == np.dtype(bool):
            return check_mask(available, shape)
        entries = self._entries(available)
        if all(self._is_collection(entry) for entry in entries) and entries:
            if len(entries) != n_rounds:
                raise ValueError(
                    f"available has {len(entries)} entries for {n_rounds} rounds. "
                    "Give one for each, or one list of arms for all."
                )
            return np.array([self._mask_row(entry) for entry in entries])
        return np.broadcast_to(self._mask_row(entries), shape)

    def _is_collection(self, entry: Any) -> bool:
        if isinstance(entry, tuple):
            return entry not in self.numbers
        return hasattr(entry, "__len__") and not isinstance(entry, str | bytes)

    def _entries(self, available: Data) -> list[Any]:
        if not self._is_collection(available):
            raise TypeError(
                f"available must be a list of arms or of booleans; got {available!r}."
            )
        return list(available)

    def _by_label(self, flags: Data) -> list[Any]:
        """Return the flags of a dict, a series or a frame, in the order on offer."""
        names = flags.columns if hasattr(flags, "columns") else flags.keys()
        names, labels = list(names), self.columns.tolist()
        if set(labels) <= set(names):
            return [np.asarray(flags[label]) for label in labels]
        if names == list(range(len(labels))) and not isinstance(flags, Mapping):
            return [np.asarray(flags[name]) for name in names]  # pandas's default
        missing = next(label for label in labels if label not in names)
        raise ValueError(
            f"available has no entry for the arm {missing!r}, only for "
            f"{reprlib.repr(names)}. Give True or False for every arm."
        )

    def _mask_row(self, available: Data) -> Array:
        if _is_keyed(available):
            return check_mask(self._by_label(available), (len(self.offered),))
        entries = self._entries(available)
        if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
            return check_mask(entries, (len(self.offered),))
        labels = check_labels(entries, "available")
        if len(set(labels)) < len(labels) and set(labels) <= {0, 1}:
            raise TypeError(
                "available looks like a mask of 0 and 1, but numbers are read as the "
                "labels of arms. Give True and False."
            )
        return np.isin(self.offered, self.number(labels))
