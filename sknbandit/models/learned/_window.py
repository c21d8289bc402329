"""Looking ahead: the posterior at a few contexts, kept up to date reward by reward."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import blas

from ..._utils.typing import Array
from .._base import Model
from .._scale import LARGEST_REWARD
from .._window import Covariance
from ._basis import LEVEL
from ._likelihood import Bernoulli
from ._posterior import Posterior


class LearnedWindow:
    """A `Window` for arms that have no features.

    It closes before the row that is `due` for a refit, and before an arm's last row of
    the `rooms` that it has left for detail.
    """

    def __init__(
        self,
        posterior: Posterior,
        X: Array,
        arms: Sequence[int],
        rooms: list[float],
        n_rows: int,
        due: int,
    ) -> None:
        self._posterior, prior = posterior, posterior.prior
        self._arms, self._rooms, self._due = arms, rooms, due
        self.n_rows, self.information_gain = n_rows, posterior.information_gain
        self.units = prior.likelihood.offset, prior.likelihood.scale
        self._steps = set(prior.steps.tolist())
        rows = prior.embed(X, n_rows)
        self._detail = prior.detail_covariance(rows) if prior.has_detail else None
        self._passages = [posterior.passage(arm, rows) for arm in arms]
        self._left = np.array([at.left for at in self._passages])
        self._variance = np.array([posterior.learnable(at) for at in self._passages])
        self._own: dict[int, Covariance] = {}
        # The common weights, with the target's -1, and their covariance.
        self._weights = posterior.shared_weights([0])[0]
        self._common = np.zeros((len(self._weights),) * 2)
        self._common[:-1, :-1] = posterior.shared_covariance(len(prior.shared))

    def compare(self, rows: Array) -> tuple[Array, Array]:
        mean = self._left[:, rows.ravel()].dot(self._weights)
        variance = np.maximum(self._variance[:, rows.ravel()], 0.0)
        shape, prior = (*rows.shape, len(mean)), self._posterior.prior
        return prior.for_rule(mean.T.reshape(shape), variance.T.reshape(shape))

    def observe(self, row: int, arm: int, reward: float) -> bool:
        at, room, prior = self._passages[arm], self._rooms[arm], self._posterior.prior
        is_strange = isinstance(prior.likelihood, Bernoulli) and reward not in (0, 1)
        if (
            room == 1
            or self.n_rows + 1 == self._due
            or is_strange
            or abs(reward) > LARGEST_REWARD
        ):
            return False
        if arm not in self._own:
            matrix = self._posterior.own_covariance(
                at, self._detail if room > 0 else None
            )
            self._own[arm] = Covariance(matrix)
        expected = prior.expected(self._arms[arm], at.rows.features[row : row + 1])
        values, precisions = prior.likelihood.sites(np.array([reward]), expected)
        value, noise = values.item(), prior.weight_unit / precisions.item()
        if room <= 0:
            noise += at.detail_variance.item(row)

        left = self._left[arm, row].copy()
        own, gain = self._own[arm].variance(row) + noise, self._common.dot(left)
        total = own + left.dot(gain)
        self._weights += gain * ((value - left.dot(self._weights)) / total)
        blas.dger(-1 / total, gain, gain, a=self._common.T, overwrite_a=1)
        column = self._own[arm].eliminate(row, math.sqrt(own))
        left[-1] += value
        blas.dger(-(own**-0.5), left, column, a=self._left[arm].T, overwrite_a=1)
        self._variance[arm] -= column * column

        self.information_gain += 0.5 * math.log(total / noise)
        self._rooms[arm] -= 1
        self.n_rows += 1
        if self.n_rows in self._steps:  # no stage but the last has touched the level
            rise = prior.level(self.n_rows) - prior.level(self.n_rows - 1)
            self._left[..., :-1][..., prior.kinds == LEVEL] += rise
        return True


class Undecided:
    """A `Window` while all arms are alike. The model itself learns each reward."""

    def __init__(self, model: Model, n_arms: int) -> None:
        self.n_rows, self.units, self._n_arms = model.n_rows, model.units, n_arms
        self.information_gain = model.information_gain

    def compare(self, rows: Array) -> tuple[Array, Array]:
        shape = *rows.shape, self._n_arms
        return np.full(shape, self.units[0]), np.ones(shape)

    def observe(self, row: int, arm: int, reward: float) -> bool:
        return False
