"""Statistics of samples, and ways to choose their rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from .linalg import distinct_rows
from .typing import Array


def effective_size(weights: Array) -> float:
    """Return about how many equal weights these are worth (Kish's formula)."""
    if not weights.any():
        return 0.0
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / (weights**2).sum())


def standard_error(samples: Array) -> Array:
    """Return the standard error of the mean over the first axis; NaN for one sample."""
    if len(samples) < 2:
        return np.full(samples.shape[1:], np.nan)
    return samples.std(axis=0, ddof=1) / np.sqrt(len(samples))


def sampling_rank(numbers: Any) -> Any:
    """Map row numbers to [0, 1), so that the rows of low rank are an even sample.

    It is the golden ratio sequence. Since a rank depends on the row's number alone, no
    batching changes the sample.
    """
    return numbers * 0.6180339887498949 % 1.0


def without_duplicates(X: Array, Y: Array, many: int) -> tuple[Array, Array]:
    """Return the rows to keep, and which of those each row is or repeats.

    A row that was sent twice, with the same targets, would pass for proof that there is
    no noise. So copies are dropped, unless their targets differ or they are `many`.
    """
    first, which = distinct_rows(X)
    stays = np.bincount(which, (Y[first[which]] != Y).any(axis=1)) > 0
    stays |= np.bincount(which) >= many
    own = np.where(stays[which], len(first) + np.arange(len(which)), which)
    _, kept, places = np.unique(own, return_index=True, return_inverse=True)
    return kept, places
