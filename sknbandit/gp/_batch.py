"""Gaussian process regression on a whole table: exact, or sparse past a budget.

The sparse one is the projected process (Rasmussen and Williams 2006, 8.3.4), with the
mean Nyström residual counted as noise. It is solved in weight space. One pass over the
rows builds its normal equations, so it needs no iterations and gives the variance too.

The kernel is taken without its amplitude, so all variances are relative to that.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._utils.forks import no_fork
from .._utils.linalg import cholesky, squared_norms
from .._utils.typing import Array
from ..kernels._prepared import PreparedKernel, Rows
from ._backend import CPU, Backend, factorise
from ._falkon import falkon
from ._training_set import TrainingSet

# The inducing rows double at most this many times, and stop if the error falls by less.
_DOUBLINGS, _GAIN = 3, 0.01
# The rows that measure that error; and the candidates for each new inducing row.
_N_CHECKS, _POOL = 4000, 24
_JITTER, _FLOAT32_JITTER = 1e-9, 1e-5
# From so many inducing rows on, conjugate gradients are faster than a direct solve.
_ITERATIVE_ROWS = 2000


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
    """Predicts from a `BatchPosterior`, whose arrays it holds on a backend's device."""

    def __init__(
        self, posterior: BatchPosterior, kernel: PreparedKernel, backend: Backend
    ) -> None:
        self.posterior, self.kernel, self.backend = posterior, kernel, backend
        self.centres = kernel.embed(posterior.centres)
        self.dual = backend.array(posterior.dual)

    @functools.cached_property
    def factors(self) -> list[Any]:
        return [self.backend.array(f) for f in self.posterior[2:] if f is not None]

    def _at(self, rows: Rows, spread: bool) -> tuple[Array, list[Any]]:
        """Return the mean and, with `spread`, `V` and any `W`."""
        backend = self.backend
        K = backend.gram(self.kernel, rows, self.centres)
        mean = backend.numpy(backend.product(K, self.dual))
        parts: list[Any] = []
        for factor in self.factors if spread else ():
            parts.append(backend.whiten(factor, parts[-1] * 1.0 if parts else K))
        return mean, parts

    def moments(self, X: Array, *, spread: bool) -> tuple[Array, Array]:
        """Return the mean and, with `spread`, the variance from `V` and from `W`."""
        rows, variance = self.kernel.embed(X), np.zeros((len(X), 2))
        mean, parts = self._at(rows, spread)
        for k, part in enumerate(parts):
            variance[:, k] = self.backend.numpy((part * part).sum(1))
        if parts:
            variance[:, 0] = self.kernel.diag(rows) - variance[:, 0]
        return mean, variance.clip(0)

    def joint(self, X: Array) -> tuple[Array, Array]:
        """Return the mean and the covariance."""
        backend, rows = self.backend, self.kernel.embed(X)
        mean, parts = self._at(rows, spread=True)
        covariance = backend.gram(self.kernel, rows)
        for sign, part in zip((-1.0, 1.0), parts, strict=False):
            covariance += sign * backend.product(part, part.T)
        return mean, backend.numpy(covariance)


