"""Gaussian process regression on a whole table: exact, or sparse past a budget.

The sparse one is the projected process (Rasmussen and Williams 2006, 8.3.4), with the
mean Nyström residual counted as noise. It is solved in weight space. One pass over the
rows builds its normal equations, so it needs no iterations and gives the variance too.

The kernel is taken without its amplitude, so all variances are relative to that.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._utils.forks import no_fork
from .._utils.linalg import batches, distinct_rows, squared_norms
from .._utils.samples import without_duplicates
from .._utils.typing import Array
from ..data._constant import constant_columns
from ..kernels._prepared import PreparedKernel, Rows
from ._backend import CPU, Backend, factorise

#: Rows are processed this many at a time, which bounds the memory.
BLOCK = 2048
#: So many equal rows count as independent repeats. Fewer are merged as duplicates.
MANY = 5
# For a column's moments, values are winsorised this many interquartile ranges out.
_FENCE = 50
# The inducing rows double at most this many times, and stop if the error falls by less.
_DOUBLINGS, _GAIN = 3, 0.01
# The rows that measure that error; and the candidates for each new inducing row.
_N_CHECKS, _POOL = 4000, 24
_JITTER = 1e-9


def _centred(X: Array, centre: Array) -> Array:
    return np.subtract(X, centre, dtype=float, order="C")


@dataclass(frozen=True)
class TrainingSet:
    """Weighted training rows. They are centred on demand, to avoid a full copy."""

    X: Array  # as it was given
    Y: Array  # standardised, a column for each output
    weights: Array
    centre: Array

    def __len__(self) -> int:
        return len(self.Y)

    def rows(self, i: Array | slice = slice(None)) -> Array:
        return _centred(self.X[i], self.centre)

    def take(self, i: Array) -> TrainingSet:
        return TrainingSet(self.X[i], self.Y[i], self.weights[i], self.centre)

    def blocks(self) -> list[slice]:
        return batches(len(self), BLOCK)

    def merged(self) -> TrainingSet:
        """Merge a row's few copies with equal targets, and add up their weights."""
        kept, places = without_duplicates(self.rows(), self.Y, MANY)
        return replace(self.take(kept), weights=np.bincount(places, self.weights))

    def distinct(self, i: Array, n: int) -> Array:
        """Return the first `n` distinct rows among the first ``4 n`` of `i`."""
        return i[np.sort(distinct_rows(self.rows(i[: 4 * n]))[0])[:n]]

    def moments(self) -> tuple[Array, Array]:
        """Return each column's mean and scale; that of a constant one is infinite.

        The scale is the std, or more where the fourth moment shows that few rows make
        it up. So a rare flag, or a pixel at the edge, does not rule the kernel.
        """
        low, high = self.X.min(axis=0).astype(float), self.X.max(axis=0).astype(float)
        sample = self.X[:: 1 + len(self) // BLOCK]
        first, third = np.quantile(sample, [0.25, 0.75], axis=0)
        reach = np.where(third > first, _FENCE * (third - first), np.inf)
        inliers = np.vstack([sample, low, high])
        low, high = np.maximum(low, first - reach), np.minimum(high, third + reach)
        inliers[(inliers < low) | (inliers > high)] = np.nan
        varies = ~constant_columns(inliers)
        width = np.where(varies, high - low, 1.0)
        shares = self.weights / self.weights.sum()

        def places(i: slice) -> Array:
            return ((self.X[i] - low) / width).clip(0, 1)

        mean = sum(shares[i] @ places(i) for i in self.blocks())
        second, fourth = np.zeros((2, len(low)))
        for i in self.blocks():
            squares = (places(i) - mean) ** 2
            second += shares[i] @ squares
            fourth += shares[i] @ squares**2
        scales = width * np.sqrt(np.maximum(second, np.sqrt(fourth / 3)))
        return low + width * mean, np.where(varies, scales, np.inf)


class BatchPosterior(NamedTuple):
    """The arrays of a fitted posterior, whose mean is ``K(X, centres) @ dual``.

    With ``V = K(X, centres) inv(factor).T``, the exact covariance is
    ``K(X, X) - V V'``. A sparse one adds ``W W'``, where ``W = V inv(inner).T``.
    """

    centres: Array  # all the training rows, or the inducing rows
    dual: Array
    factor: Array  # the Cholesky factor of their kernel matrix, with noise if exact
    inner: Array | None = None  # that of the weights' precision, if sparse


class Predictor:
    """Predicts from a `BatchPosterior`, whose arrays it holds on a backend's device.

    With `spread` it gives the uncertainty too, and otherwise only the mean.
    """

    def __init__(
        self,
        posterior: BatchPosterior,
        kernel: PreparedKernel,
        backend: Backend,
        *,
        spread: bool,
    ) -> None:
        self.kernel, self.backend = kernel, backend
        self.centres = kernel.embed(posterior.centres)
        self.dual = backend.array(posterior.dual)
        given = posterior[2:] if spread else ()
        self.factors = [backend.array(f) for f in given if f is not None]

    def _at(self, rows: Rows) -> tuple[Array, list[Any]]:
        """Return the mean, and `V` and `W` as far as there are factors."""
        backend = self.backend
        K = backend.gram(self.kernel, rows, self.centres)
        mean = backend.numpy(backend.product(K, self.dual))
        parts: list[Any] = []
        for factor in self.factors:
            parts.append(backend.whiten(factor, parts[-1] * 1.0 if parts else K))
        return mean, parts

    def moments(self, X: Array, centre: Array) -> tuple[Array, Array]:
        """Return the mean, and in two columns the variance from `V` and from `W`."""
        mean, variance = np.empty((len(X), self.dual.shape[1])), np.zeros((len(X), 2))
        for i in batches(len(X), BLOCK):
            rows = self.kernel.embed(_centred(X[i], centre))
            mean[i], parts = self._at(rows)
            for k, part in enumerate(parts):
                variance[i, k] = self.backend.numpy((part * part).sum(1))
            if parts:
                variance[i, 0] = self.kernel.diag(rows) - variance[i, 0]
        return mean, variance.clip(0)

    def joint(self, X: Array, centre: Array) -> tuple[Array, Array]:
        """Return the mean and the covariance."""
        backend, rows = self.backend, self.kernel.embed(_centred(X, centre))
        mean, parts = self._at(rows)
        covariance = backend.gram(self.kernel, rows)
        for sign, part in zip((-1.0, 1.0), parts, strict=False):
            covariance += sign * backend.product(part, part.T)
        return mean, backend.numpy(covariance)


class Solution(NamedTuple):
    """A posterior, with what the fit found of the targets' covariance `C`."""

    posterior: BatchPosterior
    misfit: float  # ``Y' C^-1 Y``, summed over the outputs
    log_determinant: float  # of C
    #: Gives some rows, and their leave-one-out residuals.
    left_out: Callable[[], tuple[TrainingSet, Array]]
    #: Maps the kernel's amplitude to the noise variance that explains those residuals.
    noise: Callable[[float], float]


@dataclass
class BatchSolver:
    """Conditions a Gaussian process on a `TrainingSet`."""

    table: TrainingSet
    kernel: PreparedKernel
    backend: Backend
    noise: float  # the variance of a row of weight 1
    progress: Callable[[int], object]  # is told of the rows that have been processed

    def exact(self) -> Solution:
        """Solve by Algorithm 2.1 of Rasmussen and Williams (2006)."""
        table, backend, noise = self.table, self.backend, self.noise
        centres = table.rows()
        K = backend.gram(self.kernel, self.kernel.embed(centres))
        targets = backend.array(table.Y.T.copy())
        factor, whitened = factorise(K, noise / table.weights, targets, backend)
        misfit = float((whitened * whitened).sum())
        dual = backend.numpy(backend.whiten(factor, whitened, transposed=True)).T.copy()
        factor = backend.numpy(factor)
        self.progress(len(table))

        def left_out() -> tuple[TrainingSet, Array]:
            return table, dual / squared_norms(lapack.dtrtri(factor.T)[0])[:, None]

        posterior = BatchPosterior(centres, dual, factor)
        log_det = 2 * np.log(factor.diagonal()).sum()
        return Solution(posterior, misfit, log_det, left_out, lambda a: a * noise)

    def sparse(self, budget: int, rng: np.random.Generator) -> Solution:
        """Double the inducing rows, by badly predicted ones, while that helps."""
        table = self.table
        order = rng.permutation(len(table))
        n_checks = min(_N_CHECKS, max(1 + len(table) // 5, len(table) - 4 * budget))
        checks, free = table.take(order[:n_checks]), order[n_checks:]
        size = -(-budget // 2**_DOUBLINGS)
        chosen, least = table.distinct(free, size), math.inf
        while True:
            solution, error = self._projected(chosen, checks)
            n_more, size = min(size, budget - size), min(2 * size, budget)
            pool = rng.permutation(np.setdiff1d(free, chosen))[: _POOL * n_more]
            if not len(pool) or error > (1 - _GAIN) * least:
                return solution
            predictor = Predictor(
                solution.posterior, self.kernel, self.backend, spread=False
            )
            errors = []
            for i in np.array_split(pool, 1 + len(pool) // 2048):
                residuals = table.Y[i] - predictor.moments(table.X[i], table.centre)[0]
                errors.append(table.weights[i] * squared_norms(residuals))
            # Sample without replacement, by the fourth power of the residuals.
            speeds = np.concatenate(errors) ** 2 / rng.standard_exponential(len(pool))
            chosen = table.distinct(np.r_[chosen, pool[np.argsort(-speeds)]], size)
            least = error
            del solution, predictor

    def _projected(self, chosen: Array, checks: TrainingSet) -> tuple[Solution, float]:
        """Solve on `chosen` rows. Also return the leave-one-out error on `checks`."""
        table, kernel, backend = self.table, self.kernel, self.backend
        noise, centres = self.noise, table.rows(chosen)
        Z, m = kernel.embed(centres), len(centres)
        size = float(kernel.diag(Z).mean())
        factor = backend.cholesky(backend.gram(kernel, Z, Z), _JITTER * size)
        posterior = BatchPosterior(centres, np.zeros((m, 1)), backend.numpy(factor))
        predictor = Predictor(posterior, kernel, backend, spread=True)
        left = float(predictor.moments(checks.X[:1000], table.centre)[1][:, 0].mean())
        variances = noise / table.weights + left + _JITTER * size
        # Whitening the sums, not each row, halves the work but squares the rounding.
        rounding = 1e-16 * m * size**2 / posterior.factor.diagonal().min() ** 2
        whitens_rows = rounding * np.sum(1 / variances) > 1e-3
        G = backend.array(np.zeros((m, m)))
        b = backend.array(np.zeros((table.Y.shape[1], m)))
        for i in table.blocks():
            K = backend.gram(kernel, kernel.embed(table.rows(i)), Z)
            roots = variances[i, None] ** -0.5
            K = backend.whiten(factor, K) if whitens_rows else K
            K *= backend.array(roots)
            backend.add_squares(G, K)
            b += backend.product(backend.array((table.Y[i] * roots).T), K)
            self.progress(len(roots))
        G = backend.symmetric(G)
        if not whitens_rows:
            G = backend.whiten(factor, backend.whiten(factor, G).T)
            b = backend.whiten(factor, b)
        inner, b = factorise(G, 1.0, b, backend)
        misfit = float(squared_norms(table.Y) @ (1 / variances)) - float((b * b).sum())
        for lower in inner, factor:
            b = backend.whiten(lower, b, transposed=True)
        dual = backend.numpy(b).T.copy()
        posterior = posterior._replace(dual=dual, inner=backend.numpy(inner))
        logs = (
            np.log(variances).sum() + 2 * np.log(backend.numpy(inner.diagonal())).sum()
        )

        predictor = Predictor(posterior, kernel, backend, spread=True)
        mean, spread = predictor.moments(checks.X, table.centre)
        own = noise / checks.weights + left + _JITTER * size
        kept = (1 - spread[:, 1] / own).clip(1e-6)  # 1 - leverage
        residuals = (checks.Y - mean) / kept[:, None]
        squares = np.mean(residuals**2, axis=1)

        def implied_noise(amplitude: float) -> float:
            excess = squares - amplitude * (spread[:, 0] + spread[:, 1] / kept)
            return max(
                excess.sum() / np.sum(1 / checks.weights), 0.01 * amplitude * noise
            )

        solution = Solution(
            posterior, misfit, logs, lambda: (checks, residuals), implied_noise
        )
        return solution, float(np.average(squares, weights=checks.weights))


def get_backend(device: Any) -> Backend:
    """Return the backend for a `device` parameter. Only "cpu" needs no torch."""
    if isinstance(device, str) and device == "cpu":
        return CPU
    with no_fork:
        from ._torch import TorchBackend

    return TorchBackend(device)
