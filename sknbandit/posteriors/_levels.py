"""A posterior for each level of a Sup policy (Algorithms 1 and 5)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._protocols import Posterior, Scale
from .._typing import Array
from ._grouping import rows_by_arm


@dataclass(slots=True)
class LevelsPosterior:
    """Levels count from 1. One that has no rows has the prior."""

    prior: Posterior
    n_levels: int
    levels: dict[int, Posterior] = field(default_factory=dict)
    n_rows: int = 0

    @property
    def scale(self) -> Scale:
        return self.prior.scale

    @property
    def information_gain(self) -> float:
        return sum(level.information_gain for level in self.levels.values())

    @property
    def sigma(self) -> float:
        prior: Any = self.prior
        return prior.sigma

    def by_level(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        """Return the mean and std, each of shape (n_rows, n_arms, n_levels)."""
        moments = np.stack(self.prior.moments(X, arms))[..., None].repeat(
            self.n_levels, 3
        )
        for level, posterior in self.levels.items():
            moments[..., level - 1] = posterior.moments(X, arms)
        return moments[0], moments[1]

    def moments(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        """Return those of the level that is the surest of each action."""
        mean, std = self.by_level(X, arms)
        surest = std.argmin(axis=2)[..., None]
        return np.take_along_axis(mean, surest, 2)[..., 0], std.min(axis=2)

    def update(
        self, X: Array, arms: Array, y: Array, weights: Array, at: Array | None = None
    ) -> LevelsPosterior:
        """Give each row to the level that `at` names; by default to the first."""
        levels = dict(self.levels)
        for level, i in rows_by_arm(np.ones_like(arms) if at is None else at):
            if level:
                before = levels.get(level, self.prior)
                levels[level] = before.update(X[i], arms[i], y[i], weights[i])
        return replace(self, levels=levels, n_rows=self.n_rows + len(X))

    def map(self, change: Callable[[Posterior], Posterior]) -> LevelsPosterior:
        return replace(self, levels={s: change(p) for s, p in self.levels.items()})
