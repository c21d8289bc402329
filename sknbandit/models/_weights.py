"""Bayesian linear regression on thousands of features, which may grow in number."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from .._utils.linalg import (
    CholeskyFactor,
    cholesky,
    inner,
    product,
    squared_norms,
    whiten,
)
from .._utils.typing import Array
from ._regression import N_TARGETS

# So many rows wait for their turn. One by one, each would cost a copy of the factor.
_WAITING = 32


@dataclass(slots=True)
class WeightPosterior:
    """The posterior of standard normal weights `w`. It never changes.

    A row of a design has the features and the targets, over the std of its noise. With
    `R` the `factor`, ``R' w`` has the mean `whitened` and the covariance `I`, before
    the `waiting` rows. After them it has the `mean`, and the covariance ``I - Q' Q``.
    """

    factor: CholeskyFactor
    whitened: Array
    #: The products of the targets' residuals with those of the last, before and after.
    couplings: Array
    waiting: Array
    Q: Array
    mean: Array
    information_gain: float

    @classmethod
    def of(
        cls, factor: CholeskyFactor, whitened: Array, coupling: Array
    ) -> WeightPosterior:
        n, gain = factor.size, float(np.log(np.abs(factor.diagonal())).sum())
        waiting, Q = np.zeros((0, n + N_TARGETS)), np.zeros((0, n))
        couplings = np.array([coupling, coupling])
        return cls(factor, whitened, couplings, waiting, Q, whitened, gain)

    @classmethod
    def prior(cls, n: int) -> WeightPosterior:
        zeros = np.zeros((n, N_TARGETS))
        return cls.of(CholeskyFactor.of(np.eye(n)), zeros, np.zeros(N_TARGETS))

    def project(self, features: Array) -> tuple[Array, Array, Array]:
        """Return the fits, and `S` and `T` of the covariance ``S S' - T T'``."""
        S = self.factor.whiten(features.copy("K"))
        return product(S, self.mean), S, inner(S, self.Q)

    def coefficients(self, mixture: Array) -> Array:
        """Return the mean of the weights, for a mixture of the targets."""
        return self.factor.weights(self.mean.dot(mixture))

    def added(self, design: Array) -> WeightPosterior:
        """Return the posterior after these rows too. New features come last."""
        before = self._widened(design.shape[1] - self.waiting.shape[1])
        waiting = np.vstack([before.waiting, design]) if len(self.Q) else design
        if len(waiting) > _WAITING:
            return before._folded(waiting)
        fits, S, T = before.project(design[:, :-N_TARGETS])
        left = S - product(T, before.Q)
        corner = cholesky(inner(S, left) + np.eye(len(S)))
        Q = whiten(corner, left.T.copy()).T
        surprise = whiten(corner, (design[:, -N_TARGETS:] - fits).T.copy())
        return WeightPosterior(
            before.factor,
            before.whitened,
            before.couplings + np.outer([0, 1], surprise.dot(surprise[2])),
            waiting,
            np.ascontiguousarray(np.vstack([before.Q, Q])),
            before.mean + inner(Q.T, surprise),
            before.information_gain + float(np.log(corner.diagonal()).sum()),
        )

    def _widened(self, n: int) -> WeightPosterior:
        if not n:
            return self
        size, below = self.factor.size, ((0, n), (0, 0))
        return WeightPosterior(
            self.factor.extended(np.zeros((n, size)), np.eye(n)),
            np.pad(self.whitened, below),
            self.couplings,
            np.insert(self.waiting, [size] * n, 0.0, axis=1),
            np.pad(self.Q, below[::-1]),
            np.pad(self.mean, below),
            self.information_gain,
        )

    def _folded(self, design: Array) -> WeightPosterior:
        if 2 * len(design) > self.factor.size and self._may_square(design):
            return self._by_squares(design)
        factor, whitened, residuals = self.factor.updated(self.whitened, design)
        return self.of(factor, whitened, self.couplings[0] + _coupling(residuals))

    def _may_square(self, design: Array) -> bool:
        """Tell whether the precision's rounding errors are far below the prior's 1."""
        size = squared_norms(design[:, :-N_TARGETS]).sum()
        return bool(size + (self.factor.diagonal() ** 2).sum() < 1e8)

    def _by_squares(self, design: Array) -> WeightPosterior:
        """Add many rows by the normal equations, at half the cost of QR."""
        n, design = self.factor.size, np.asfortranarray(design)
        features, targets = design[:, :n], design[:, n:]
        precision = self.factor.square().T
        blas.dsyrk(1.0, features, 1.0, precision, trans=1, overwrite_c=1)
        before = self._means()
        surprise = targets - inner(features, before)
        lower = cholesky(precision.T)
        step = whiten(lower, product(surprise.T, features)).T
        whitened = blas.dtrmm(1.0, lower.T, before.T) + step
        coupling = self.couplings[0] + _coupling(surprise) - _coupling(step)
        return self.of(
            CholeskyFactor.of(lower), np.ascontiguousarray(whitened), coupling
        )

    def _means(self) -> Array:
        return np.array([self.factor.weights(column) for column in self.whitened.T])

    def settled(self) -> WeightPosterior:
        """Return the same posterior with no rows waiting, as the rest here need."""
        return self._folded(self.waiting) if len(self.waiting) else self

    def restricted(self, span: Array) -> WeightPosterior:
        """Return the posterior of `v`, if ``w = span v`` and `span` is orthonormal.

        Its couplings are left for `without_residuals`.
        """
        n = span.shape[1]
        problem = np.empty((len(span), n + N_TARGETS), order="F")
        problem[:, :n], problem[:, n:] = span, self.whitened
        blas.dtrmm(1.0, self.factor.dense().T, problem[:, :n], overwrite_b=1)
        R = linalg.qr(problem, overwrite_a=True, mode="r", check_finite=False)[0]
        factor, whitened = CholeskyFactor.of(R[:n, :n].T), R[:n, n:].copy()
        return self.of(factor, whitened, self.couplings[0])

    def without_residuals(self) -> WeightPosterior:
        """Leave out of the couplings what no weights could fit.

        It is mostly the features' error, but would pass for evidence on the term that
        the arms share. With `G` the rewards' precision, ``w' (I + G^-1) w`` is left.
        """
        means, precision = self._means(), self._rewards_precision()
        precision.flat[:: len(precision) + 1] += 1e-8
        scaled = whiten(cholesky(precision), means.copy())
        coupling = _coupling(means.T) + _coupling(scaled.T)
        return self.of(self.factor, self.whitened, coupling)

    def _rewards_precision(self) -> Array:
        precision = self.factor.square()
        # No rounding may outweigh the prior's part, which is taken away.
        np.fill_diagonal(precision, precision.diagonal() * (1 + 1e-14) - 1)
        return precision

    def rescaled(self, factor: float) -> WeightPosterior:
        """Return the posterior if all noise variances are multiplied."""
        upper, precision = self.factor.dense().T, self._rewards_precision() / factor
        moments = blas.dtrmm(1 / factor, upper, self.whitened, trans_a=1)
        precision.flat[:: len(precision) + 1] += 1
        lower = cholesky(precision)
        whitened = whiten(lower, moments.T).T.copy()
        squares = (self.couplings[0] + _coupling(self.whitened)) / factor
        return self.of(
            CholeskyFactor.of(lower), whitened, squares - _coupling(whitened)
        )

    def explained(self) -> Array:
        """Return the lower triangular `B` for which the covariance is ``I - B' B``."""
        upper = lapack.dpotri(self.factor.dense().T, overwrite_c=1)[0]
        flipped = np.ascontiguousarray(-upper[::-1, ::-1])
        flipped.flat[:: len(upper) + 1] += 1 + 1e-12
        return cholesky(flipped)[::-1, ::-1].T


def _coupling(residuals: Array) -> Array:
    return np.einsum("ij,i->j", residuals, residuals[:, 2])
