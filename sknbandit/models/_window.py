"""Looking ahead: the posterior at the rows of the next rounds, kept up to date.

A simulation knows its contexts in advance. One matrix product and one triangular
solve give the joint posterior of many of them, and each reward is then a rank-one
update of that small Gaussian.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._utils.typing import Array
from ._regression import JITTER, N_TARGETS, ArmWindow, combine, optimistic_mean


class BlockWindow:
    """A `Window` on a `GaussianProcess`."""

    def __init__(self, posterior: Any, X: Array, arms: Sequence[int]):
        kernel = posterior.kernel
        rows = kernel.embed(X)
        diag, latent = kernel.diag(rows), kernel.latent_diag(rows)
        self._diag, self._white = diag, diag - latent
        self.scale, self.n_rows = posterior.scale, posterior.n_rows
        self._amplitude = posterior.amplitude
        self._coupling = posterior.coupling.copy()
        self._own_gain = sum(b.information_gain for b in posterior.blocks.values())
        self._blocks = [posterior.block(arm) for arm in arms]
        self._untried = [arm not in posterior.blocks for arm in arms]
        self._n_tried = len(posterior.blocks)
        self._upkeep = posterior.n_rows + posterior.until_upkeep
        self._projections = [b.project(kernel, rows, latent) for b in self._blocks]
        self._noise, self._decay = posterior.sigma**2, posterior.decay
        # With two arguments, a kernel leaves out its white noise, as it must between
        # a reward and a later one at the same row.
        self._prior = kernel.gram(rows, rows)
        # For each arm, the three fits and the variance at each row.
        self._state = np.empty((len(arms), N_TARGETS + 1, len(X)))
        for state, at in zip(self._state, self._projections, strict=True):
            state[:N_TARGETS], state[N_TARGETS] = at.fits.T, at.variance
        self._shared = kernel.shared(rows)
        self._state[:, 2] -= self._shared
        self._by_row = self._state.transpose(2, 0, 1)
        self._windows: dict[int, ArmWindow] = {}

    @property
    def information_gain(self) -> float:
        return self._own_gain + 0.5 * math.log1p(self._coupling[2])

    @property
    def units(self) -> tuple[float, float]:
        return self.scale.offset, self.scale.unit

    def compare(self, rows: Array) -> tuple[Array, Array]:
        state = self._by_row[rows]
        fits, variance = state[..., :N_TARGETS], state[..., N_TARGETS]
        mean, std = combine(fits, variance, self._coupling, self.scale, self._amplitude)
        history = self._untried, self._n_tried, self.n_rows, self.scale
        return optimistic_mean(mean, *history), std

    def observe(self, row: int, arm: int, reward: float) -> bool:
        state = self._state[arm]
        fit, one, phi, variance = state[:, row].tolist()
        weight = 1.0 if self._decay is None else self._decay.weight(self.n_rows)
        noise, white = self._noise / weight, self._white.item(row)
        if self.n_rows + 1 == self._upkeep or JITTER * self._diag.item(row) > noise:
            return False  # in the second case, the update would cancel too many digits
        if arm not in self._windows:
            at = self._projections[arm]
            self._windows[arm] = self._blocks[arm].window(at, self._prior)
        variance = max(variance, 0.0) + white
        root = math.sqrt(variance + noise)
        targets = reward - self.scale.origin, 1.0, self._shared.item(row)
        column = self._windows[arm].observe(row, targets, noise + white, root)
        if column is None:
            return False

        self.scale = self.scale.merge(reward, weight)
        surprise = np.array((reward - self.scale.origin - fit, 1.0 - one, -phi)) / root
        state[:N_TARGETS] += surprise[:, None] * column
        state[N_TARGETS] -= column * column
        self._coupling -= surprise * (phi / root)
        self._own_gain += 0.5 * math.log1p(variance / noise)
        self._n_tried += self._untried[arm]
        self._untried[arm] = False
        self.n_rows += 1
        return True


class Covariance:
    """``matrix - U' U``, where `U` gains a row with each reward."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self.U, self.rank = matrix, np.empty((32, len(matrix))), 0

    def variance(self, row: int) -> float:
        column = self.U[: self.rank, row]
        return max(self.matrix.item(row, row) - column.dot(column), 0.0)

    def row(self, row: int) -> Array:
        U = self.U[: self.rank]
        return self.matrix[row] - U[:, row].dot(U)

    def subtract(self, column: Array) -> Array:
        """Add a row to `U`, and return it."""
        if self.rank == len(self.U):
            self.U = np.concatenate([self.U, np.empty_like(self.U)])
        self.U[self.rank] = column
        self.rank += 1
        return column

    def eliminate(self, row: int, root: float) -> Array:
        """Condition on a row whose reward has std `root`; return the new row of U."""
        return self.subtract(self.row(row) / root)


class ExactWindow(Covariance):
    """An `ArmWindow` that closes before the last of `capacity` more rows."""

    def __init__(self, matrix: Array, capacity: float) -> None:
        super().__init__(matrix)
        self.capacity = capacity

    def observe(
        self, row: int, targets: Sequence[float], noise: float, root: float
    ) -> Array | None:
        return None if self.rank + 1 >= self.capacity else self.eliminate(row, root)
