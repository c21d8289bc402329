"""The kernel, its amplitude and the noise, as a sample of rows shows them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve
from sklearn.gaussian_process.kernels import Kernel

from ..._utils.linalg import product, squared_norms
from ..._utils.typing import Array
from ...kernels import CNTK, NTK
from ...kernels._ntk import by_log_scale
from ._evidence import START, Evidence
from ._table import Table

#: So many rows are fitted to. Fewer if a kernel's gradient would have more numbers.
N_ROWS, _GRADIENT = 1500, 2e7
# The log length of a typical row, beside a bias of 1, has this std about 0.
_RADIUS_STD = 2.0
# Rows are left out if there are fewer than so many for each column, but at least so
# many.
_ROWS_A_COLUMN, _FEWEST = 10, 80
_NTK = NTK()._prepare(1)


class Prior(NamedTuple):
    kernel: Kernel
    amplitude: float
    noise: float


def with_scales(sample: Table, scales: Array, noise: float | None) -> Prior:
    """Fit an NTK with a length scale for each column, starting from `scales`.

    Many of them can fit a sample too well. Then a first climb leaves out a quarter of
    the rows, and the scales stay at its earliest step that predicts those within a
    standard error of its best.
    """
    varies, typical = np.isfinite(scales), float(np.median(sample.weights))
    X = sample.rows()[:, varies] / scales[varies]
    shares = np.average(X.clip(-30, 30) ** 2, 0, sample.weights).clip(1e-3)

    def factors(theta: Array) -> Array:
        """`theta` has the log of the radius, and then of each column's relevance."""
        relevance = np.exp(theta[1:])
        return relevance * math.exp(theta[0]) / math.sqrt(shares @ relevance**2 or 1.0)

    def evidence(i: Array) -> Evidence:
        def matrix(theta: Array) -> tuple[Array, Callable[[Array], Array]]:
            rows = _NTK.embed(X[i] * factors(theta))

            def chain(by_matrix: Array) -> Array:
                by_log = by_log_scale(by_matrix, rows.vectors, rows.vectors, _NTK.depth)
                parts = shares * factors(theta) ** 2 / math.exp(2 * theta[0])
                return np.r_[by_log.sum(), by_log - by_log.sum() * parts]

            return _NTK.gram(rows), chain

        return Evidence(sample.take(i), matrix, None, noise, typical, _penalty)

    bounds = np.tile([-12.0, 12.0], (1 + X.shape[1], 1))
    x, n_steps = np.r_[START, np.zeros(len(bounds))], 35
    if _FEWEST <= len(X) < _ROWS_A_COLUMN * X.shape[1]:
        is_fitted = np.random.default_rng(0).permutation(len(X)) >= len(X) // 4
        first, path = evidence(is_fitted), []

        def check(x: Array) -> None:
            (amplitude, noise), rows = first.sizes(x), _NTK.embed(X * factors(x[2:]))
            K = _NTK.gram(rows, rows[is_fitted])
            factor = first.factor(K[is_fitted], noise / amplitude)
            mean = product(K[~is_fitted], cho_solve((factor, True), first.sample.Y))
            errors = squared_norms(mean - sample.Y[~is_fitted])
            path.append((x.copy(), errors * sample.weights[~is_fitted]))
            if _excesses(path)[-1] > 3:
                raise StopIteration

        check(x)
        first.maximised(x, bounds, n_steps, check)
        x, n_steps = path[np.argmax(_excesses(path) <= 1)][0], 12
        bounds[1:] = x[3:, None]
    whole = evidence(np.ones(len(X), dtype=bool))
    x = whole.maximised(x, bounds, n_steps)
    lengths = np.full(len(scales), 1e300)
    lengths[varies] = scales[varies] / factors(x[2:])
    return Prior(NTK(length_scale=lengths, bias_bounds="fixed"), *whole.sizes(x))


def _excesses(path: list[tuple[Array, Array]]) -> Array:
    """Return how many standard errors each step's errors are above the best one's."""
    errors = np.array([step[1] for step in path])
    gaps = errors - errors[errors.sum(axis=1).argmin()]
    return gaps.sum(axis=1) / (np.sqrt(squared_norms(gaps)) + 1e-300)


def _penalty(theta: Array) -> tuple[float, Array]:
    """It takes some evidence to set a column apart, and little more to set it far."""
    z, roots = theta[0] / _RADIUS_STD, np.hypot(theta[1:], 1.0)
    return z * z / 2 + roots.sum(), np.r_[z / _RADIUS_STD, theta[1:] / roots]


def with_kernel(sample: Table, kernel: Kernel, noise: float | None) -> Prior:
    """Fit a kernel's free parameters; and, unless the noise is given, its amplitude.

    Those of a kernel with a CNTK stay, since each step would take as long as the fit.
    """
    parts = [kernel, *kernel.get_params().values()]
    is_fixed = not kernel.n_dims or any(isinstance(part, CNTK) for part in parts)
    if is_fixed and noise is not None:
        return Prior(kernel, 1.0, noise)
    most = math.isqrt(int(_GRADIENT / (20 if is_fixed else max(kernel.n_dims, 20))))
    sample = sample.take(np.random.default_rng(0).permutation(len(sample))[:most])
    X, typical = sample.rows(), float(np.median(sample.weights))
    fixed = kernel(X) if is_fixed else None
    size = 1.0 if noise is not None else float(kernel.diag(X).mean()) or 1.0

    def matrix(theta: Array) -> tuple[Array, Callable[[Array], Array]]:
        if fixed is not None:
            return fixed / size, lambda by_matrix: theta
        K, slopes = kernel.clone_with_theta(theta)(X, eval_gradient=True)
        return K / size, lambda by: np.einsum("ij,ijk->k", by, slopes) / size

    evidence = Evidence(sample, matrix, None if noise is None else 1.0, noise, typical)
    if is_fixed:
        x = evidence.maximised(np.array(START), np.zeros((0, 2)), 40)
    else:
        x = evidence.maximised(np.r_[START, kernel.theta], kernel.bounds, 40)
        kernel = kernel.clone_with_theta(x[2:])
    amplitude, noise = evidence.sizes(x)
    return Prior(kernel, amplitude / size, noise)
