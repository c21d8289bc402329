"""Choosing and learning, for every policy and for arms and candidates alike."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ._utils.typing import Array
from .data._keys import Keys
from .data._rounds import Actions
from .limits import Bounds, allocate
from .models import Feedback, Model, Window
from .rules._belief import Belief, Rule


@dataclass(slots=True)
class Learner:
    """A model, a rule, and a stream of random numbers. It takes checked input."""

    model: Model
    rule: Rule
    epsilon: float
    uniforms: Callable[[tuple[int, int]], Array]
    #: How many more rewards than rows the model has learned, by their weights.
    surplus: float

    def learn(self, feedback: Feedback) -> Model:
        """Return the next model."""
        return self.model.learn(feedback)

    def beliefs(self, actions: Actions) -> list[Belief]:
        """Return one for each group of rounds."""
        if actions.groups[0].available is None:
            mean, std = self.model.compare(actions.X, actions.arms)
        else:
            mean, std = self.model.compare_some(actions.X, actions.arms, actions.wanted)
        flat = -1, *mean.shape[2:]
        return [
            self.belief(
                mean.reshape(flat)[group.index],
                None if std is None else std.reshape(flat)[group.index],
                group.available,
            )
            for group in actions.groups
        ]

    def belief(
        self,
        mean: Array,
        std: Array | None,
        available: Array | None,
        window: Window | None = None,
    ) -> Belief:
        """Return that of the model, or of a `window` that is ahead of it."""
        if not math.isfinite(np.add.reduce(mean if std is None else mean + std, None)):
            raise ValueError(
                "The predicted rewards are not finite, so no choice can be made. "
                "Scale the features and the rewards."
            )
        if available is None:
            available = np.empty(mean.shape[:2], dtype=bool)
            available.fill(True)
        source = window or self.model
        t, (offset, scale) = source.n_rows + 1 + round(self.surplus), source.units
        return Belief(mean, std, available, t, scale, offset, None, *self.model.pace)

    def probabilities(self, belief: Belief) -> Array:
        """Return the distribution of each round's choice."""
        proba = self.rule.probabilities(belief)
        if not self.epsilon:
            return proba
        uniform = belief.available / belief.available.sum(axis=1, keepdims=True)
        return (1.0 - self.epsilon) * proba + self.epsilon * uniform

    def distribution(self, actions: Actions) -> list[Array]:
        """Return the probabilities in each group of rounds."""
        actions.count_slots(None)
        return [self.probabilities(belief) for belief in self.beliefs(actions)]

    def choose(
        self, actions: Actions, top_k: int | None, keys: Keys | None
    ) -> tuple[Array, Array]:
        """Return the actions and their probabilities, each (n_rounds, n_slots)."""
        shape = actions.n_rounds, actions.count_slots(top_k)
        beliefs = self.beliefs(actions)
        source = keys or _Uniforms(self.uniforms(shape))
        chosen, chances = np.empty(shape, dtype=np.intp), np.empty(shape)
        for group, belief in zip(actions.groups, beliefs, strict=True):
            slates, chances[group.rounds] = self.draw(
                belief, source, group.rounds, shape[1]
            )
            chosen[group.rounds] = group.index[np.arange(len(slates))[:, None], slates]
            self.remember(actions, chosen[group.rounds], belief, slates)
        return chosen, chances

    def allocate(
        self,
        actions: Actions,
        bounds: Bounds,
        fixed: Array | None = None,
        seed: Any = None,
    ) -> tuple[Array, Array]:
        """Choose among arms within limits; see `limits.allocate`."""
        actions.count_slots(None)
        if (belief := self.beliefs(actions)[0]).mean.ndim > 2:
            raise TypeError(
                "A Sup policy must make its own draws, so it takes no limits."
            )
        if seed is None:
            seed = (self.uniforms((1, 2))[0] * 2**53).astype(np.int64)
        fixed = np.full(actions.n_rounds, -1) if fixed is None else fixed
        rng = np.random.default_rng(seed)
        return allocate(belief, self.probabilities, bounds, fixed, rng)

    def draw(
        self,
        belief: Belief,
        source: Keys | _Uniforms,
        which: Array | slice,
        n_slots: int,
    ) -> tuple[Array, Array]:
        """Fill the slots of some of the `source`'s rounds in turn.

        Return the columns, and their probabilities given the earlier slots.
        """
        rounds, offered = np.arange(len(belief.mean)), belief.available
        slates = np.empty((len(rounds), n_slots), dtype=np.intp)
        chances = np.empty(slates.shape)
        for slot in range(n_slots):
            proba = self.probabilities(belief)
            chosen = source.pick(proba, which, slot)
            slates[:, slot], chances[:, slot] = chosen, proba[rounds, chosen]
            if slot + 1 < n_slots:
                left = belief.available & (np.arange(proba.shape[1]) != chosen[:, None])
                belief = replace(belief, available=left, offered=offered)
        return slates, chances

    def remember(
        self, actions: Actions, chosen: Array, belief: Belief, slates: Array
    ) -> None:
        """Note what will be needed when the rewards of these choices come."""


@dataclass(slots=True)
class _Uniforms:
    """A number from the stream for each slot of each round."""

    values: Array

    def pick(self, proba: Array, rounds: Array | slice, slot: int) -> Array:
        return pick(proba, self.values[rounds, slot, None])


def pick(proba: Array, uniforms: Array) -> Array:
    """Return a column of each row, by inverting its distribution."""
    edges = np.add.accumulate(proba, 1)
    return (edges > uniforms * edges[:, -1:]).argmax(1)
