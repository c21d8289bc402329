"""The rows that a network is trained on."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .._typing import Array
from ..networks import Examples
from ._growing import append
from ._scale import RewardScale


@dataclass(slots=True)
class ReplayMemory:
    """The table's columns are the row's number, and the fields of `Examples`."""

    capacity: int | None = None
    table: Array = field(default_factory=lambda: np.zeros((0, 0)))

    def extend(self, new: Examples, n_before: int) -> ReplayMemory:
        """Return the memory with these too, whose targets are plain rewards."""
        rows = np.column_stack(
            [
                n_before + np.arange(len(new)),
                new.arms,
                new.scales,
                new.targets,
                new.weights,
                new.inputs,
            ]
        )
        return ReplayMemory(self.capacity, append(self.table, rows))

    def thinned(self) -> ReplayMemory:
        """Once it is a quarter too full, keep an even sample of the whole history."""
        if self.capacity is None or len(self.table) <= self.capacity * 5 // 4:
            return self
        keep = even_sample(self.table[:, 0], self.capacity)
        return ReplayMemory(self.capacity, self.table[keep])

    def examples(self, scale: RewardScale) -> Examples:
        """Return the rows, with the rewards on the scale that they have by now."""
        arms, scales, rewards, weights = self.table[:, 1:5].T.copy()
        targets = (rewards - scale.origin - scale.mean) / scale.unit
        return Examples(
            self.table[:, 5:], arms.astype(np.intp), scales, targets, weights
        )


def even_sample(numbers: Array, size: int) -> Array:
    """Return the positions of `size` of these rows, in order.

    A row's rank depends on its number alone, so a sample of a sample and some later
    rows is that of all. Multiples of the golden ratio spread it evenly.
    """
    ranks = numbers * 0.6180339887498949 % 1.0
    return np.sort(np.argsort(ranks)[:size])
