"""Gaussian process regression in weight space: Bayesian linear regression.

The cost of a row depends on the number of features, and not on that of earlier rows
(Rasmussen and Williams 2006, 2.1).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from .._utils.linalg import (
    CholeskyFactor,
    add_rows,
    cholesky,
    inner,
    product,
    squared_norms,
    whiten,
)
from .._utils.typing import Array
from ..kernels._prepared import PreparedKernel, Rows, check_magnitude
from ._backend import factorise
from ._base import N_TARGETS, Batch, IncrementalGP, LocalCovariance, Prediction

# Up to this many rows are buffered: alone, each would cost a copy of the factor.
_WAITING = 32


@dataclass(slots=True)
class WeightPosterior:
    """Immutable posterior of standard normal weights `w`, on thousands of features.

    A *design* has a row for each observation: its features and then its targets, all
    divided by the std of its noise. The features may grow in number.

    `factor` is the Cholesky factor `L` of the precision, without the buffered rows of
    the design in `waiting`. Without those, ``L' w`` has the mean `whitened` and the
    covariance `I`. With them it has the `mean`, and the covariance ``I - Q' Q``.
    """

    factor: CholeskyFactor
    whitened: Array
    #: `IncrementalGP.coupling`, without the buffered rows and with them.
    couplings: Array
    waiting: Array
    Q: Array
    mean: Array
    information_gain: float

    @classmethod
    def of(cls, factor: CholeskyFactor, whitened: Array, coupling: Array) -> Self:
        n, gain = factor.size, float(np.log(np.abs(factor.diagonal())).sum())
        waiting, Q = np.zeros((0, n + N_TARGETS)), np.zeros((0, n))
        couplings = np.array([coupling, coupling])
        return cls(factor, whitened, couplings, waiting, Q, whitened, gain)

    @classmethod
    def prior(cls, n: int) -> Self:
        zeros = np.zeros((n, N_TARGETS))
        return cls.of(CholeskyFactor.of(np.eye(n)), zeros, np.zeros(N_TARGETS))

    def predict(self, features: Array) -> tuple[Array, Array, Array]:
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
            return before._absorbed(waiting)
        fits, S, T = before.predict(design[:, :-N_TARGETS])
        left = S - product(T, before.Q)
        residuals = design[:, -N_TARGETS:] - fits
        corner, residuals = factorise(inner(S, left), 1.0, residuals.T)
        Q = whiten(corner, left.T.copy()).T
        return WeightPosterior(
            before.factor,
            before.whitened,
            before.couplings + np.outer([0, 1], residuals.dot(residuals[2])),
            waiting,
            np.ascontiguousarray(np.vstack([before.Q, Q])),
            before.mean + inner(Q.T, residuals),
            before.information_gain + float(np.log(corner.diagonal()).sum()),
        )

    def _widened(self, n: int) -> WeightPosterior:
        """Add `n` features, which are 0 at all earlier rows."""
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

    def _absorbed(self, design: Array) -> WeightPosterior:
        """Update the factor with a design, which must include the buffered rows."""
        if 2 * len(design) > self.factor.size and self._is_well_conditioned(design):
            return self._by_normal_equations(design)
        factor, whitened, residuals = self.factor.updated(self.whitened, design)
        return self.of(factor, whitened, self.couplings[0] + _coupling(residuals))

    def _is_well_conditioned(self, design: Array) -> bool:
        """Tell whether the precision's rounding errors are far below the prior's 1."""
        size = squared_norms(design[:, :-N_TARGETS]).sum()
        return bool(size + (self.factor.diagonal() ** 2).sum() < 1e8)

    def _by_normal_equations(self, design: Array) -> WeightPosterior:
        """Add many rows by the normal equations, at half the cost of QR."""
        n, design = self.factor.size, np.asfortranarray(design)
        features, targets = design[:, :n], design[:, n:]
        precision = self.factor.square().T
        blas.dsyrk(1.0, features, 1.0, precision, trans=1, overwrite_c=1)
        before = self._means()
        residuals = targets - inner(features, before)
        lower, step = factorise(precision.T, 0.0, product(residuals.T, features))
        whitened = blas.dtrmm(1.0, lower.T, before.T) + step.T
        coupling = self.couplings[0] + _coupling(residuals) - _coupling(step.T)
        return self.of(CholeskyFactor.of(lower), whitened.copy(), coupling)

    def _means(self) -> Array:
        return np.array([self.factor.weights(column) for column in self.whitened.T])

    def flushed(self) -> WeightPosterior:
        """Return the same posterior with an empty buffer, as the methods below need."""
        return self._absorbed(self.waiting) if len(self.waiting) else self

    def restricted(self, span: Array) -> WeightPosterior:
        """Return the posterior of `v`, if ``w = span v`` and `span` is orthonormal.

        Its couplings are out of date until `without_residuals` is called.
        """
        n = span.shape[1]
        problem = np.empty((len(span), n + N_TARGETS), order="F")
        problem[:, :n], problem[:, n:] = span, self.whitened
        blas.dtrmm(1.0, self.factor.dense().T, problem[:, :n], overwrite_b=1)
        R = linalg.qr(problem, overwrite_a=True, mode="r", check_finite=False)[0]
        factor, whitened = CholeskyFactor.of(R[:n, :n].T), R[:n, n:].copy()
        return self.of(factor, whitened, self.couplings[0])

    def without_residuals(self) -> WeightPosterior:
        """Remove from `couplings` the part of the targets that no weights could fit.

        That is mostly the features' approximation error, but would pass for evidence on
        the shared coefficient `c` (see `_base`). With `G` the data's part of the
        precision, ``w' (I + G^-1) w`` is left.
        """
        means = self._means()
        scaled = factorise(self._data_precision(), 1e-8, means.copy())[1]
        coupling = _coupling(means.T) + _coupling(scaled.T)
        return self.of(self.factor, self.whitened, coupling)

    def _data_precision(self) -> Array:
        precision = self.factor.square()
        # No rounding may outweigh the prior's part, which is taken away.
        np.fill_diagonal(precision, precision.diagonal() * (1 + 1e-14) - 1)
        return precision

    def rescaled(self, factor: float) -> WeightPosterior:
        """Return the posterior if all noise variances are multiplied."""
        upper, precision = self.factor.dense().T, self._data_precision() / factor
        moments = blas.dtrmm(1 / factor, upper, self.whitened, trans_a=1)
        lower, whitened = factorise(precision, 1.0, moments.T)
        whitened = whitened.T.copy()
        squares = (self.couplings[0] + _coupling(self.whitened)) / factor
        return self.of(
            CholeskyFactor.of(lower), whitened, squares - _coupling(whitened)
        )

    def explained(self) -> Array:
        """Return the lower triangular `B` for which the covariance is ``I - B' B``."""
        upper = lapack.dpotri(self.factor.dense().T, overwrite_c=1)[0]
        flipped = np.ascontiguousarray(-upper[::-1, ::-1])
        return cholesky(flipped, 1 + 1e-12)[::-1, ::-1].T


