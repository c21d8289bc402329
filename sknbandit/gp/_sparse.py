"""A sparse Gaussian process, which learns any number of rows within a fixed budget.

The likelihood replaces the function by its interpolant through some *inducing rows*,
which is linear in the features ``L^-1 k(x)`` (Quiñonero-Candela and Rasmussen 2005; for
a stream, Csató and Opper 2002). Predictions keep the *Nyström residual*: the part of a
row's prior variance that the inducing rows cannot explain.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import blas, lapack

from .._utils.linalg import CholeskyFactor, cholesky, inner, product, squared_norms
from .._utils.typing import Array
from ..kernels._prepared import PreparedKernel, Rows
from ._base import (
    FORGOTTEN,
    JITTER,
    N_TARGETS,
    Batch,
    IncrementalGP,
    LocalCovariance,
    Predict,
    Prediction,
    mixture,
    whitened_kernel,
)
from ._weight_space import WeightPosterior

# The bounds on how many rows are admitted while the stream grows e-fold. So the
# inducing rows are pruned a number of times that grows as the log of the rows. Each
# pruning costs the cube of the budget, so a larger budget admits fewer.
_LEAST_INTAKE, _MOST_INTAKE = 128, 1024
# The share of a row's chance of admission that depends on its prediction error.
_BY_SURPRISE = 0.75
# The first rows all count against the budget: they are too few to judge a row by.
_FIRST_ROWS = 128
# A row is a duplicate if its Nyström residual is below this share of its variance.
_DUPLICATE = 100 * JITTER
# Rows are judged this many at a time: each that is admitted costs a pass over them.
_JUDGED = 512


@dataclass(slots=True)
class Admission:
    """Picks the new rows that become inducing rows, by systematic sampling.

    Part of a row's chance is in proportion to its *novelty*: its Nyström residual over
    its noise variance. So a new region is admitted at once. The rest is in proportion
    to novelty times squared prediction error, since such rows matter the most to the
    mean.
    """

    budget: int
    n_rows: int  # seen so far
    size: int  # the rows that count against the budget
    n_judged: int = 0
    novelty: float = 0.0  # summed over the judged rows
    surprise: float = 0.0  # the sum of novelty times squared error
    credit: float = 0.0  # the sum of the chances since the last admission

    @property
    def limit(self) -> int:
        """The number of inducing rows at which they are pruned to the budget."""
        spare = min(max((self.budget // 125) ** 2, 32), self.budget // 4, 256)
        return self.budget + spare + 1

    @property
    def intake(self) -> float:
        """The number of rows to admit while the stream grows e-fold."""
        return min(_LEAST_INTAKE * max(2000 / self.budget, 1) ** 2, _MOST_INTAKE)

    @property
    def is_full(self) -> bool:
        return self.size >= self.limit

    def rescaled(self, factor: float) -> Admission:
        """Return the state after all noise variances are multiplied by `factor`."""
        return replace(
            self, novelty=self.novelty / factor, surprise=self.surprise / factor
        )

    def next(self, novelty: Array, residuals: Array) -> tuple[Admission, int, bool]:
        """Judge rows up to the first that is picked.

        Return the new state, the number judged, and whether the last is admitted.
        """
        steps = np.arange(1, len(novelty) + 1)
        scores = np.array([novelty, novelty * np.minimum(abs(residuals), 1e100) ** 2])
        totals = scores.cumsum(axis=1) + np.array([[self.novelty], [self.surprise]])
        shares = np.divide(scores, totals, out=np.zeros(scores.shape), where=totals > 0)
        chances = (1 - _BY_SURPRISE) * shares[0] + _BY_SURPRISE * shares[1]
        chances *= self.intake * (self.n_judged + steps) / (self.n_rows + steps)
        credits = self.credit + chances.cumsum()
        takes = (novelty > 0) & ((self.size < self.budget) | (credits >= 1))
        takes[0] |= self.n_rows < _FIRST_ROWS
        is_any = bool(takes.any())
        n = int(takes.argmax()) + 1 if is_any else len(steps)
        counts = self.n_rows + n, self.size + is_any, self.n_judged + n
        credit = 0.0 if is_any else float(credits[-1])
        novelty_sum, surprise_sum = totals[:, n - 1].tolist()
        after = Admission(self.budget, *counts, novelty_sum, surprise_sum, credit)
        return after, n, is_any and bool(novelty[n - 1] > 0)


def choose_inducing(
    K: Array, alpha: Array, signal: Array, budget: int
) -> tuple[Array, CholeskyFactor]:
    """Return at most `budget` rows, and the factor of their kernel matrix.

    A pivoted Cholesky factorisation picks them greedily, by their variance given the
    earlier ones. Each is weighted by its dual coefficient `alpha`, for its part in the
    mean, plus a constant for its part in the variance. The weight levels off with the
    row's signal-to-noise ratio `signal`, or the old rows would keep out every new
    region. The weights are rounded, so that the choice does not depend on the batching.
    """
    squares = (alpha / (np.abs(alpha).max() or 1.0)) ** 2
    weights = (squares / (squares.mean() or 1.0) + 1.0) * signal / (1 + signal)
    weights = weights / weights.max() if weights.any() else np.ones(len(K))
    importance = np.sqrt(weights).astype(np.float32).astype(float)
    weighted = K * importance
    weighted *= importance[:, None]
    least = 1e-9 * weighted.diagonal().max()
    order, rank = lapack.dpstrf(weighted.T, tol=least, overwrite_a=1)[1:3]
    chosen = order[: min(max(rank, 1), budget)] - 1
    return chosen, inducing_factor(K[np.ix_(chosen, chosen)])


def inducing_factor(K: Array) -> CholeskyFactor:
    """Return the Cholesky factor of the inducing rows' `K`, which it overwrites."""
    diag = K.diagonal()  # where it is 0, so is the row, and the feature stays 0
    K.flat[:: len(K) + 1] = np.where(diag > 0, diag * (1 + JITTER), 1.0)
    return CholeskyFactor.of(cholesky(K))


