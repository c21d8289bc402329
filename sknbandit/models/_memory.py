"""The rows that a network is trained on."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._utils.growing import append
from .._utils.typing import Array
from ..networks import Examples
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
        keep = np.sort(np.argsort(rank_of(self.table[:, 0]))[: self.capacity])
        return ReplayMemory(self.capacity, self.table[keep])

    def examples(self, scale: RewardScale) -> Examples:
        """Return the rows, with the rewards on the scale that they have by now."""
        arms, scales, rewards, weights = self.table[:, 1:5].T.copy()
        targets = scale.normalized(rewards)
        return Examples(
            self.table[:, 5:], arms.astype(np.intp), scales, targets, weights
        )


def rank_of(numbers: Any) -> Any:
    """Return a value in [0, 1) for each row; the rows of low rank are an even sample.

    It depends on the row's number alone, so no batching changes the sample.
    """
    return numbers * 0.6180339887498949 % 1.0
