"""The independent units of a log: all the rounds of a key, or else each round."""

from __future__ import annotations

import math

import numpy as np

from .._utils.samples import effective_size
from .._utils.typing import Array


class Units:
    """They are numbered in order of first appearance."""

    def __init__(self, keys: Array | None, n_rounds: int) -> None:
        self.numbers = np.arange(n_rounds)
        if keys is not None:
            found: dict[str, int] = {}
            self.numbers = np.array([found.setdefault(k, len(found)) for k in keys])
        self.sizes = np.bincount(self.numbers)

    def sums(self, values: Array) -> Array:
        return np.bincount(self.numbers, values)

    def effective_size(self, weights: Array) -> float:
        return effective_size(self.sums(weights))

    def standard_error(self, values: Array) -> float:
        """Return that of the mean over the rounds, or infinity if it is unknown."""
        if (n_units := len(self.sizes)) < 2 or not np.isfinite(values).all():
            return math.inf
        residuals = self.sums(values - values.mean())
        return float(residuals.std(ddof=1) * math.sqrt(n_units) / len(values))
