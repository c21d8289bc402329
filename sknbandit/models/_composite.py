"""Models that are made of other models: for arms with features, and for Sup levels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._utils.linalg import batches
from .._utils.typing import Array
from ._base import Feedback, Model, rows_by_arm


def paired_width(n_features: int, n_arm_features: int, *, crossed: bool) -> int:
    """Return the number of features that an `ArmFeatureModel` gives its model."""
    return n_features + n_arm_features + crossed * n_features * n_arm_features


@dataclass(slots=True)
class ArmFeatureModel(Model):
    """One `model` for all arms, whose input is a context beside an arm's features.

    If they are `crossed`, the product of each context feature with each arm feature
    follows, so that a linear model can prefer different arms in different contexts.
    """

    model: Model
    features: Array  # a row for each arm
    crossed: bool

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return self.model.n_rows

    @property
    def units(self) -> tuple[float, float]:
        return self.model.units

    @property
    def noise(self) -> float:
        return self.model.noise

    @property
    def information_gain(self) -> float:
        return self.model.information_gain

    def _rows(self, X: Array, features: Array) -> Array:
        parts = [X, features]
        if self.crossed:
            parts.append((X[:, :, None] * parts[1][:, None]).reshape(len(X), -1))
        return np.hstack(parts)

    def _ask(self, method: Callable[..., Any], X: Array, arms: Sequence[int]) -> Any:
        """Call the model on every pair of a context and an arm, in bounded batches."""
        width = paired_width(X.shape[1], self.features.shape[1], crossed=self.crossed)
        features, answers = self.features[list(arms)], []
        for i in batches(len(X), max(1, 2**22 // (width * len(arms)))):
            pairs = X[i].repeat(len(arms), 0), np.tile(features, (len(X[i]), 1))
            answers.append(method(self._rows(*pairs), [0]))
        return tuple(
            None
            if parts[0] is None
            else np.concatenate(parts).reshape(len(X), len(arms), *parts[0].shape[2:])
            for parts in zip(*answers, strict=True)
        )

    def predict(self, X: Array, arms: Sequence[int]) -> tuple[Array, Any]:
        return self._ask(self.model.predict, X, arms)

    def compare(self, X: Array, arms: Sequence[int]) -> tuple[Array, Any]:
        return self._ask(self.model.compare, X, arms)

    def mean(self, X: Array, arms: Sequence[int]) -> Array:
        return self._ask(lambda *rows: [self.model.mean(*rows)], X, arms)[0]

    def learn(self, feedback: Feedback) -> Self:
        if (features := feedback.arm_features) is None:
            features = self.features[feedback.arms]
        rows, arms = self._rows(feedback.X, features), np.zeros_like(feedback.arms)
        feedback = feedback._replace(X=rows, arms=arms, arm_features=None)
        return replace(self, model=self.model.learn(feedback))

    def adjusted(self, settings: dict[str, Any]) -> Self:
        model, features = self.model.adjusted(settings), settings["arm_features"]
        return replace(self, model=model, features=features)

    def check_room(self, counts: dict[int, float], width: int) -> None:
        width = paired_width(width, self.features.shape[1], crossed=self.crossed)
        self.model.check_room({0: sum(counts.values())}, width)


@dataclass(slots=True)
class SupModel(Model):
    """An independent model for each level of a Sup policy.

    In Algorithms 1 and 5 of Kassraie and Krause (2022), a reward is learned only by the
    level that chose its action. Levels count from 1, and one without rows has the
    `prior`. Rows of level 0 are counted, but not learned.
    """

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
        """Return the mean and std of the level with the least std at each action."""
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
