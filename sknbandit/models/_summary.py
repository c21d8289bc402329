"""Kernel regression within a budget, by a summary of the rewards at inducing rows.

The likelihood takes the function for its interpolant through the inducing rows, which
is linear in the features ``L^-1 k(x)`` (Quiñonero-Candela and Rasmussen 2005; as the
rows stream in, Csató and Opper 2002). Prediction keeps all the variance that the
inducing rows cannot explain.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import blas, lapack

from .._utils.linalg import CholeskyFactor, inner, product, squared_norms
from .._utils.typing import Array
from ..gp._exact import append_rows, basis
from ..kernels._prepared import PreparedKernel, Rows
from ._inducing import REPEAT, Admission, choose
from ._regression import (
    FORGOTTEN,
    JITTER,
    N_TARGETS,
    Batch,
    IncrementalGP,
    Projection,
    Projector,
    own_mixture,
)
from ._weights import WeightPosterior
from ._window import Covariance

# Rows are judged so many at a time: each that is admitted costs a pass over them.
_JUDGED = 512


@dataclass(slots=True)
class SparseGP(IncrementalGP):
    """`factor` is `L`, with ``L L'`` the kernel matrix of the inducing `rows`.

    A new row may be admitted to them, and then brings a feature that is 0 at all
    earlier rows. If not, what they leave of its variance counts as noise.
    """

    rows: Rows
    factor: CholeskyFactor
    weights: WeightPosterior
    admission: Admission
    #: Turns a row's first features and its targets into its residual, by the mean as it
    #: was when the inducing rows were chosen. So no later row's batch matters.
    anchor: Array
    gain_lost: float = 0.0  # what the weights do not show of the information gain

    @classmethod
    def of(
        cls,
        rows: Rows,
        factor: CholeskyFactor,
        weights: WeightPosterior,
        admission: Admission,
        centre: float,
        information_gain: float,
    ) -> SparseGP:
        """Start from inducing rows that have just been chosen."""
        weights = weights.settled().without_residuals()
        mixture = own_mixture(weights.couplings[1], centre)
        anchor = np.r_[-weights.coefficients(mixture), mixture]
        lost = information_gain - weights.information_gain
        return cls(rows, factor, weights, admission, anchor, lost)

    def _fitted(self, features: Array) -> Array:
        """Return the features' part of the residuals."""
        weights = self.anchor[None, :-N_TARGETS]
        return inner(weights, features[:, : weights.size])[0]

    @property
    def coupling(self) -> Array:
        return self.weights.couplings[1]

    @property
    def information_gain(self) -> float:
        return self.weights.information_gain + self.gain_lost

    def n_bytes(self, n_rows: float, width: int) -> float:
        n = min(len(self.rows) + n_rows, self.admission.limit)
        return 8.0 * n * (n + width)

    def project(self, kernel: PreparedKernel, rows: Rows, diag: Array) -> Projection:
        V = basis(kernel, rows, self.rows, self.factor)
        fits, S, T = self.weights.project(V)
        variance = diag - squared_norms(V) + squared_norms(S) - squared_norms(T)
        return Projection(fits, variance, (V, S, T))

    def expansion(self, mixture: Array) -> tuple[Rows, Array]:
        return self.rows, self.factor.weights(self.weights.coefficients(mixture))

    def projector(self, n_rows: int) -> Projector:
        if n_rows < 3 * len(self.rows) or len(self.rows) < 256:
            return self.project
        alphas = np.array([self.expansion(target)[1] for target in np.eye(N_TARGETS)])
        root = self.weights.settled().explained()
        root = blas.dtrsm(1.0, self.factor.dense().T, root.T, overwrite_b=1)

        def project(kernel: PreparedKernel, rows: Rows, diag: Array) -> Projection:
            """At half the cost a row: the rewards explain ``|k(x) root|²``."""
            K = kernel.gram(self.rows, rows)
            fits = product(alphas, K).T
            explained = blas.dtrmm(1.0, root, K.T, side=1, overwrite_b=1)
            return Projection(fits, diag - squared_norms(explained), None)

        return project

    def window(self, projection: Projection, prior: Array) -> _Window:
        V, S, T = projection.basis
        left = prior - inner(V, V)
        total = left + inner(S, S) - inner(T, T)
        covariances = Covariance(total), Covariance(left)
        parts = self._fitted(V), self.anchor[-N_TARGETS:]
        return _Window(*covariances, prior.diagonal(), *parts, self.admission)

    def extend(self, kernel: PreparedKernel, batch: Batch) -> tuple[IncrementalGP, int]:
        block, n, n_rows = self, 0, len(batch.noise)
        most = min(self.admission.limit, len(self.rows) + n_rows)
        design = np.zeros((n_rows, most + N_TARGETS), order="F")
        noise = np.empty(n_rows)
        while n < n_rows and not block.admission.is_full:
            block, features, their_noise = block._admitting(
                kernel, batch[n : n + _JUDGED]
            )
            i = slice(n, n := n + len(features))
            design[i, : len(block.rows)], noise[i] = features, their_noise
        design = design[:n, : len(block.rows) + N_TARGETS]
        design[:, -N_TARGETS:] = batch.targets[:n]
        design /= np.sqrt(noise[:n, None])
        block.weights = self.weights.added(design)
        del design
        if block.admission.is_full:
            block = block._condensed(kernel, batch.centres[n - 1])
        return block, n

    def _admitting(
        self, kernel: PreparedKernel, batch: Batch
    ) -> tuple[SparseGP, Array, Array]:
        """Judge rows until it is full. Return their features and their noise too.

        The weights are left as they were.
        """
        rows, size, admission = batch.rows, len(self.rows), self.admission
        diag, latent = kernel.diag(rows), kernel.latent_diag(rows)
        given = np.maximum(batch.noise, JITTER * diag)
        noise = given + (diag - latent)
        most = min(admission.limit, size + len(rows))
        V = np.zeros((len(rows), most), order="F")
        V[:, :size] = basis(kernel, rows, self.rows, self.factor)
        left, admitted, n = latent - squared_norms(V), [], 0
        residuals = self._fitted(V) + batch.targets.dot(self.anchor[-N_TARGETS:])
        while n < len(rows) and not admission.is_full:
            novelty = _novelty(left[n:], latent[n:], noise[n:])
            admission, n_judged, is_admitted = admission.next(novelty, residuals[n:])
            n += n_judged
            if is_admitted:
                new = slice(n - 1, n)
                root = np.sqrt(left[n - 1] + JITTER * latent[n - 1])
                if n < len(rows):
                    known = inner(V[new, :size], V[:, :size])[0, n:]
                    V[n:, size] = (kernel.gram(rows[new], rows[n:])[0] - known) / root
                    left[n:] -= V[n:, size] ** 2
                V[new, size], left[new], size = root, 0.0, size + 1
                admitted.append(n - 1)

        noise = (noise * (1 + _novelty(left, latent, noise)))[:n]
        lost = self.gain_lost + 0.5 * float(np.log(noise / given[:n]).sum())
        block = replace(self, admission=admission, gain_lost=lost)
        if admitted:
            block.rows = append_rows(self.rows, rows[admitted])
            block.factor = self.factor.extended(
                *np.hsplit(V[admitted, :size], [len(self.rows)])
            )
        return block, V[:n, :size], noise

    def _condensed(self, kernel: PreparedKernel, centre: float) -> SparseGP:
        """Choose the inducing rows anew, from those that it has."""
        weights = self.weights.settled()
        alpha = self.expansion(own_mixture(self.coupling, centre))[1]
        signal = _precisions(self.factor, weights) * kernel.diag(self.rows)
        chosen, factor = choose(
            kernel.gram(self.rows, self.rows), alpha, signal, self.admission.budget
        )
        weights = weights.restricted(factor.whiten(self.factor.dense()[chosen].T))
        admission = replace(self.admission, size=len(chosen))
        return self.of(
            self.rows[chosen], factor, weights, admission, centre, self.information_gain
        )

    def rescaled(self, kernel: PreparedKernel, factor: float) -> IncrementalGP | None:
        weights = self.weights.settled().rescaled(factor)
        if 2 * weights.information_gain * FORGOTTEN < 1:
            return None
        # As if each row had lost the same, log(1 + variance / noise) / 2.
        half = self.admission.n_rows / 2
        lost = half * math.log1p(math.expm1(max(self.gain_lost, 0.0) / half) / factor)
        admission = self.admission.rescaled(factor)
        return replace(self, weights=weights, admission=admission, gain_lost=lost)