@dataclass(slots=True)
class SparseGP(IncrementalGP):
    """Approximate posterior, as a `WeightPosterior` on the features of inducing `rows`.

    `factor` is the Cholesky factor `L` of their kernel matrix. A new row may be
    admitted to them, and then brings a feature that is 0 at all earlier rows. Otherwise
    its Nyström residual is added to its noise.
    """

    rows: Rows
    factor: CholeskyFactor
    weights: WeightPosterior
    admission: Admission
    #: Maps a row's first features and its targets to its prediction error, under the
    #: mean as it was when the inducing rows were chosen. So admission ignores the
    #: batching.
    anchor: Array
    gain_lost: float = 0.0  # the information gain that the weights do not hold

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
        weights = weights.flushed().without_residuals()
        mixed = mixture(weights.couplings[1], centre)
        anchor = np.r_[-weights.coefficients(mixed), mixed]
        lost = information_gain - weights.information_gain
        return cls(rows, factor, weights, admission, anchor, lost)

    def _fitted(self, features: Array) -> Array:
        """Return the features' part of the prediction errors, by `anchor`."""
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

    def predict(self, kernel: PreparedKernel, rows: Rows, diag: Array) -> Prediction:
        V = whitened_kernel(kernel, rows, self.rows, self.factor)
        fits, S, T = self.weights.predict(V)
        variance = diag - squared_norms(V) + squared_norms(S) - squared_norms(T)
        return Prediction(fits, variance, (V, S, T))

    def dual(self, mixture: Array) -> tuple[Rows, Array]:
        return self.rows, self.factor.weights(self.weights.coefficients(mixture))

    def predictor(self, n_rows: int) -> Predict:
        if n_rows < 3 * len(self.rows) or len(self.rows) < 256:
            return self.predict
        alphas = np.array([self.dual(target)[1] for target in np.eye(N_TARGETS)])
        root = self.weights.flushed().explained()
        root = blas.dtrsm(1.0, self.factor.dense().T, root.T, overwrite_b=1)

        def predict(kernel: PreparedKernel, rows: Rows, diag: Array) -> Prediction:
            """Halve the cost of a row: the data explain ``|k(x) root|²`` of `diag`."""
            K = kernel.gram(self.rows, rows)
            fits = product(alphas, K).T
            explained = blas.dtrmm(1.0, root, K.T, side=1, overwrite_b=1)
            return Prediction(fits, diag - squared_norms(explained), None)

        return predict

    def window(self, prediction: Prediction, prior: Array) -> _SparseCovariance:
        return _SparseCovariance(self, prediction, prior)

    def extend(self, kernel: PreparedKernel, batch: Batch) -> tuple[IncrementalGP, int]:
        gp, n, n_rows = self, 0, len(batch.noise)
        most = min(self.admission.limit, len(self.rows) + n_rows)
        design = np.zeros((n_rows, most + N_TARGETS), order="F")
        noise = np.empty(n_rows)
        while n < n_rows and not gp.admission.is_full:
            gp, features, their_noise = gp._admitting(kernel, batch[n : n + _JUDGED])
            i = slice(n, n := n + len(features))
            design[i, : len(gp.rows)], noise[i] = features, their_noise
        design = design[:n, : len(gp.rows) + N_TARGETS]
        design[:, -N_TARGETS:] = batch.targets[:n]
        design /= np.sqrt(noise[:n, None])
        gp.weights = self.weights.added(design)
        del design
        if gp.admission.is_full:
            gp = gp.pruned(kernel, batch.centres[n - 1])
        return gp, n

    def _admitting(
        self, kernel: PreparedKernel, batch: Batch
    ) -> tuple[SparseGP, Array, Array]:
        """Add inducing rows up to the limit, and leave the weights as they were.

        Also return the features and the noise variances of the rows that were judged.
        """
        rows, size, admission = batch.rows, len(self.rows), self.admission
        diag, latent = kernel.diag(rows), kernel.latent_diag(rows)
        given = np.maximum(batch.noise, JITTER * diag)
        noise = given + (diag - latent)
        most = min(admission.limit, size + len(rows))
        V = np.zeros((len(rows), most), order="F")
        V[:, :size] = whitened_kernel(kernel, rows, self.rows, self.factor)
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
        gp = replace(self, admission=admission, gain_lost=lost)
        if admitted:
            gp.rows = self.rows.extended(rows[admitted])
            gp.factor = self.factor.extended(
                *np.hsplit(V[admitted, :size], [len(self.rows)])
            )
        return gp, V[:n, :size], noise

    def pruned(self, kernel: PreparedKernel, centre: float) -> SparseGP:
        """Keep only `budget` of the inducing rows."""
        weights = self.weights.flushed()
        alpha = self.dual(mixture(self.coupling, centre))[1]
        signal = _precisions(self.factor, weights) * kernel.diag(self.rows)
        chosen, factor = choose_inducing(
            kernel.gram(self.rows, self.rows), alpha, signal, self.admission.budget
        )
        weights = weights.restricted(factor.whiten(self.factor.dense()[chosen].T))
        admission = replace(self.admission, size=len(chosen))
        return self.of(
            self.rows[chosen], factor, weights, admission, centre, self.information_gain
        )

    def rescaled(self, kernel: PreparedKernel, factor: float) -> IncrementalGP | None:
        weights = self.weights.flushed().rescaled(factor)
        if 2 * weights.information_gain * FORGOTTEN < 1:
            return None
        # As if each row had lost the same, log(1 + variance / noise) / 2.
        half = self.admission.n_rows / 2
        lost = half * math.log1p(math.expm1(max(self.gain_lost, 0.0) / half) / factor)
        admission = self.admission.rescaled(factor)
        return replace(self, weights=weights, admission=admission, gain_lost=lost)


