"""Arms that are known by their features."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._utils.linalg import batches
from .._utils.typing import Array
from ._base import Feedback, Model


def paired_width(n_features: int, n_arm_features: int, *, crossed: bool) -> int:
    return n_features + n_arm_features + crossed * n_features * n_arm_features


@dataclass(slots=True)
class ArmFeatureModel(Model):
    """One model for all arms, whose row is a context beside an arm's features.

    If they are `crossed`, the product of each pair of the two follows.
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

    def _rows(self, X: Array, arms: Array) -> Array:
        parts = [X, self.features[arms]]
        if self.crossed:
            parts.append((X[:, :, None] * parts[1][:, None]).reshape(len(X), -1))
        return np.hstack(parts)

    def _ask(self, method: Callable[..., Any], X: Array, arms: Sequence[int]) -> Any:
        width = paired_width(X.shape[1], self.features.shape[1], crossed=self.crossed)
        answers = [
            method(self._rows(X[i].repeat(len(arms), 0), np.tile(arms, len(X[i]))), [0])
            for i in batches(len(X), max(1, 2**22 // (width * len(arms))))
        ]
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
        rows = self._rows(feedback.X, feedback.arms)
        feedback = feedback._replace(X=rows, arms=np.zeros_like(feedback.arms))
        return replace(self, model=self.model.learn(feedback))

    def adjusted(self, settings: dict[str, Any]) -> Self:
        model, features = self.model.adjusted(settings), settings["arm_features"]
        return replace(self, model=model, features=features)

    def check_room(self, counts: dict[int, float], width: int) -> None:
        width = paired_width(width, self.features.shape[1], crossed=self.crossed)
        self.model.check_room({0: sum(counts.values())}, width)
