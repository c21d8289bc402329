"""What every rule has in common: beta, epsilon, slates and the draw itself."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .._typing import Array
from .._validation import check_number
from ._beta import Beta

#: Maps the mean, the bonus and the mask of available actions (None for all), each
#: (n_rounds, n_actions), to the probability of each action.
Rule: TypeAlias = Callable[[Array, Array, Array | None], Array]


@dataclass(slots=True)
class Selector:
    """A rule with its checked parameters."""

    rule: Rule
    beta: Beta
    epsilon: float

    def root_beta(self, t: int, n_arms: int) -> float:
        """Return what the std is multiplied by in round `t`."""
        if callable(self.beta):
            return math.sqrt(check_number(self.beta(t, n_arms), "beta(t, n_arms)"))
        return math.sqrt(self.beta)

    def bonus(self, std: Array, t: int, available: Array | None) -> Array:
        """Return ``sqrt(beta) * std``."""
        if available is None:
            return self.root_beta(t, std.shape[1]) * std
        counts, which = np.unique(available.sum(axis=1), return_inverse=True)
        roots = np.array([self.root_beta(t, n_arms) for n_arms in counts.tolist()])
        return (roots[which] * std.T).T

    def probabilities(
        self, mean: Array, bonus: Array, available: Array | None
    ) -> Array:
        """Return the distribution of each round's choice."""
        if not math.isfinite((mean + bonus).sum()):
            raise ValueError(
                "The predicted rewards are not finite, so no choice can be made. "
                "Scale the features and the rewards."
            )
        proba = self.rule(mean, bonus, available)
        if not self.epsilon:
            return proba
        offered = np.ones(proba.shape) if available is None else available
        uniform = offered / offered.sum(axis=1, keepdims=True)
        return (1.0 - self.epsilon) * proba + self.epsilon * uniform

    def draw(
        self, mean: Array, bonus: Array, available: Array | None, uniforms: Array
    ) -> tuple[Array, Array]:
        """Fill each round's slots in turn, each from one of the `uniforms`.

        Return the actions and their probabilities given the earlier slots, each of
        shape (n_rounds, n_slots).
        """
        n_rounds, n_slots = uniforms.shape
        rounds = np.arange(n_rounds)
        actions = np.empty(uniforms.shape, dtype=np.intp)
        chances = np.empty(uniforms.shape)
        for slot in range(n_slots):
            proba = self.probabilities(mean, bonus, available)
            edges = proba.cumsum(axis=1)
            chosen = (edges > uniforms[:, slot, None] * edges[:, -1:]).argmax(axis=1)
            actions[:, slot], chances[:, slot] = chosen, proba[rounds, chosen]
            if slot + 1 < n_slots:
                left = np.arange(proba.shape[1]) != chosen[:, None]
                available = left if available is None else available & left
        return actions, chances
