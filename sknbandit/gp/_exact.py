"""Exact Gaussian process regression by a growing Cholesky factor, in O(n²) a row."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import blas

from .._utils.growing import append
from .._utils.linalg import CholeskyFactor, distinct_rows, inner, product, squared_norms
from .._utils.typing import Array
from ..kernels._prepared import PreparedKernel, Rows
from ._backend import factorise
from ._base import (
    FORGOTTEN,
    JITTER,
    N_TARGETS,
    Batch,
    IncrementalGP,
    LocalCovariance,
    Prediction,
    mixture,
    whitened_kernel,
)
from ._sparse import Admission, SparseGP, choose_inducing
from ._weight_space import WeightPosterior

# Duplicates are merged whenever the number of rows is a power of two in this range.
_FIRST_MERGE, _LAST_MERGE = 64, 512


@dataclass(slots=True)
class ExactGP(IncrementalGP):
    """Immutable exact GP posterior (Kassraie and Krause 2022, equation 4).

    It follows Algorithm 2.1 of Rasmussen and Williams (2006): `factor` is `L`, with
    ``L L' = K + diag(noise)``, and `whitened` is ``L^-1 targets``. Once it has a
    quarter more rows than its `budget`, it turns into a `SparseGP`.
    """

    budget: int | None = None
    rows: Rows = field(default_factory=lambda: Rows(np.zeros((0, 0)), np.zeros(0)))
    targets: Array = field(default_factory=lambda: np.zeros((0, N_TARGETS)))
    noise: Array = field(default_factory=lambda: np.zeros(0))
    factor: CholeskyFactor = field(default_factory=CholeskyFactor)
    whitened: Array = field(default_factory=lambda: np.zeros((0, N_TARGETS)))
    coupling: Array = field(default_factory=lambda: np.zeros(N_TARGETS))
    information_gain: float = 0.0

    @property
    def _limit(self) -> float:
        """The number of rows at which it becomes sparse."""
        return math.inf if self.budget is None else self.budget + self.budget // 4 + 1

    def n_bytes(self, n_rows: float, width: int) -> float:
        n = min(self.factor.size + n_rows, self._limit)
        return 8.0 * n * (n + width)

    def predict(self, kernel: PreparedKernel, rows: Rows, diag: Array) -> Prediction:
        V = whitened_kernel(kernel, rows, self.rows, self.factor)
        return Prediction(product(V, self.whitened), diag - squared_norms(V), V)

    def predict_one(
        self, kernel: PreparedKernel, row: Rows, diag: float
    ) -> list[float]:
        if not self.factor.size:
            return [0.0, 0.0, 0.0, diag]
        v = self.factor.solve(kernel.column(row, self.rows))
        fits = blas.dgemv(1.0, self.whitened.T, v)
        return [*fits.tolist(), diag - blas.ddot(v, v)]

    def dual(self, mixture: Array) -> tuple[Rows, Array]:
        return self.rows, self.factor.weights(self.whitened.dot(mixture))

    def window(self, prediction: Prediction, prior: Array) -> LocalCovariance:
        covariance = prior - inner(prediction.basis, prediction.basis)
        return LocalCovariance(covariance, self._limit - self.factor.size)

    def extend(self, kernel: PreparedKernel, batch: Batch) -> tuple[IncrementalGP, int]:
        size, limit = self.factor.size, self._limit
        if size < _LAST_MERGE:
            limit = min(limit, max(_FIRST_MERGE, 1 << size.bit_length()))
        if (n := int(min(len(batch.noise), limit - size))) < len(batch.noise):
            batch = batch[:n]
        learn = self.conditioned if n > 1 or not size else self._conditioned_on_one
        gp = learn(kernel, batch.rows, batch.targets, batch.noise)
        if size + n == self._limit:
            return gp._sparse(kernel, batch.centres[-1]), n
        return gp._deduplicated(kernel) if size + n == limit else gp, n

    def conditioned(
        self, kernel: PreparedKernel, rows: Rows, targets: Array, noise: Array
    ) -> ExactGP:
        """Condition on all these rows, by factorising their Schur complement."""
        if not len(rows):
            return self
        V = whitened_kernel(kernel, rows, self.rows, self.factor)
        schur = kernel.gram(rows)
        floored = np.maximum(noise, JITTER * schur.diagonal())
        if V.size:
            schur -= inner(V, V)
        residuals = targets - product(V, self.whitened)
        corner, whitened = factorise(schur, floored, residuals.T)
        gain = np.log(corner.diagonal() / np.sqrt(floored)).sum()
        return ExactGP(
            self.budget,
            self.rows.extended(rows),
            append(self.targets, targets),
            append(self.noise, noise),
            self.factor.extended(V, corner),
            append(self.whitened, whitened.T),
            self.coupling + whitened.dot(whitened[2]),
            self.information_gain + float(gain),
        )

    def _conditioned_on_one(
        self, kernel: PreparedKernel, row: Rows, targets: Array, noise: Array
    ) -> ExactGP:
        """Do `conditioned` for a single row in scalars, which takes half the time."""
        v = self.factor.solve(kernel.column(row, self.rows))
        diag = kernel.diag(row).item()
        floored = max(noise.item(), JITTER * diag)
        if not (variance := diag - blas.ddot(v, v) + floored) > 0:
            return self.conditioned(kernel, row, targets, noise)  # raises the error
        std = math.sqrt(variance)
        whitened = (targets[0] - blas.dgemv(1.0, self.whitened.T, v)) / std
        return ExactGP(
            self.budget,
            self.rows.extended(row),
            append(self.targets, targets),
            append(self.noise, noise),
            self.factor.extended(v[None], np.array([[std]])),
            append(self.whitened, whitened[None]),
            self.coupling + whitened * whitened.item(2),
            self.information_gain + 0.5 * math.log(variance / floored),
        )

    def rescaled(self, kernel: PreparedKernel, factor: float) -> ExactGP:
        if not self.factor.size:  # decay has removed every row
            return self
        rows, targets, noise = self.rows, self.targets, self.noise * factor
        if not (keep := kernel.diag(rows) * FORGOTTEN > noise).all():
            rows, targets, noise = rows[keep], targets[keep], noise[keep]
        return ExactGP(self.budget).conditioned(kernel, rows, targets, noise)

    def _deduplicated(self, kernel: PreparedKernel) -> ExactGP:
        """Replace equal rows by one with their weighted mean, if that halves the rows.

        The posterior stays the same. A kernel with its own white noise is left alone.
        """
        rows, diag = self.rows, kernel.diag(self.rows)
        first, which = distinct_rows(np.c_[rows.vectors, rows.amplitudes])
        if 2 * len(first) > len(rows) or (diag != kernel.latent_diag(rows)).any():
            return self
        is_copy = which == np.arange(len(first))[:, None]
        precisions = is_copy / np.maximum(self.noise, JITTER * diag)
        noise = 1 / precisions.sum(axis=1)
        gaps = inner(precisions, (self.targets - self.targets[first[which]]).T)
        targets = self.targets[first] + gaps * noise[:, None]
        return ExactGP(self.budget).conditioned(kernel, rows[first], targets, noise)

    def _sparse(self, kernel: PreparedKernel, centre: float) -> SparseGP:
        """Approximate it on `budget` inducing rows, chosen from its own."""
        assert self.budget is not None
        rows, alpha = self.dual(mixture(self.coupling, centre))
        K, diag = kernel.gram(rows, rows), kernel.diag(rows)
        white = diag - kernel.latent_diag(rows)
        noise = np.maximum(self.noise, JITTER * diag) + white
        chosen, factor = choose_inducing(K, alpha, diag / noise, self.budget)
        design = np.hstack([factor.whiten(K[chosen].T), self.targets])
        design /= np.sqrt(noise)[:, None]
        admission = Admission(self.budget, len(rows), len(chosen))
        weights = WeightPosterior.prior(len(chosen)).added(design)
        return SparseGP.of(
            rows[chosen], factor, weights, admission, centre, self.information_gain
        )