class Solution(NamedTuple):
    """A posterior, with what the fit found of the targets' covariance `C`."""

    posterior: BatchPosterior
    misfits: Array  # ``y' C^-1 y`` of each output
    log_determinant: float  # of C
    checks: TrainingSet  # a sample of the rows
    residuals: Array  # what each would have had if it had been left out
    variances: Array  # of those residuals, without the noise

    def log_evidence(self, amplitudes: Array | float, n_rows: int) -> float:
        """Return the log marginal likelihood, summed over the outputs."""
        logs = self.log_determinant + n_rows * np.log(2 * np.pi * amplitudes)
        return -0.5 * float(np.sum(self.misfits / amplitudes + logs))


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
        misfit = backend.numpy((whitened * whitened).sum(1))
        dual = backend.numpy(backend.whiten(factor, whitened, transposed=True)).T.copy()
        factor = backend.numpy(factor)
        self.progress(len(table))

        # The inverse factor's last columns depend on the factor's last block alone.
        i = slice(-_N_CHECKS // 2, None)
        precisions = squared_norms(lapack.dtrtri(factor[i, i].T)[0])
        variances = (1 / precisions - noise / table.weights[i]).clip(0)
        left_out = table.take(i), dual[i] / precisions[:, None], variances
        log_det = 2 * np.log(factor.diagonal()).sum()
        return Solution(
            BatchPosterior(centres, dual, factor), misfit, log_det, *left_out
        )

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
            residuals = table.Y[pool] - self._means(solution.posterior, pool)
            errors = table.weights[pool] * squared_norms(residuals)
            # Sample without replacement, by the fourth power of the residuals.
            speeds = errors**2 / rng.standard_exponential(len(pool))
            chosen = table.distinct(np.r_[chosen, pool[np.argsort(-speeds)]], size)
            least = error
            del solution

    def _variances(
        self, posterior: BatchPosterior, checks: TrainingSet
    ) -> tuple[float, Array]:
        """Return the mean Nyström residual, and each row's noise with that added."""
        predictor = Predictor(posterior, self.kernel, self.backend)
        left = predictor.moments(checks.rows(slice(1000)), spread=True)[1][:, 0].mean()
        left += _JITTER * self.kernel.diag(predictor.centres).mean()
        return float(left), self.noise / self.table.weights + left

    def _means(self, posterior: BatchPosterior, i: Array) -> Array:
        """Return the latest posterior's mean at some of the rows."""
        predictor = Predictor(posterior, self.kernel, self.backend)
        return _moments(predictor, self.table.take(i), False)[0]

    def _projected(self, chosen: Array, checks: TrainingSet) -> tuple[Solution, float]:
        """Solve on `chosen` rows. Also return the leave-one-out error on `checks`."""
        table, kernel, backend = self.table, self.kernel, self.backend
        noise, centres = self.noise, table.rows(chosen)
        Z, m = kernel.embed(centres), len(centres)
        size = float(kernel.diag(Z).mean())
        factor = backend.cholesky(backend.gram(kernel, Z, Z), _JITTER * size)
        posterior = BatchPosterior(centres, np.zeros((m, 1)), backend.numpy(factor))
        left, variances = self._variances(posterior, checks)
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
        misfit = (1 / variances) @ table.Y**2 - backend.numpy((b * b).sum(1))
        for lower in inner, factor:
            b = backend.whiten(lower, b, transposed=True)
        dual = backend.numpy(b).T.copy()
        posterior = posterior._replace(dual=dual, inner=backend.numpy(inner))
        logs = (
            np.log(variances).sum() + 2 * np.log(backend.numpy(inner.diagonal())).sum()
        )

        predictor = Predictor(posterior, kernel, backend)
        mean, spread = _moments(predictor, checks, True)
        own = noise / checks.weights + left
        kept = (1 - spread[:, 1] / own).clip(1e-6)  # 1 - leverage
        residuals = (checks.Y - mean) / kept[:, None]
        squares = np.mean(residuals**2, axis=1)
        latent = spread[:, 0] + spread[:, 1] / kept
        solution = Solution(posterior, misfit, logs, checks, residuals, latent)
        return solution, float(np.average(squares, weights=checks.weights))


def _moments(predictor: Predictor, table: TrainingSet, spread: bool) -> list[Array]:
    blocks = (predictor.moments(table.rows(i), spread=spread) for i in table.blocks())
    return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]


@dataclass
class MeanSolver(BatchSolver):
    """A `BatchSolver` that is faster with many inducing rows, but gives the mean alone.

    It keeps the kernel between all rows and the inducing rows in float32, if that has
    at most `room` entries, and solves by conjugate gradients with Falkon's
    preconditioner (Rudi, Carratino and Rosasco 2017).
    """

    room: int = 0
    fitted: Array | None = None  # the latest mean at each row, if it is known

    def _means(self, posterior: BatchPosterior, i: Array) -> Array:
        return super()._means(posterior, i) if self.fitted is None else self.fitted[i]

    def _projected(self, chosen: Array, checks: TrainingSet) -> tuple[Solution, float]:
        table, kernel, self.fitted = self.table, self.kernel, None
        if len(chosen) < _ITERATIVE_ROWS or len(chosen) * len(table) > self.room:
            return super()._projected(chosen, checks)
        Z = kernel.embed(centres := table.rows(chosen))
        factor = cholesky(kernel.gram(Z, Z), _FLOAT32_JITTER * kernel.diag(Z).mean())
        posterior = BatchPosterior(centres, np.zeros((len(Z), 1)), factor)
        variances = self._variances(posterior, checks)[1]
        K = np.empty((len(table), len(Z)), np.float32)
        for i in table.blocks():
            K[i] = kernel.gram(kernel.embed(table.rows(i)), Z)
            self.progress(i.stop - i.start)

        # A second copy of each output holds out the checks, in place of leave-one-out.
        n_outputs = table.Y.shape[1]
        precisions = np.tile(1 / variances, (2 * n_outputs, 1))
        precisions[n_outputs:, np.isin(table.index, checks.index)] = 0.0
        targets = np.tile(table.Y.T, (2, 1))
        duals, log_det = falkon(K, factor, precisions, targets)
        posterior = posterior._replace(dual=duals[:n_outputs].T.copy())
        self.fitted = K @ posterior.dual.astype(np.float32)
        del K
        held_out = posterior._replace(dual=duals[n_outputs:].T.copy())
        predictor = Predictor(held_out, kernel, self.backend)
        residuals = checks.Y - _moments(predictor, checks, False)[0]
        misfits = (1 / variances) @ (table.Y * (table.Y - self.fitted))
        log_det += np.log(variances).sum()
        unknown = np.full(len(checks), np.nan)
        solution = Solution(posterior, misfits, log_det, checks, residuals, unknown)
        squares = np.mean(residuals**2, axis=1)
        return solution, float(np.average(squares, weights=checks.weights))


def get_backend(device: Any) -> Backend:
    """Return the backend for a `device` parameter. Only "cpu" needs no torch."""
    if isinstance(device, str) and device == "cpu":
        return CPU
    with no_fork:
        from ._torch import TorchBackend

    return TorchBackend(device)
