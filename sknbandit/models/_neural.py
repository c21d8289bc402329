"""The model of the neural policies: Algorithm 3 of Kassraie and Krause (2022).

A trained network gives the mean. The uncertainty is that of a linear model on the
network's gradients `g`: the variance is ``sigma² g' Z^-1 g``, where
``Z = sigma² I + sum of g g'`` over the rows learned.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._utils.growing import append
from .._utils.linalg import batches, product
from .._utils.samples import sampling_rank
from .._utils.typing import Array
from ..networks import Examples, Gradients, Layer, Solver, Training, n_factors, train
from ._base import Feedback, Model, rows_by_arm
from ._noise import NoiseEstimator
from ._process import GaussianProcess
from ._scale import RewardScale

if TYPE_CHECKING:
    from ..networks._torch import Network


@dataclass(slots=True)
class NetworkModel(Model):
    """A network for the mean, and the covariance of its gradients for the std.

    Each batch first updates the covariance, and then trains the network.

    The paper's proofs take ``k(x, x) = 1``. So each row's output and gradient are
    divided by the length of ``g(x) / sqrt(m)`` at the initial weights.
    """

    network: Network
    covariance: ExactCovariance | DiagonalCovariance
    scale: RewardScale
    moving_gradients: bool  # at the current weights, as in Zhou et al. (2020)
    memory: ReplayMemory
    estimator: NoiseEstimator | None = None
    training: Training = field(default_factory=Training)
    n_rows: int = 0
    solver: Solver | None = None  # not stored: `adjusted` gives it before each call

    @property
    def amplitude(self) -> float:
        """The estimated factor on both the predicted std and `sigma`."""
        return 1.0 if self.estimator is None else self.estimator.amplitude

    @property
    def information_gain(self) -> float:
        return self.covariance.information_gain

    @property
    def noise(self) -> float:
        return self.covariance.sigma * self.amplitude

    @property
    def units(self) -> tuple[float, float]:
        return self.scale.offset, self.scale.unit

    def adjusted(self, settings: dict[str, Any]) -> Self:
        network = self.network.on(settings.get("device", "cpu"))
        return replace(self, network=network, solver=settings.get("solver"))

    def _batches(self, n_rows: int, n_arms: int = 1) -> Iterable[slice]:
        size = n_arms * n_factors(self.network.layout)
        return batches(n_rows, max(1, 2**22 // size))

    def _features(self, inputs: Array, arms: Array) -> tuple[Gradients, Array]:
        """Return the scaled gradients, and their scales."""
        gradients = self.network.gradients({}, inputs, arms)
        scales = gradients.inverse_lengths()
        if self.moving_gradients and self.training.weights:
            gradients = self.network.gradients(self.training.weights, inputs, arms)
        return gradients.scaled(scales), scales

    def predict(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        mean, std = np.empty((2, len(X), len(arms)))
        for i in self._batches(len(X), len(arms)):
            inputs = self.network.prepare(X[i])[0]
            pairs = inputs.repeat(len(arms), axis=0), np.tile(arms, len(inputs))
            gradients, scales = self._features(*pairs)
            outputs = scales * self.network.predict(self.training.weights, *pairs)
            mean[i] = outputs.reshape(-1, len(arms))
            std[i] = self.covariance.std(gradients).reshape(-1, len(arms))
        offset, unit = self.units
        return offset + unit * mean, unit * self.amplitude * std

    def check_room(self, counts: dict[int, float], width: int) -> None:
        if isinstance(self.covariance, ExactCovariance):
            width = n_factors(self.network.layout)
            self.covariance.process.check_room({0: sum(counts.values())}, width)

    def learn(self, feedback: Feedback) -> Self:
        X, arms, y, weights = feedback[:4]
        self.check_room({0: len(X)}, X.shape[1])
        scale, covariance = self.scale.update(y, weights), self.covariance
        inputs, scales = self.network.prepare(X)[0], np.empty(len(X))
        for i in self._batches(len(X)):
            gradients, scales[i] = self._features(inputs[i], arms[i])
            covariance = covariance.update(gradients, y[i], weights[i])
            feedback.progress(len(y[i]))
        estimator, start = self.estimator, 0  # stop at each row where sigma is due
        while estimator is not None and start < len(X):
            n_before = self.n_rows + start
            stop = start + estimator.n_until_due(n_before, weights[start:])
            i, start = slice(start, stop), stop
            estimator = estimator.extend(n_before, X[i], arms[i], y[i], weights[i])
            if stop <= len(X):
                estimator = estimator.estimate(self.n_rows + stop, scale)
                covariance = covariance.with_sigma(estimator.ratio)
        memory = self.memory.extend(
            Examples(inputs, arms, scales, y, weights), self.n_rows
        )
        training, n_rows = self.training, self.n_rows + len(X)
        assert self.solver is not None
        if self.solver.max_iter != 0:
            training = train(
                self.network,
                training,
                memory.examples(scale),
                self.solver,
                sigma=covariance.sigma,
                n_rows=n_rows,
                n_new=len(X),
                converge=feedback.complete,
            )
        return replace(
            self,
            covariance=covariance,
            scale=scale,
            memory=memory.thinned(),
            estimator=estimator,
            training=training,
            n_rows=n_rows,
        )


@dataclass(slots=True)
class ExactCovariance:
    """Uncertainty from all of `Z`, in dual form: a Gaussian process on gradients."""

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
    """Uncertainty from the diagonal of `Z` alone (the paper's Appendix A.1).

    Its information gain is that of the diagonal, an upper bound on the true one.
    """

    sigma: float
    #: For each matrix of weights, the sums of g² and their information gain.
    squares: dict[str, Array] = field(default_factory=dict)
    gains: dict[str, float] = field(default_factory=dict)

    @property
    def information_gain(self) -> float:
        return sum(self.gains.values())

    def std(self, gradients: Gradients) -> Array:
        variance = np.zeros(len(gradients.arms))
        for key, rows, layer in _parts(gradients):
            left, right = layer.left[rows] ** 2, layer.right[rows] ** 2
            if key in self.squares:
                shrinkage = self.sigma**2 / (self.sigma**2 + self.squares[key])
                left = product(left, shrinkage)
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
            added = product((layer.left[rows] ** 2).T, right)
            squares[key] = squares.get(key, 0.0) + added
            gains[key] = _gain(squares[key], self.sigma)
        return replace(self, squares=squares, gains=gains)

    def with_sigma(self, sigma: float) -> DiagonalCovariance:
        if sigma == self.sigma:
            return self
        gains = {key: _gain(squares, sigma) for key, squares in self.squares.items()}
        return replace(self, sigma=sigma, gains=gains)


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


@dataclass(slots=True)
class ReplayMemory:
    """The rows that the network is trained on: about `capacity`, if that is given.

    The table's columns are the row's number, arm, scale, reward, weight and inputs.
    """

    capacity: int | None = None
    table: Array = field(default_factory=lambda: np.zeros((0, 0)))

    def extend(self, new: Examples, n_before: int) -> ReplayMemory:
        """Return the memory with more rows, whose targets are unscaled rewards."""
        numbers = n_before + np.arange(len(new))
        columns = numbers, new.arms, new.scales, new.targets, new.weights, new.inputs
        return ReplayMemory(self.capacity, append(self.table, np.column_stack(columns)))

    def thinned(self) -> ReplayMemory:
        """Once it is a quarter too full, keep an even sample of the whole history."""
        if self.capacity is None or len(self.table) <= self.capacity * 5 // 4:
            return self
        keep = np.sort(np.argsort(sampling_rank(self.table[:, 0]))[: self.capacity])
        return ReplayMemory(self.capacity, self.table[keep])

    def examples(self, scale: RewardScale) -> Examples:
        """Return the rows, with the rewards standardised by the current `scale`."""
        arms, scales, rewards, weights = self.table[:, 1:5].T.copy()
        targets = scale.normalized(rewards)
        inputs = self.table[:, 5:]
        return Examples(inputs, arms.astype(np.intp), scales, targets, weights)
