"""A trained network for the mean, and its gradients for the uncertainty."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._utils.linalg import batches
from .._utils.typing import Array
from ..networks import Examples, Gradients, Solver, Training, n_factors, train
from ._base import Feedback, Model
from ._covariance import Covariance, ExactCovariance
from ._memory import ReplayMemory
from ._noise import NoiseEstimator
from ._scale import RewardScale

if TYPE_CHECKING:
    from ..networks._torch import Network


@dataclass(slots=True)
class NetworkModel(Model):
    """Algorithm 3: each batch of rows enters the variance, and then the training.

    The proofs take ``k(x, x) = 1``. So each row's output and gradient are divided by
    the length of ``g(x) / sqrt(m)`` at the initial weights.
    """

    network: Network
    covariance: Covariance
    scale: RewardScale
    moving_gradients: bool  # at the current weights, as in Zhou et al. (2020)
    memory: ReplayMemory
    estimator: NoiseEstimator | None = None
    training: Training = field(default_factory=Training)
    n_rows: int = 0
    solver: Solver | None = None  # a setting, given before each call

    @property
    def amplitude(self) -> float:
        """What the std, and `sigma`, are to be multiplied by."""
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
        estimator, start = self.estimator, 0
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