def _precisions(factor: CholeskyFactor, weights: WeightPosterior) -> Array:
    """Return the precision with which the rewards tell the value at each row."""
    inverse = lapack.dtrtri(factor.dense().T, overwrite_c=1)[0].T
    prior = squared_norms(inverse.T)
    upper = weights.factor.dense().T
    root = blas.dtrmm(1.0, upper, inverse.T, side=1, trans_a=1, overwrite_b=1)
    return np.maximum(squared_norms(root) - prior, 0.0)


def _novelty(left: Array, diag: Array, noise: Array) -> Array:
    return np.where(left > REPEAT * diag, left / noise, 0.0)


@dataclass(slots=True)
class _Window:
    """An `ArmWindow` that admits rows as the block will."""

    total: Covariance
    left: Covariance  # by the inducing rows
    diag: Array
    fitted: Array
    mixture: Array
    admission: Admission

    def observe(
        self, row: int, targets: Sequence[float], noise: float, root: float
    ) -> Array | None:
        diag, left = self.diag[row : row + 1], self.left.variance(row)
        novelty = _novelty(np.array([left]), diag, np.array([noise]))
        residual = self.fitted[row : row + 1] + self.mixture.dot(targets)
        self.admission, _, is_admitted = self.admission.next(novelty, residual)
        if self.admission.is_full:
            return None
        if is_admitted:
            self.left.eliminate(row, np.sqrt(left + JITTER * diag.item()))
        return self.total.subtract((self.total.row(row) - self.left.row(row)) / root)
