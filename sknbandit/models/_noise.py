"""Estimating the noise level by maximum marginal likelihood, for ``sigma="auto"``."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import linalg

from .._utils.growing import append
from .._utils.linalg import inner
from .._utils.samples import effective_size, sampling_rank, without_duplicates
from .._utils.typing import Array
from ..kernels._prepared import PreparedKernel
from ._base import rows_by_arm
from ._scale import RewardScale

#: The noise's std until there is an estimate.
FIRST_SIGMA = 0.5
# The estimate is made from about this many rows, evenly spread over the history, and
# from at most this many of one arm.
_SAMPLE, _PER_ARM = 1000, 500
# Sigma is relative to the rewards' weighted spread, which heavy rows soon change. So an
# estimate is also due once the total weight has grown by this factor, which rows of
# equal weight never reach between two counts.
_GROWTH = 2.1
# A context that comes this many times with the same reward is believed to be noiseless.
_MANY = 4

#: The terms of the marginal likelihood. It maps a column of noise ratios to
#: ``y' C^-1 y`` and ``log det C`` at each, with ``C = K + ratio² I``, and to `n`.
LikelihoodTerms = Callable[[Array], tuple[Array, Array, float]]


@dataclass(slots=True)
class NoiseEstimator:
    """Immutable estimate of the noise, with the sample of rows that it is made from.

    It fits the covariance ``amplitude² (K + ratio² I)`` to the rewards. Without
    `amplitude`, rewards that vary more than the kernel expects would be taken for
    noise. It is never below 1: too narrow a prior would stop the exploration that could
    correct it.
    """

    #: None if the model gives the likelihood itself. Then no arms or features are kept.
    kernel: PreparedKernel | None
    #: With decay, an estimate is made every `memory` rows, and from those alone.
    memory: int | None = None
    ratio: float = FIRST_SIGMA
    amplitude: float = 1.0
    #: The sample: each row's sampling rank, arm, reward, weight and features.
    table: Array = field(default_factory=lambda: np.zeros((0, 0)))
    #: The total weight of the rows, and that at which an estimate is due.
    weight: float = 0.0
    weight_due: float = math.inf

    def due(self, n_rows: int) -> int:
        """Return the next row count with an estimate: 8, 12, 16, 24, 32, 48, ..."""
        if self.memory is not None and n_rows >= self.memory:
            return (n_rows // self.memory + 1) * self.memory
        power = 1 << max(3, n_rows.bit_length())
        due = power * 3 // 4 if 8 <= n_rows < power * 3 // 4 else power
        return min(due, self.memory or due)

    def n_until_due(self, n_before: int, weights: Array) -> int:
        """Return how many rows, beginning with these, lead to the next estimate."""
        n, left = self.due(n_before) - n_before, self.weight_due - self.weight
        if len(weights) == 1:
            return 1 if weights.item() >= left else n
        reached = np.flatnonzero(weights[:n].cumsum() >= left)
        return int(reached[0]) + 1 if len(reached) else n

    def is_due(self, n_rows: int) -> bool:
        return n_rows == self.due(n_rows - 1) or self.weight >= self.weight_due

    def _rank_limit(self, n_rows: int) -> float:
        """Return the sampling rank below which a row is kept for the next estimate."""
        return _SAMPLE / min(self.due(n_rows), self.memory or math.inf)

    def extend(
        self, n_before: int, X: Array, arms: Array, y: Array, weights: Array
    ) -> NoiseEstimator:
        """Return the estimator with its sample extended by some of these rows."""
        limit = self._rank_limit(n_before)
        if self.kernel is None:
            X, arms = X[:, :0], np.zeros(len(X))
        if len(X) > 1:
            ranks = sampling_rank(np.arange(n_before, n_before + len(X)))
            table = append(self.table, np.c_[ranks, arms, y, weights, X][ranks < limit])
        elif (rank := sampling_rank(n_before)) < limit:
            row = np.empty((1, 4 + X.shape[1]))
            row[0, :4], row[:, 4:] = (rank, arms.item(), y.item(), weights.item()), X
            table = append(self.table, row)
        else:
            table = self.table
        weight = self.weight + sum(weights.tolist())
        fitted = self.kernel, self.memory, self.ratio, self.amplitude
        return NoiseEstimator(*fitted, table, weight, self.weight_due)

    def estimate(
        self,
        n_rows: int,
        scale: RewardScale,
        likelihood: LikelihoodTerms | None = None,
    ) -> NoiseEstimator:
        """Return the estimator with a new estimate, and with its sample thinned.

        It maximises the marginal likelihood, with the arms taken as independent,
        times a wide prior that steadies it on few rows.
        """
        table = self.table
        limit = self._rank_limit(n_rows) if n_rows < (self.memory or math.inf) else 0.0
        kept = table[table[:, 0] < limit] if n_rows == self.due(n_rows - 1) else table
        thinned = replace(self, table=kept, weight_due=_GROWTH * self.weight)
        if not len(table):
            return thinned
        y, weights = scale.normalized(table[:, 2]), table[:, 3]
        # Sigma is the noise of one reward: `root` times that of a typical row. But rows
        # of only two values, such as totals of clicks, are means of equal rewards, and
        # one of those varies no more than the rows do.
        root = math.sqrt(weights.mean())
        share = min(1.0, 1 / root) if len(np.unique(y)) <= 2 else 1.0
        if _n_unusual(y) < 5:  # such as the first click: it may be signal or noise
            guess = FIRST_SIGMA * (root if share == 1 else 1.0)
            return (
                replace(thinned, ratio=guess) if self.ratio == FIRST_SIGMA else thinned
            )
        likelihood = likelihood or functools.partial(self._likelihood_terms, y)

        # On a grid, rounding cannot move it, and the factors are seldom rebuilt.
        size = 1.0 if scale.normalize else float(np.clip(np.ptp(y) / 3, 1e-40, 1e40))
        steps = round(4 * math.log2(size))
        ratios = root * 2.0 ** (np.arange(min(0, steps) - 20, max(0, steps) + 7) / 4)
        misfit, log_det, n = likelihood(ratios[:, None])
        squares = np.maximum(1.0, (misfit + 10) / (n + 10))
        cost = misfit / squares + n * np.log(squares) + log_det
        cost += np.log(ratios * np.sqrt(squares) / (FIRST_SIGMA * size * root)) ** 2
        # Unequal weights leave the grid, or a small change of one could make it jump.
        best = _lowest(cost, min(1.0, 10 * np.ptp(weights) / root**2))
        ratio, square = (np.interp(best, range(len(v)), v) for v in (ratios, squares))
        return replace(thinned, ratio=share * float(ratio), amplitude=math.sqrt(square))

    def _likelihood_terms(self, y: Array, ratios: Array) -> tuple[Array, Array, float]:
        """Return the sample's `LikelihoodTerms`, given its standardised rewards."""
        table = self.table
        spectra = [self._spectrum(table[i], y[i]) for _, i in rows_by_arm(table[:, 1])]
        values, z = np.concatenate(spectra, axis=1)
        variances = values + ratios**2
        return (z**2 / variances).sum(axis=1), np.log(variances).sum(axis=1), len(z)

    def _spectrum(self, table: Array, y: Array) -> tuple[Array, Array]:
        """Return the eigenvalues of one arm's kernel matrix, and `y` in their basis."""
        assert self.kernel is not None
        i = np.argsort(table[:, 0])[:_PER_ARM]
        i = i[np.sort(without_duplicates(table[i, 4:], table[i, 2:3], _MANY)[0])]
        roots, rows = np.sqrt(table[i, 3]), self.kernel.embed(table[i, 4:])
        shared = self.kernel.shared(rows)
        K = self.kernel.gram(rows) + shared[:, None] * shared
        driver = "evd" if len(K) > 1 else "ev"  # in scipy 1.11, "evd" fails on one row
        values, vectors = linalg.eigh(K * roots * roots[:, None], driver=driver)
        return np.maximum(values, 0.0), inner((roots * y[i])[None], vectors.T)[0]


def _lowest(cost: Array, reach: float) -> float:
    """Return the argmin, moved `reach` of the way to the vertex of a parabola there."""
    best = int(cost.argmin())
    if not (reach and 0 < best < len(cost) - 1):
        return best
    left, right = cost[[best - 1, best + 1]] - cost[best]
    return best + reach * (left - right) / (2 * (left + right))


def _n_unusual(y: Array) -> float:
    """Return the effective number of rewards that contribute to their variance."""
    if np.ptp(y) == 0:
        return 0.0
    return effective_size(((y - y.mean()) / np.ptp(y)) ** 2)