def _precisions(factor: CholeskyFactor, weights: WeightPosterior) -> Array:
    """Return the data's part of the precision of the value at each inducing row."""
    inverse = lapack.dtrtri(factor.dense().T, overwrite_c=1)[0].T
    prior = squared_norms(inverse.T)
    upper = weights.factor.dense().T
    root = blas.dtrmm(1.0, upper, inverse.T, side=1, trans_a=1, overwrite_b=1)
    return np.maximum(squared_norms(root) - prior, 0.0)


def _novelty(left: Array, diag: Array, noise: Array) -> Array:
    """Return the Nyström residual `left` over the noise, and 0 for a duplicate."""
    return np.where(left > _DUPLICATE * diag, left / noise, 0.0)


class _SparseCovariance(LocalCovariance):
    """A `LocalCovariance` that admits the same rows as its `SparseGP` will."""

    def __init__(self, gp: SparseGP, prediction: Prediction, prior: Array) -> None:
        V, S, T = prediction.basis
        self.left = LocalCovariance(prior - inner(V, V))  # the Nyström residual
        super().__init__(self.left.matrix + inner(S, S) - inner(T, T))
        self.diag, self.admission = prior.diagonal(), gp.admission
        self.fitted, self.mixture = gp._fitted(V), gp.anchor[-N_TARGETS:]

    def observe(
        self, row: int, targets: Sequence[float], noise: float, std: float
    ) -> Array | None:
        diag, left = self.diag[row : row + 1], self.left.variance(row)
        novelty = _novelty(np.array([left]), diag, np.array([noise]))
        residual = self.fitted[row : row + 1] + self.mixture.dot(targets)
        self.admission, _, is_admitted = self.admission.next(novelty, residual)
        if self.admission.is_full:
            return None
        if is_admitted:
            self.left.observe(row, targets, 0.0, np.sqrt(left + JITTER * diag.item()))
        return self.subtract((self.row(row) - self.left.row(row)) / std)
