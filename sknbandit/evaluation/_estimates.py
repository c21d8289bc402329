"""Estimates of a policy's value from the importance weights of a log."""

from __future__ import annotations

import warnings

import numpy as np

from .._typing import Array


def snips_score(weights: Array, rewards: Array) -> float:
    """Return the self-normalised estimate, or the worst reward if there is none."""
    if weights.any():
        return float(np.average(rewards, weights=weights))
    warnings.warn(
        "The policy would have taken none of the logged actions, so its value is "
        "unknown; it gets the lowest logged reward. Use a longer log.",
        stacklevel=3,
    )
    return float(rewards.min())