def _coupling(residuals: Array) -> Array:
    """Return the product of each target's column with that of `phi`."""
    return np.einsum("ij,i->j", residuals, residuals[:, 2])


@dataclass(slots=True)
class LinearKernel(PreparedKernel):
    """The kernel ``x . x' + bias²``. It has no basis function `phi`."""

    bias: float

    def embed(self, X: Array) -> Rows:
        Z = np.empty((len(X), X.shape[1] + 1))
        Z[:, :-1], Z[:, -1] = X, self.bias
        check_magnitude(np.abs(Z))
        return Rows(Z, np.ones(len(Z)))

    def gram(self, a: Rows, b: Rows | None = None) -> Array:
        return inner(a.vectors, (a if b is None else b).vectors)

    def diag(self, a: Rows) -> Array:
        return squared_norms(a.vectors)


@dataclass(slots=True)
class LinearGP(IncrementalGP):
    """Ridge regression on a `LinearKernel`, at a cost that does not grow with the rows.

    `factor` is ``R'``, from the QR decomposition of ``[[I, 0], [Z, targets] / std]``
    with `Z` the features and `std` that of the noise. It is None while there are no
    rows. Unlike a `WeightPosterior`, it never squares the features, so they may have
    very different scales; and it is one small matrix, which is quicker to update.
    """

    factor: Array | None = None
    coupling = np.zeros(N_TARGETS)  # since phi is 0

    @property
    def information_gain(self) -> float:
        if self.factor is None:
            return 0.0
        return float(np.log(np.abs(self.factor.diagonal()[:-N_TARGETS])).sum())

    @property
    def weights(self) -> Array:
        """The posterior mean of the weights, a row for each target."""
        assert self.factor is not None
        d = len(self.factor) - N_TARGETS
        return whiten(self.factor[:d], self.factor[d:, :d].copy(), transposed=True)

    def predict(self, kernel: PreparedKernel, rows: Rows, diag: Array) -> Prediction:
        if self.factor is None:
            return Prediction(np.zeros((len(rows), N_TARGETS)), diag, rows.vectors)
        d = rows.vectors.shape[1]
        V = whiten(self.factor[:d], rows.vectors.copy())
        fits = product(V, self.factor[d:, :d].T.copy())
        return Prediction(fits, squared_norms(V), V)

    def predict_one(
        self, kernel: PreparedKernel, row: Rows, diag: float
    ) -> list[float]:
        if self.factor is None:
            return [0.0, 0.0, 0.0, diag]
        d = len(self.factor) - N_TARGETS
        v = lapack.dtrtrs(self.factor[:d].T, row.vectors[0], trans=1)[0]
        return [*self.factor[d:, :d].dot(v).tolist(), blas.ddot(v, v)]

    def dual(self, mixture: Array) -> tuple[Rows, Array]:
        if self.factor is None:
            return Rows(np.zeros((0, 0)), np.zeros(0)), np.zeros(0)
        return Rows(mixture.dot(self.weights)[None], np.ones(1)), np.ones(1)

    def window(self, prediction: Prediction, prior: Array) -> LocalCovariance:
        return LocalCovariance(inner(prediction.basis, prediction.basis))

    def n_bytes(self, n_rows: float, width: int) -> float:
        return 8.0 * width**2

    def rescaled(self, kernel: PreparedKernel, factor: float) -> LinearGP:
        if self.factor is None:
            return self
        d = len(self.factor) - N_TARGETS
        if factor >= 1:  # scale all, and restore the prior: no difference is taken
            missing = math.sqrt(1 - 1 / factor) * np.eye(d, d + N_TARGETS)
            upper = lapack.dtpqrt(
                d, min(16, d), self.factor.T / math.sqrt(factor), missing
            )[0]
            return LinearGP(upper.T)
        # With R = U S V', the rows' part of R'R is V (S² - 1) V'.
        U, S, Vt = linalg.svd(self.factor[:d, :d].T)
        data = np.sqrt(np.maximum((S - 1) * (S + 1), 0.0))
        fits = product(U.T, self.factor[d:, :d].T)
        fits *= np.divide(S, data, out=np.zeros(d), where=data > 1e-7)[:, None]
        design = np.hstack([data[:, None] * Vt, fits]) / math.sqrt(factor)
        return LinearGP()._added(design)

    def extend(self, kernel: PreparedKernel, batch: Batch) -> tuple[LinearGP, int]:
        design = np.concatenate([batch.rows.vectors, batch.targets], axis=1)
        return self._added(design / np.sqrt(batch.noise)[:, None]), len(design)

    def _added(self, design: Array) -> LinearGP:
        factor = self.factor
        if factor is None:
            factor = np.diag([1.0] * (design.shape[1] - N_TARGETS) + [0.0] * N_TARGETS)
        return LinearGP(add_rows(factor, design))
