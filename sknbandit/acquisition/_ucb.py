"""The upper confidence bound rule (Equation 5)."""

from __future__ import annotations

import numpy as np

from .._typing import Array

# Bounds that are closer than this, relative to their size, differ only by rounding.
_TIE = 1e-9


def highest_bound(mean: Array, bonus: Array, available: Array | None) -> Array:
    """Share each round's probability among the actions with the highest bound."""
    bounds = mean + bonus
    if available is not None:
        bounds = np.where(available, bounds, -np.inf)
        bonus = np.where(available, bonus, 0.0)
    best = bounds.max(axis=1, keepdims=True)
    size = np.abs(best) + np.abs(bonus).max(axis=1, keepdims=True)
    tied = bounds >= best - _TIE * size
    return tied / tied.sum(axis=1, keepdims=True)
