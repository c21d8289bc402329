"""The posterior of all rows: exactly, or through inducing rows.

Past the budget it is the projected process (Rasmussen and Williams 2006, 8.3.4), with
what the inducing rows leave of the kernel counted as noise. One pass over the rows
builds its normal equations, so it needs no iterations and gives the variance too. The
inducing rows double, by those that are predicted worst, until that no longer helps.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..._utils.linalg import squared_norms
from ..._utils.typing import Array
from ._algebra import Algebra
from ._posterior import Posterior, Predictor
from ._table import Table

# The inducing rows double so many times at most, and stop if the error falls by less.
_DOUBLINGS, _GAIN = 3, 0.01
# So many rows measure that error. New inducing rows come from so many times as many.
_N_CHECKS, _POOL = 4000, 24
_JITTER = 1e-9


class Solution(NamedTuple):
    posterior: Posterior
    misfit: float  # ``Y' C^-1 Y``, summed over the outputs
    log_determinant: float  # of C
    #: Gives some rows, and the residual of each had it been left out.
    left_out: Callable[[], tuple[Table, Array]]
    #: Gives the noise that goes with those residuals, at an amplitude.
    noise: Callable[[float], float]


def exact(table: Table, algebra: Algebra, noise: float) -> Solution:
    centres = table.rows()
    K = algebra.gram(algebra.kernel.embed(centres))
    factor = algebra.cholesky(K, noise / table.weights)
    whitened = algebra.whiten(factor, algebra.array(table.Y.T.copy()))
    misfit = float((whitened * whitened).sum())
    dual = algebra.numpy(algebra.whiten(factor, whitened, transposed=True)).T.copy()
    factor = algebra.numpy(factor)

    def left_out() -> tuple[Table, Array]:
        return table, dual / squared_norms(lapack.dtrtri(factor.T)[0])[:, None]

    posterior, logs = Posterior(centres, dual, factor, None), np.log(factor.diagonal())
    return Solution(posterior, misfit, 2 * logs.sum(), left_out, lambda a: a * noise)


def inducing(
    table: Table,
    algebra: Algebra,
    noise: float,
    budget: int,
    rng: np.random.Generator,
    progress: Callable[[int], object],
) -> Solution:
    order = rng.permutation(len(table))
    n_checks = min(_N_CHECKS, max(1 + len(table) // 5, len(table) - 4 * budget))
    checks, free = table.take(order[:n_checks]), order[n_checks:]
    size = -(-budget // 2**_DOUBLINGS)
    chosen, least = table.distinct(free, size), math.inf
    while True:
        solution, error = _projected(table, checks, chosen, algebra, noise, progress)
        n_more, size = min(size, budget - size), min(2 * size, budget)
        pool = rng.permutation(np.setdiff1d(free, chosen))[: _POOL * n_more]
        if not len(pool) or error > (1 - _GAIN) * least:
            return solution
        predictor, errors = Predictor(solution.posterior, algebra, spread=False), []
        for i in np.array_split(pool, 1 + len(pool) // 2048):
            residuals = table.Y[i] - predictor.moments(table.X[i], table.centre)[0]
            errors.append(table.weights[i] * squared_norms(residuals))
        # A race of exponential times draws them by the fourth power of their errors.
        speeds = np.concatenate(errors) ** 2 / rng.standard_exponential(len(pool))
        chosen = table.distinct(np.r_[chosen, pool[np.argsort(-speeds)]], size)
        least = error
        del solution, predictor


def _projected(
    table: Table,
    checks: Table,
    chosen: Array,
    algebra: Algebra,
    noise: float,
    progress: Callable[[int], object],
) -> tuple[Solution, float]:
    """Return the solution with some inducing rows, and its error on the `checks`."""
    kernel, centres = algebra.kernel, table.rows(chosen)
    Z, m = kernel.embed(centres), len(centres)
    size = float(kernel.diag(Z).mean())
    factor = algebra.cholesky(algebra.gram(Z, Z), np.full(m, _JITTER * size))
    posterior = Posterior(centres, np.zeros((m, 1)), algebra.numpy(factor), None)
    predictor = Predictor(posterior, algebra, spread=True)
    left = float(predictor.moments(checks.X[:1000], table.centre)[1][:, 0].mean())
    variances = noise / table.weights + left + _JITTER * size
    # To whiten the sums, and not each row, halves the work but squares the rounding.
    rounding = 1e-16 * m * size**2 / posterior.factor.diagonal().min() ** 2
    whitens_rows = rounding * np.sum(1 / variances) > 1e-3
    G = algebra.array(np.zeros((m, m)))
    b = algebra.array(np.zeros((table.Y.shape[1], m)))
    for i in table.blocks():
        K = algebra.gram(kernel.embed(table.rows(i)), Z)
        roots = variances[i, None] ** -0.5
        K = algebra.whiten(factor, K) if whitens_rows else K
        K *= algebra.array(roots)
        algebra.add_squares(G, K)
        b += algebra.product(algebra.array((table.Y[i] * roots).T), K)
        progress(len(roots))
    G = algebra.symmetric(G)
    if not whitens_rows:
        G = algebra.whiten(factor, algebra.whiten(factor, G).T)
        b = algebra.whiten(factor, b)
    inner = algebra.cholesky(G, np.ones(m))
    b = algebra.whiten(inner, b)
    misfit = float(squared_norms(table.Y) @ (1 / variances)) - float((b * b).sum())
    for triangle in inner, factor:
        b = algebra.whiten(triangle, b, transposed=True)
    dual = algebra.numpy(b).T.copy()
    posterior = posterior._replace(dual=dual, inner=algebra.numpy(inner))
    logs = np.log(variances).sum() + 2 * np.log(algebra.numpy(inner.diagonal())).sum()

    predictor = Predictor(posterior, algebra, spread=True)
    mean, spread = predictor.moments(checks.X, table.centre)
    own = noise / checks.weights + left + _JITTER * size
    kept = (1 - spread[:, 1] / own).clip(1e-6)
    residuals = (checks.Y - mean) / kept[:, None]
    squares = np.mean(residuals**2, axis=1)

    def shown(amplitude: float) -> float:
        excess = squares - amplitude * (spread[:, 0] + spread[:, 1] / kept)
        return max(excess.sum() / np.sum(1 / checks.weights), 0.01 * amplitude * noise)

    solution = Solution(posterior, misfit, logs, lambda: (checks, residuals), shown)
    return solution, float(np.average(squares, weights=checks.weights))
