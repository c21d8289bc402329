"""The weighted rows of a batch fit, with accidental copies merged."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from hashlib import blake2b

import numpy as np

from .._utils.linalg import batches
from .._utils.typing import Array

#: Rows are processed this many at a time, which bounds the memory.
BLOCK = 2048
#: So many equal rows may count as independent repeats.
MANY = 5
# A column with more distinct fractions than this is continuous.
_N_LEVELS = 32
# Targets show noise if so many repeated rows differ in them, for each that agrees.
_NOISY = 0.1


def as_floats(X: Array) -> Array:
    return np.ascontiguousarray(X, dtype=float)


def _equal_rows(values: Array) -> tuple[Array, Array, Array]:
    """Group equal rows. Return each group's first row, each row's group, and sizes."""
    _, first, which, counts = np.unique(
        values, return_index=True, return_inverse=True, return_counts=True, axis=0
    )
    return first, which.ravel(), counts


def standardised(Y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return targets with a mean of 0 and a std of 1, and their former mean and std."""
    Y = np.where(weights[:, None] > 0, Y, Y[weights.argmax()])
    offset = Y[0] + np.average(Y - Y[0], 0, weights)
    peak = np.abs(Y - offset).max(axis=0) + 1e-300  # the squares may overflow
    unit = peak * np.average(((Y - offset) / peak) ** 2, 0, weights) ** 0.5
    unit[unit == 0] = 1.0
    return (Y - offset) / unit, offset, unit


@dataclass(frozen=True)
class TrainingSet:
    """Some rows of a matrix. They are embedded on demand, to avoid a full copy."""

    X: Array  # as it was given
    index: Array  # the rows of X that belong to the set
    Y: Array  # their targets, with a column for each output
    weights: Array
    #: Maps rows of X to the kernel's input.
    embed: Callable[[Array], Array] = as_floats

    @classmethod
    def of(cls, X: Array, Y: Array, weights: Array) -> TrainingSet:
        """Return the rows that have some weight."""
        return cls(X, np.arange(len(X)), Y, weights).take(np.flatnonzero(weights))

    def __len__(self) -> int:
        return len(self.index)

    def rows(self, i: Array | slice = slice(None)) -> Array:
        return self.embed(self.X[self.index[i]])

    def take(self, i: Array | slice) -> TrainingSet:
        return replace(self, index=self.index[i], Y=self.Y[i], weights=self.weights[i])

    def blocks(self) -> list[slice]:
        return batches(len(self), BLOCK)

    def digests(self, i: Array | slice = slice(None)) -> Array:
        """Return a 64-bit hash of each of these rows of `X`."""
        rows = (as_floats(self.X[k]) + 0.0 for k in self.index[i])
        digests = (blake2b(row.data, digest_size=8).digest() for row in rows)
        return np.fromiter(map(int.from_bytes, digests), np.uint64)

    def distinct(self, i: Array, n: int) -> Array:
        """Return the first `n` distinct rows among the first ``4 n`` of `i`."""
        return i[np.sort(np.unique(self.digests(i[: 4 * n]), return_index=True)[1])[:n]]

    def merged(self) -> TrainingSet:
        """Merge each row's copies, add up their weights, and shuffle the rows.

        Copies with equal targets, as a join leaves them, would pass for proof that
        there is no noise. Equal rows stay apart only if their targets differ, or if
        they would recur by chance, as in a table of a few categories. The table must
        show that rows do so: some come `MANY` times, or differ in a discrete target.
        If a continuous target shows noise, its value must recur by chance too.
        """
        first, which, counts = _equal_rows(self.digests())
        stays = np.bincount(which, (self.Y[first[which]] != self.Y).any(axis=1)) > 0
        is_discrete = stays.any() and len(np.unique(self.Y)) <= _N_LEVELS
        copies = np.flatnonzero(~stays & (counts > 1))
        if not is_discrete and stays.sum() > _NOISY * len(copies):
            _, targets, n_equal = _equal_rows(self.Y)
            first, which, _ = _equal_rows(np.c_[which, targets])
            stays = n_equal[targets[first]] * self._chances(first) >= 1
        elif len(copies) and (is_discrete or counts.max() >= MANY):
            likely = copies[len(self) * self._chances(first[copies]) >= 1]
            stays[likely] = is_discrete or (counts[likely] >= MANY).any()
        own = np.where(stays[which], len(first) + np.arange(len(which)), which)
        _, kept, places = np.unique(own, return_index=True, return_inverse=True)
        merged = replace(self.take(kept), weights=np.bincount(places, self.weights))
        return merged.shuffled()

    def shuffled(self) -> TrainingSet:
        return self.take(np.random.default_rng(0).permutation(len(self)))

    def reweighted(self) -> TrainingSet:
        """Return the rows with weights whose median is 1."""
        return replace(self, weights=self.weights / np.median(self.weights))

    def _chances(self, i: Array) -> Array:
        """Return the probability of some rows, if the columns were independent."""
        chances = np.ones(len(i))
        for column in self.X.T:
            values = column[self.index]
            levels, which, counts = np.unique(
                values, return_inverse=True, return_counts=True
            )
            if np.count_nonzero(levels % 1) > _N_LEVELS:
                return np.zeros(len(i))
            chances *= counts[which[i]] / len(self)
        return chances
