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
    """A row of the table has an arm, a scale, a reward, a weight and an input."""

    table: Array = field(default_factory=lambda: np.zeros((0, 0)))

    def extend(self, new: Examples) -> ReplayMemory:
        """Return the memory with these too, whose targets are plain rewards."""
        rows = np.column_stack(
            [new.arms, new.scales, new.targets, new.weights, new.inputs]
        )
        return ReplayMemory(append(self.table, rows))

    def examples(self, scale: RewardScale) -> Examples:
        """Return the rows, with the rewards on the scale that they have by now."""
        arms, scales, rewards, weights = self.table[:, :4].T.copy()
        targets = (rewards - scale.origin - scale.mean) / scale.unit
        return Examples(
            self.table[:, 4:], arms.astype(np.intp), scales, targets, weights
        )
