"""The training rows, which are never copied whole."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..._utils.linalg import batches, distinct_rows
from ..._utils.typing import Array
from ...models import without_resent

BLOCK = 2048
#: So many equal rows are no longer one that was sent again.
MANY = 5
# For a column's moments, a value is at most so many interquartile ranges from the rest.
_FENCE = 50


def centred(X: Array, centre: Array) -> Array:
    """Return rows as the kernel gets them."""
    return np.subtract(X, centre, dtype=float, order="C")


@dataclass(frozen=True)
class Table:
    X: Array  # as it was given
    Y: Array  # standardised, a column for each output
    weights: Array
    centre: Array

    def __len__(self) -> int:
        return len(self.Y)

    def rows(self, i: Array | slice = slice(None)) -> Array:
        return centred(self.X[i], self.centre)

    def take(self, i: Array) -> Table:
        return Table(self.X[i], self.Y[i], self.weights[i], self.centre)

    def blocks(self) -> list[slice]:
        return batches(len(self), BLOCK)

    def merged(self) -> Table:
        """Make one row of a few repeats that agree, as if it had been sent again."""
        kept, places = without_resent(self.rows(), self.Y, MANY)
        return replace(self.take(kept), weights=np.bincount(places, self.weights))

    def distinct(self, i: Array, n: int) -> Array:
        """Return the first `n` distinct rows of some, looking at four times as many."""
        return i[np.sort(distinct_rows(self.rows(i[: 4 * n]))[0])[:n]]

    def moments(self) -> tuple[Array, Array]:
        """Return each column's mean and scale; that of a constant one is infinite.

        The scale is the std, or more where the fourth moment shows that few rows make
        it up. So a rare flag, or a pixel at the edge, does not rule the kernel.
        """
        low, high = self.X.min(axis=0).astype(float), self.X.max(axis=0).astype(float)
        sample = self.X[:: 1 + len(self) // BLOCK]
        first, third = np.quantile(sample, [0.25, 0.75], axis=0)
        reach = np.where(third > first, _FENCE * (third - first), np.inf)
        low, high = np.maximum(low, first - reach), np.minimum(high, third + reach)
        varies = high - low > 1e-13 * np.abs(low)
        width = np.where(varies, high - low, 1.0)
        shares = self.weights / self.weights.sum()

        def places(i: slice) -> Array:
            return ((self.X[i] - low) / width).clip(0, 1)

        mean = sum(shares[i] @ places(i) for i in self.blocks())
        second, fourth = np.zeros((2, len(low)))
        for i in self.blocks():
            squares = (places(i) - mean) ** 2
            second += shares[i] @ squares
            fourth += shares[i] @ squares**2
        scales = width * np.sqrt(np.maximum(second, np.sqrt(fourth / 3)))
        return low + width * mean, np.where(varies, scales, np.inf)
