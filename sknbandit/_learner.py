"""The learner: a model and a rule, working on arrays that have been validated.

Every choice goes through it, whether it is made by a policy, an `ArmBandit`, an
`Experiment` or a simulation.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ._utils.typing import Array
from .data import RoundBatch
from .limits import Bounds, Draws, allocate
from .models import Feedback, Model, Window
from .rules._belief import Belief, Rule


class Choices(NamedTuple):
    """What was chosen in a batch of rounds. Each array is (n_rounds, n_slots)."""

    actions: Array  # numbered as in `RoundBatch`
    propensities: Array  # given the earlier slots
    levels: Array | None = None  # the level of a Sup policy that made each choice


@dataclass(slots=True)
class Learner:
    """A model of the rewards, and the rule that turns its predictions into choices.

    It holds no random state, so threads and successive calls can share one.
    """

    model: Model
    rule: Rule
    #: The share of the choices that are uniformly random.
    epsilon: float
    #: The total weight of the rows learned, less their number.
    surplus: float

    def learn(self, feedback: Feedback) -> Model:
        """Return the model after these rewards."""
        return self.model.learn(feedback)

    def beliefs(self, batch: RoundBatch) -> list[Belief]:
        """Return the model's predictions for each group of rounds."""
        if batch.groups[0].available is None:
            mean, std = self.model.compare(batch.X, batch.arms)
        else:
            mean, std = self.model.compare_some(batch.X, batch.arms, batch.wanted)
        flat = -1, *mean.shape[2:]
        return [
            self.belief(
                mean.reshape(flat)[group.index],
                None if std is None else std.reshape(flat)[group.index],
                group.available,
            )
            for group in batch.groups
        ]

    def belief(
        self,
        mean: Array,
        std: Array | None,
        available: Array | None,
        window: Window | None = None,
    ) -> Belief:
        """Wrap predictions of the model, or of a look-ahead `window`, for the rule."""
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

    def distribution(self, batch: RoundBatch) -> list[Array]:
        """Return the probabilities of the actions in each group of rounds."""
        batch.count_slots(None)
        return [self.probabilities(belief) for belief in self.beliefs(batch)]

    def choose(
        self,
        batch: RoundBatch,
        top_k: int | None,
        uniforms: Callable[[tuple[int, int]], Array] | None = None,
        fixed: Array | None = None,
    ) -> Choices:
        """Draw an action for each slot of each round, without replacement.

        The draws come from the batch's keys, or else from `uniforms`. A slot whose
        entry in `fixed` is not -1 gets that column, with the rule's probability of it.
        """
        shape = batch.n_rounds, batch.count_slots(top_k)
        beliefs, keys, levels = self.beliefs(batch), batch.keys, None
        draws: Any = uniforms(shape) if keys is None and uniforms else None
        actions, propensities = np.empty(shape, dtype=np.intp), np.empty(shape)
        for group, first in zip(batch.groups, beliefs, strict=True):
            belief, i, rounds = first, group.rounds, np.arange(len(group.index))
            slates = np.empty((len(rounds), shape[1]), dtype=np.intp)
            for slot in range(shape[1]):
                proba = self.probabilities(belief)
                if keys is None:
                    chosen = pick(proba, draws[i, slot, None])
                else:
                    chosen = keys.pick(proba, i, slot)
                if fixed is not None:
                    chosen = np.where(fixed[i, slot] < 0, chosen, fixed[i, slot])
                slates[:, slot], propensities[i, slot] = chosen, proba[rounds, chosen]
                if slot + 1 < shape[1]:
                    is_other = np.arange(proba.shape[1]) != chosen[:, None]
                    left = belief.available & is_other
                    belief = replace(belief, available=left, offered=first.available)
            actions[i] = group.index[rounds[:, None], slates]
            if (found := self.levels_of(first, slates)) is not None:
                levels = np.empty(shape, np.intp) if levels is None else levels
                levels[i] = found
        return Choices(actions, propensities, levels)

    def belief_for_limits(self, batch: RoundBatch) -> Belief:
        """Return the belief about rounds that each get one arm, within limits."""
        batch.count_slots(None)
        if (belief := self.beliefs(batch)[0]).mean.ndim > 2:
            raise TypeError(
                "A Sup policy must make its own draws, so it takes no limits."
            )
        return belief

    def allocate(
        self, batch: RoundBatch, bounds: Bounds, seed: Any, fixed: Array | None = None
    ) -> Draws:
        """Do `choose` for one arm a round, within limits on all rounds together."""
        belief, rng = self.belief_for_limits(batch), np.random.default_rng(seed)
        fixed = np.full(batch.n_rounds, -1) if fixed is None else fixed
        return allocate(belief, self.probabilities, bounds, fixed, rng)

    def levels_of(self, belief: Belief, slates: Array) -> Array | None:
        """Return the level that made each choice. Only a Sup policy has levels."""
        return None

    def remember(self, X: Array, arms: Array, levels: Array) -> None:
        """Note the level that chose each row and arm, for when its reward comes."""


def pick(proba: Array, uniforms: Array) -> Array:
    """Draw a column of each row of `proba`, by inverse transform sampling."""
    edges = np.add.accumulate(proba, 1)
    return (edges > uniforms * edges[:, -1:]).argmax(1)
