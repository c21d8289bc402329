"""The training rows, which are never copied whole."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._utils.batches import batches
from .._utils.linalg import distinct_rows
from .._utils.typing import Array

BLOCK = 2048


@dataclass(frozen=True)
class Table:
    X: Array  # as it was given
    Y: Array  # standardised, a column for each output
    weights: Array
    centre: Array  # what the kernel gets is a row less this

    def __len__(self) -> int:
        return len(self.Y)

    def rows(self, i: Array | slice = slice(None)) -> Array:
        return np.subtract(self.X[i], self.centre, dtype=float, order="C")

    def take(self, i: Array) -> Table:
        return Table(self.X[i], self.Y[i], self.weights[i], self.centre)

    def blocks(self) -> Iterator[slice]:
        return iter(batches(len(self), BLOCK))

    def merged(self) -> Table:
        """Make one row of repeats that agree, which would pass for a lack of noise."""
        first, which = distinct_rows(self.rows())
        differs = np.bincount(which, (self.Y[first[which]] != self.Y).any(axis=1)) > 0
        own = np.where(differs[which], len(first) + np.arange(len(which)), which)
        _, kept, places = np.unique(own, return_index=True, return_inverse=True)
        return replace(self.take(kept), weights=np.bincount(places, self.weights))

    def moments(self) -> tuple[Array, Array]:
        """Return each column's mean and scale; that of a constant one is infinite.

        The scale is the std, or more where the fourth moment shows that few rows make
        it up. So a rare flag, or a pixel at the edge, does not rule the kernel.
        """
        low, high = self.X.min(axis=0).astype(float), self.X.max(axis=0).astype(float)
        varies = high - low > 1e-13 * np.abs(low)
        width, shares = (
            np.where(varies, high - low, 1.0),
            self.weights / self.weights.sum(),
        )
        mean = sum(shares[i] @ ((self.X[i] - low) / width) for i in self.blocks())
        second, fourth = np.zeros((2, len(low)))
        for i in self.blocks():
            squares = ((self.X[i] - low) / width - mean) ** 2
            second, fourth = (
                second + shares[i] @ squares,
                fourth + shares[i] @ squares**2,
            )
        scales = width * np.sqrt(np.maximum(second, np.sqrt(fourth / 3)))
        return low + width * mean, np.where(varies, scales, np.inf)
