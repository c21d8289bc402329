"""Standardising the rewards as they stream in, and discounting the older ones."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array

LARGEST_REWARD = 1e150


def check_rewards(y: Array) -> None:
    """Refuse rewards whose squares could overflow."""
    peak = abs(y.item()) if len(y) == 1 else float(np.abs(y).max())
    if peak > LARGEST_REWARD:
        raise ValueError(f"A reward of {peak:g} is too large. Scale the rewards.")


@dataclass(slots=True)
class RewardScale:
    """Immutable running mean and std (`spread`) of weighted rewards.

    They are taken about the first reward, the `origin`, so that a large offset costs no
    digits and constant rewards have a spread of exactly 0. Without `normalize` nothing
    is tracked, and rewards are left as they are.
    """

    normalize: bool
    origin: float = 0.0
    weight: float = 0.0
    mean: float = 0.0  # of reward - origin
    spread: float = 0.0

    @property
    def offset(self) -> float:
        return self.origin + self.mean

    @property
    def unit(self) -> float:
        return self.spread or 1.0

    def normalized(self, y: Array) -> Array:
        """Return standardised rewards."""
        return (y - self.origin - self.mean) / self.unit

    def update(self, y: Array, weights: Array) -> RewardScale:
        """Return the scale after these rewards too."""
        check_rewards(y)
        if len(y) == 1 or not self.normalize:
            return self.merge(float(y[0]), float(weights[0]))
        start = self if self.weight else RewardScale(True, float(y[0]))
        y, weight = y - start.origin, float(weights.sum())
        shares = weights / weight
        mean = float(np.sum(shares * y))
        size = float(np.abs(y - mean).max()) or 1.0
        spread = size * math.sqrt(np.sum(shares * ((y - mean) / size) ** 2))
        return start._merge(mean, weight, spread)

    def running_means(self, y: Array, weights: Array) -> Array:
        """Return the `mean` after each of these rewards."""
        if not self.normalize:
            return np.zeros(len(y))
        gaps = y - (self.origin if self.weight else y[0]) - self.mean
        return self.mean + (weights * gaps).cumsum() / (self.weight + weights.cumsum())

    def merge(self, reward: float, weight: float = 1.0) -> RewardScale:
        """Return the scale after one more reward."""
        if not self.normalize:
            return self
        if not self.weight:
            return RewardScale(True, reward, weight)
        return self._merge(reward - self.origin, weight, 0.0)

    def _merge(self, mean: float, weight: float, spread: float) -> RewardScale:
        total = self.weight + weight
        old, new, gap = self.weight / total, weight / total, mean - self.mean
        spread = math.hypot(
            self.spread * math.sqrt(old),
            spread * math.sqrt(new),
            gap * math.sqrt(old * new),
        )
        return RewardScale(True, self.origin, total, self.mean + new * gap, spread)


@dataclass(slots=True)
class Decay:
    """Exponential forgetting: each row multiplies the earlier weights by `rate`.

    Changing an old row's weight means a new factorisation. So new rows get growing
    weights instead, and all weights are rescaled once that growth reaches about 10%.
    """

    rate: float

    @property
    def period(self) -> int:
        """The number of rows after which all weights are rescaled."""
        return max(1, int(-0.1 / math.log(self.rate)))

    def weight(self, n_before: int) -> float:
        """Return the weight of the row that follows `n_before` others."""
        return self.rate ** -(n_before % self.period + 1)
