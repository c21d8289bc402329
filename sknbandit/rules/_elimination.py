"""The rule of the Sup policies (Kassraie and Krause 2022, Algorithms 2 and 6)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._utils.typing import Array
from ._belief import Belief
from ._ucb import Beta, bonus_of, highest_bound

# The level of a round that exploits. No level learns its reward.
NO_LEVEL = 0


@dataclass(slots=True)
class Elimination:
    """Successive elimination through the levels 1, 2, ..., each with its own model.

    A level explores uniformly among the actions whose bonus is above its threshold.
    If there are none, it drops those that cannot be the best, and passes the rest on.
    The belief's mean and std have a last axis for the levels.
    """

    beta: Beta
    unit: float  # level s explores while a bonus is above unit * 2^-s
    finest: float  # when no bonus is above this, the highest bound is chosen

    def probabilities(self, belief: Belief) -> Array:
        bonus = bonus_of(belief, self.beta)
        return self._decide(belief.mean, bonus, belief.available)[0]

    def _decide(self, mean: Array, bonus: Array, alive: Array) -> tuple[Array, Array]:
        """Return the probability of each action, and each round's level."""
        proba, levels = np.zeros(mean.shape[:2]), np.full(len(mean), NO_LEVEL)
        rounds = np.arange(len(mean))  # those that are not decided yet
        for level in range(1, mean.shape[2] + 1):
            mu, width = mean[rounds, :, level - 1], bonus[rounds, :, level - 1]
            threshold = self.unit * 2.0**-level
            exploits = ~(alive & (width > self.finest)).any(axis=1)
            wide = alive & (width > threshold)
            if level == mean.shape[2]:  # in case the horizon was raised since
                exploits |= ~wide.any(axis=1)
            explores = ~exploits & wide.any(axis=1)
            if exploits.any():
                i = exploits
                proba[rounds[i]] = highest_bound(mu[i], width[i], alive[i])
            proba[rounds[explores]] = wide[explores] / wide[explores].sum(1)[:, None]
            levels[rounds[explores]] = level

            bounds = np.where(alive, mu + width, -np.inf)
            alive = bounds >= bounds.max(axis=1, keepdims=True) - 2 * threshold
            undecided = ~(exploits | explores)
            rounds, alive = rounds[undecided], alive[undecided]
            if not len(rounds):
                break
        return proba, levels

    def levels_of(self, belief: Belief, slates: Array) -> Array:
        """Return the level at which each slot of each round was filled.

        An action that the rule would not have taken came from `epsilon`. That choice
        depends on no reward, so it belongs to the first level.
        """
        rounds, levels = np.arange(len(slates)), np.empty_like(slates)
        bonus, left = bonus_of(belief, self.beta), belief.available.copy()
        for slot, chosen in enumerate(slates.T):
            proba, level = self._decide(belief.mean, bonus, left)
            levels[:, slot] = np.where(proba[rounds, chosen] > 0, level, 1)
            left[rounds, chosen] = False
        return levels
