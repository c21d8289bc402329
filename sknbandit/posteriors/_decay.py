"""Forgetting old rewards."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(slots=True)
class Decay:
    """Each row learned multiplies the weight of all earlier ones by `rate`.

    Changing a weight means a new factorisation. So new rows get growing weights
    instead, and all are brought down whenever that growth reaches a tenth.
    """

    rate: float

    @property
    def period(self) -> int:
        return max(1, int(-0.1 / math.log(self.rate)))

    def weight(self, n_before: int) -> float:
        """Return that of the row that follows so many."""
        return self.rate ** -(n_before % self.period + 1)
