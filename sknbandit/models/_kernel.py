"""Kernel regression by a Cholesky factor that grows, in O(n²) a row."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import blas

from .._utils.growing import append
from .._utils.linalg import (
    CholeskyFactor,
    cholesky,
    inner,
    product,
    squared_norms,
    whiten,
)
from .._utils.typing import Array
from ..gp._exact import basis
from ..kernels._prepared import PreparedKernel, Rows
from ._inducing import Admission, choose
from ._observations import Observations
from ._regression import (
    JITTER,
    N_TARGETS,
    Batch,
    IncrementalGP,
    Projection,
    own_mixture,
)
from ._summary import SparseGP
from ._weights import WeightPosterior
from ._window import ExactWindow

# Equal rows are merged when their number reaches a power of two in this range.
_FIRST_MERGE, _LAST_MERGE = 64, 512


@dataclass(slots=True)
class ExactGP(IncrementalGP):
    """Equation 4 of the paper, by Algorithm 2.1 of Rasmussen and Williams (2006).

    `factor` is `L`, with ``L L' = K + noise``, and `whitened` is ``L^-1 targets``.
    Once it has a quarter more rows than its `budget`, it turns into a summary.
    """

    budget: int | None = None
    observed: Observations = field(default_factory=Observations)
    factor: CholeskyFactor = field(default_factory=CholeskyFactor)
    whitened: Array = field(default_factory=lambda: np.zeros((0, N_TARGETS)))
    coupling: Array = field(default_factory=lambda: np.zeros(N_TARGETS))
    information_gain: float = 0.0

    @classmethod
    def of(
        cls, kernel: PreparedKernel, budget: int | None, observed: Observations
    ) -> ExactGP:
        if not len(observed.rows):
            return cls(budget)
        rows, targets, noise = observed.rows, observed.targets, observed.noise
        return cls(budget)._conditioned(kernel, rows, targets, noise)

    @property
    def _limit(self) -> float:
        return math.inf if self.budget is None else self.budget + self.budget // 4 + 1

    def n_bytes(self, n_rows: float, width: int) -> float:
        n = min(self.factor.size + n_rows, self._limit)
        return 8.0 * n * (n + width)

    def project(self, kernel: PreparedKernel, rows: Rows, diag: Array) -> Projection:
        V = basis(kernel, rows, self.observed.rows, self.factor)
        return Projection(product(V, self.whitened), diag - squared_norms(V), V)

    def expansion(self, mixture: Array) -> tuple[Rows, Array]:
        return self.observed.rows, self.factor.weights(self.whitened.dot(mixture))

    def at_row(self, kernel: PreparedKernel, row: Rows, diag: float) -> list[float]:
        if not self.factor.size:
            return [0.0, 0.0, 0.0, diag]
        v = self.factor.solve(kernel.column(row, self.observed.rows))
        fits = blas.dgemv(1.0, self.whitened.T, v)
        return [*fits.tolist(), diag - blas.ddot(v, v)]

    def window(self, projection: Projection, prior: Array) -> ExactWindow:
        covariance = prior - inner(projection.basis, projection.basis)
        return ExactWindow(covariance, self._limit - self.factor.size)

    def extend(self, kernel: PreparedKernel, batch: Batch) -> tuple[IncrementalGP, int]:
        size, limit = self.factor.size, self._limit
        if size < _LAST_MERGE:
            limit = min(limit, max(_FIRST_MERGE, 1 << size.bit_length()))
        if (n := int(min(len(batch.noise), limit - size))) < len(batch.noise):
            batch = batch[:n]
        learn = self._conditioned if n > 1 or not size else self._with_one
        block = learn(kernel, batch.rows, batch.targets, batch.noise)
        if size + n == self._limit:
            return block._summary(kernel, batch.centres[-1]), n
        if size + n == limit and (merged := block.observed.merged(kernel)):
            block = self.of(kernel, self.budget, merged)
        return block, n

    def _conditioned(
        self, kernel: PreparedKernel, rows: Rows, targets: Array, noise: Array
    ) -> ExactGP:
        observed = self.observed.extend(rows, targets, noise)
        V = basis(kernel, rows, self.observed.rows, self.factor)
        schur = kernel.gram(rows)
        noise = np.maximum(noise, JITTER * schur.diagonal())
        if V.size:
            schur -= inner(V, V)
        schur.flat[:: len(noise) + 1] += noise
        corner = cholesky(schur)
        surprise = targets - product(V, self.whitened)
        whitened = whiten(corner, np.ascontiguousarray(surprise.T))
        gain = np.log(corner.diagonal() / np.sqrt(noise)).sum()
        return ExactGP(
            self.budget,
            observed,
            self.factor.extended(V, corner),
            append(self.whitened, whitened.T),
            self.coupling + whitened.dot(whitened[2]),
            self.information_gain + float(gain),
        )

    def _with_one(
        self, kernel: PreparedKernel, row: Rows, targets: Array, noise: Array
    ) -> ExactGP:
        """Do `_conditioned` in scalars, which halves the time of a live round's."""
        v = self.factor.solve(kernel.column(row, self.observed.rows))
        diag = kernel.diag(row).item()
        least = max(noise.item(), JITTER * diag)
        if not (square := diag - blas.ddot(v, v) + least) > 0:
            return self._conditioned(kernel, row, targets, noise)  # which says why not
        root = math.sqrt(square)
        whitened = (targets[0] - blas.dgemv(1.0, self.whitened.T, v)) / root
        return ExactGP(
            self.budget,
            self.observed.extend(row, targets, noise),
            self.factor.extended(v[None], np.array([[root]])),
            append(self.whitened, whitened[None]),
            self.coupling + whitened * whitened.item(2),
            self.information_gain + 0.5 * math.log(square / least),
        )

    def rescaled(self, kernel: PreparedKernel, factor: float) -> ExactGP:
        if not self.factor.size:  # decay has taken every row
            return self
        return self.of(kernel, self.budget, self.observed.rescaled(kernel, factor))

    def _summary(self, kernel: PreparedKernel, centre: float) -> SparseGP:
        assert self.budget is not None
        rows, alpha = self.expansion(own_mixture(self.coupling, centre))
        K, diag = kernel.gram(rows, rows), kernel.diag(rows)
        white = diag - kernel.latent_diag(rows)
        noise = np.maximum(self.observed.noise, JITTER * diag) + white
        chosen, factor = choose(K, alpha, diag / noise, self.budget)
        design = np.hstack([factor.whiten(K[chosen].T), self.observed.targets])
        design /= np.sqrt(noise)[:, None]
        admission = Admission(self.budget, len(rows), len(chosen))
        weights = WeightPosterior.prior(len(chosen)).added(design)
        return SparseGP.of(
            rows[chosen], factor, weights, admission, centre, self.information_gain
        )
