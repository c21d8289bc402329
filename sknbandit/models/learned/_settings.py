"""What the user chose, and the schedule that follows from it."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(slots=True)
class Settings:
    n_features: int
    has_arms: bool
    depth: int
    sigma: float | None
    likelihood: str
    budget: int | None
    decay: float

    @property
    def memory(self) -> float:
        return math.inf if self.decay == 1 else max(8, round(1 / (1 - self.decay)))

    @property
    def capacity(self) -> float:
        """The rows that a refit keeps as they came."""
        return 10 * min(self.budget or math.inf, self.memory)

    def next_refit(self, last: int) -> int:
        """Return the count of rows at the refit that follows one: a quarter more."""
        gap = max(last / 4, min(last, 4), 1)
        return last + math.ceil(min(gap, self.capacity, self.memory / 4))

    def next_basis(self, last: int) -> float:
        """Return the count from which a refit also chooses the features anew."""
        return last if last < 100 else last + min(last / 2, self.memory)
