"""How much a sample can tell."""

from __future__ import annotations

import numpy as np

from .typing import Array


def effective_size(weights: Array) -> float:
    """Return about how many equal weights these are worth (Kish's formula)."""
    if not weights.any():
        return 0.0
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / (weights**2).sum())


def standard_error(samples: Array) -> Array:
    """Return that of the mean over the first axis; NaN for a single sample."""
    if len(samples) < 2:
        return np.full(samples.shape[1:], np.nan)
    return samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
