"""A model for each level of a Sup policy (Algorithms 1 and 5)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._utils.typing import Array
from ._base import Feedback, Model, rows_by_arm


@dataclass(slots=True)
class SupModel(Model):
    """Levels count from 1. One that has no rows has the prior."""

    prior: Model
    n_levels: int
    levels: dict[int, Model] = field(default_factory=dict)
    n_rows: int = 0

    @property
    def information_gain(self) -> float:
        return sum(level.information_gain for level in self.levels.values())

    @property
    def noise(self) -> float:
        return self.prior.noise

    def compare(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        """Return the mean and std with a last axis for the levels."""
        prior = np.stack(self.prior.predict(X, arms))
        moments = prior[..., None].repeat(self.n_levels, axis=3)
        for level, model in self.levels.items():
            moments[..., level - 1] = model.predict(X, arms)
        return moments[0], moments[1]

    def predict(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        """Return those of the level that is the surest of each action."""
        mean, std = self.compare(X, arms)
        surest = std.argmin(axis=2)[..., None]
        return np.take_along_axis(mean, surest, 2)[..., 0], std.min(axis=2)

    def learn(self, feedback: Feedback) -> Self:
        assert feedback.levels is not None
        levels = dict(self.levels)
        for level, i in rows_by_arm(feedback.levels):
            if level:
                levels[level] = levels.get(level, self.prior).learn(feedback.take(i))
        return replace(self, levels=levels, n_rows=self.n_rows + len(feedback.y))

    def adjusted(self, settings: dict[str, Any]) -> Self:
        levels = {s: model.adjusted(settings) for s, model in self.levels.items()}
        return replace(self, prior=self.prior.adjusted(settings), levels=levels)
