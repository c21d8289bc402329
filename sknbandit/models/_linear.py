"""Ridge regression in the primal, at a cost that does not grow with the rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from .._utils.linalg import inner, product, squared_norms, whiten
from .._utils.typing import Array
from ..kernels._prepared import PreparedKernel, Rows, check_magnitude
from ._base import Feedback
from ._process import GaussianProcess
from ._regression import N_TARGETS, Batch, IncrementalGP, Projection
from ._window import ExactWindow


@dataclass(slots=True)
class LinearKernel(PreparedKernel):
    """The kernel ``x . x' + bias²``. Arms have nothing in common."""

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
    """Bayesian linear regression with standard normal weights.

    `factor` is the transpose of the triangle in the QR decomposition of
    ``[[I, 0], [Z, targets] / sqrt(noise)]``. Updating it never squares the features,
    so they may have very different scales. It is None while there are no rows.
    """

    factor: Array | None = None
    coupling = np.zeros(N_TARGETS)  # arms share nothing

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

    def project(self, kernel: PreparedKernel, rows: Rows, diag: Array) -> Projection:
        if self.factor is None:
            return Projection(np.zeros((len(rows), N_TARGETS)), diag, rows.vectors)
        d = rows.vectors.shape[1]
        V = whiten(self.factor[:d], rows.vectors.copy())
        fits = product(V, self.factor[d:, :d].T.copy())
        return Projection(fits, squared_norms(V), V)

    def at_row(self, kernel: PreparedKernel, row: Rows, diag: float) -> list[float]:
        if self.factor is None:
            return [0.0, 0.0, 0.0, diag]
        d = len(self.factor) - N_TARGETS
        v = lapack.dtrtrs(self.factor[:d].T, row.vectors[0], trans=1)[0]
        return [*self.factor[d:, :d].dot(v).tolist(), blas.ddot(v, v)]

    def expansion(self, mixture: Array) -> tuple[Rows, Array]:
        if self.factor is None:
            return Rows(np.zeros((0, 0)), np.zeros(0)), np.zeros(0)
        return Rows(mixture.dot(self.weights)[None], np.ones(1)), np.ones(1)

    def window(self, projection: Projection, prior: Array) -> ExactWindow:
        return ExactWindow(inner(projection.basis, projection.basis), math.inf)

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
        upper = lapack.dtpqrt(0, min(16, len(factor)), factor.T, design)[0]
        return LinearGP(upper.T)


@dataclass
class LinearProcess(GaussianProcess):
    """A `LinearGP` for each arm. Their factors are sufficient statistics."""

    #: The weighted sum of the squared rewards, if `scale` keeps no moments of them.
    squares: float = 0.0

    @property
    def rate(self) -> float:
        return 1.0 if self.decay is None else self.decay.rate

    def _condition(self, feedback: Feedback) -> None:
        super()._condition(feedback)
        if self.estimator is not None and not self.scale.normalize:
            y, ages = feedback.y, np.arange(len(feedback.y))[::-1]
            added = float(np.sum(self.rate**ages * feedback.weights * y * y))
            self.squares = self.rate ** len(y) * self.squares + added

    def _evidence(self, ratios: Array) -> tuple[Array, Array, float]:
        """Return the `Evidence` of all the rows, by Woodbury's identity.

        With ``R = U S V'`` the triangle of an arm's features, and `c` the rewards'
        column beside it, ``Z'Z = sigma² V (S² - 1) V'`` and ``Z'y = sigma² V S U' c``.
        """
        n, growth, gain = float(self.n_rows), 1.0, 1.0
        if self.decay is not None:
            # Rows that fade are worth `n` whole ones (Kish), with weights of mean 1.
            rate, left = self.rate, self.rate**self.n_rows
            n = (1 + rate) * (1 - left) / ((1 - rate) * (1 + left))
            growth = rate ** -(self.n_rows % self.decay.period)
            gain = (1 + rate) / (1 + left) / growth
        total = self.scale.weight if self.scale.normalize else growth * self.squares
        sigma = math.sqrt(gain) * self.sigma
        misfit, log_det = gain * total, n * np.log(ratios[:, 0] ** 2)
        prior = ratios / sigma
        blocks: Any = self.blocks.values()
        for block in blocks:
            d = len(block.factor) - N_TARGETS
            U, S = _spectrum(block.factor[:d, :d].T)
            reward, one, _ = block.factor[d:, :d]
            fits = ((reward - self.scale.mean * one) / self.scale.unit).dot(U)
            # The root of S² - 1 + prior², whose terms may overflow.
            roots = np.hypot(np.sqrt(S - 1) * np.sqrt(S + 1), prior)
            log_det += 2 * (np.log(roots) - np.log(prior)).sum(axis=1)
            # Rounding over a tiny prior may overflow; that is cut off below.
            with np.errstate(over="ignore"):
                misfit = misfit - ((sigma * fits * (S / roots)) ** 2).sum(axis=1)
        with np.errstate(over="ignore"):
            return (misfit / ratios[:, 0] ** 2).clip(0.0, 1e300), log_det, n


def _spectrum(R: Array) -> tuple[Array, Array]:
    """Return `U` and `S`, which the prior keeps from falling below 1."""
    if blas.dnrm2(R.ravel()) < 1e4:  # squaring is faster, and loses little beside 1
        squares, U = linalg.eigh(inner(R, R), driver="evd" if len(R) > 1 else "ev")
        return U, np.sqrt(np.maximum(squares, 1.0))
    U, S, _ = linalg.svd(R)
    return U, np.maximum(S, 1.0)
