"""The uncertainty of a network: that of a linear model on its gradients."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from .._utils.linalg import product
from .._utils.typing import Array
from ..networks import Gradients, Layer
from ._base import Feedback, rows_by_arm
from ._process import GaussianProcess


@dataclass(slots=True)
class ExactCovariance:
    """Algorithm 3 in dual form: a Gaussian process with one factor for all arms."""

    process: GaussianProcess

    @property
    def sigma(self) -> float:
        return self.process.sigma

    @property
    def information_gain(self) -> float:
        return self.process.information_gain

    def std(self, gradients: Gradients) -> Array:
        std = self.process.predict(gradients.pack(), [0])[1]
        return std[:, 0] / self.process.scale.unit

    def update(self, gradients: Gradients, y: Array, weights: Array) -> ExactCovariance:
        feedback = Feedback(gradients.pack(), np.zeros(len(y), np.intp), y, weights)
        return ExactCovariance(self.process.learn(feedback))

    def with_sigma(self, sigma: float) -> ExactCovariance:
        return ExactCovariance(self.process.with_sigma(sigma))


@dataclass(slots=True)
class DiagonalCovariance:
    """The diagonal of `Z` alone (Appendix A.1).

    Its information gain is that of the diagonal, an upper bound on the true one.
    """

    sigma: float
    squares: dict[str, Array] = field(default_factory=dict)  # the sums of g²
    gains: dict[str, float] = field(default_factory=dict)

    @property
    def information_gain(self) -> float:
        return sum(self.gains.values())

    def std(self, gradients: Gradients) -> Array:
        variance = np.zeros(len(gradients.arms))
        for key, rows, layer in _parts(gradients):
            left, right = layer.left[rows] ** 2, layer.right[rows] ** 2
            if key in self.squares:
                left = product(
                    left, self.sigma**2 / (self.sigma**2 + self.squares[key])
                )
                variance[rows] += np.einsum("ij,ij->i", left, right)
            else:
                variance[rows] += left.sum(axis=1) * right.sum(axis=1)
        return np.sqrt(variance)

    def update(
        self, gradients: Gradients, y: Array, weights: Array
    ) -> DiagonalCovariance:
        squares, gains = dict(self.squares), dict(self.gains)
        for key, rows, layer in _parts(gradients):
            right = weights[rows, None] * layer.right[rows] ** 2
            squares[key] = squares.get(key, 0.0) + product(
                (layer.left[rows] ** 2).T, right
            )
            gains[key] = _gain(squares[key], self.sigma)
        return replace(self, squares=squares, gains=gains)

    def with_sigma(self, sigma: float) -> DiagonalCovariance:
        if sigma == self.sigma:
            return self
        gains = {key: _gain(squares, sigma) for key, squares in self.squares.items()}
        return replace(self, sigma=sigma, gains=gains)


#: Gives ``sigma² g' Z^-1 g``, where ``Z = sigma² I + sum of g g'``. It never changes.
Covariance: TypeAlias = ExactCovariance | DiagonalCovariance


def _gain(squares: Array, sigma: float) -> float:
    return 0.5 * float(np.log1p(squares / sigma**2).sum())


def _parts(gradients: Gradients) -> list[tuple[str, Array | slice, Layer]]:
    """Return a key for each matrix of weights, with the rows that reach it."""
    by_arm = rows_by_arm(gradients.arms)
    return [
        (f"{k}@{arm}", rows, layer)
        for k, layer in enumerate(gradients.layers)
        for arm, rows in (by_arm if layer.per_arm else [("all", slice(None))])
    ]
