"""Fitting a kernel, its amplitude and the noise by maximum marginal likelihood."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.linalg import cho_solve, lapack
from sklearn.gaussian_process.kernels import Kernel

from ..._utils.linalg import cholesky, inner, product, squared_norms
from ..._utils.typing import Array
from ...gp._batch import TrainingSet
from ...kernels import CNTK, NTK
from ...kernels._ntk import by_log_scale

#: The rows in the sample; fewer if the kernel's gradient would have more entries.
N_ROWS, _GRADIENT = 1500, 2e7
# The log length of a typical row, beside a bias of 1, has this std about 0.
_RADIUS_STD = 2.0
# Early stopping is used with fewer rows a column than this, given enough rows in all.
_ROWS_A_COLUMN, _FEWEST = 10, 80
_NTK = NTK()._prepare(1)
#: The logs of the amplitude and of the noise: where they start, and their bounds.
_START, _BOUNDS = [0.0, -2.0], [(-12.0, 20.0), (-16.0, 10.0)]


class KernelFit(NamedTuple):
    """The fitted covariance ``amplitude * kernel``, and the noise variance."""

    kernel: Kernel
    amplitude: float
    noise: float


def fit_ntk(sample: TrainingSet, scales: Array, noise: float | None) -> KernelFit:
    """Fit an NTK with a length scale for each column, starting from `scales`.

    Many scales can overfit the sample. Then a first optimisation holds out a quarter of
    the rows, and the scales stay at its earliest step whose error on those is within a
    standard error of the best.
    """
    varies, typical = np.isfinite(scales), float(np.median(sample.weights))
    X = sample.rows()[:, varies] / scales[varies]
    shares = np.average(X.clip(-30, 30) ** 2, 0, sample.weights).clip(1e-3)

    def factors(theta: Array) -> Array:
        """`theta` has the log of the radius, and then of each column's relevance."""
        relevance = np.exp(theta[1:])
        return relevance * math.exp(theta[0]) / math.sqrt(shares @ relevance**2 or 1.0)

    def objective(i: Array) -> _Objective:
        def matrix(theta: Array) -> tuple[Array, Callable[[Array], Array]]:
            rows = _NTK.embed(X[i] * factors(theta))

            def chain(by_matrix: Array) -> Array:
                by_log = by_log_scale(by_matrix, rows.vectors, rows.vectors, _NTK.depth)
                parts = shares * factors(theta) ** 2 / math.exp(2 * theta[0])
                return np.r_[by_log.sum(), by_log - by_log.sum() * parts]

            return _NTK.gram(rows), chain

        return _Objective(sample.take(i), matrix, None, noise, typical, _penalty)

    bounds = np.tile([-12.0, 12.0], (1 + X.shape[1], 1))
    x, n_steps = np.r_[_START, np.zeros(len(bounds))], 35
    if _FEWEST <= len(X) < _ROWS_A_COLUMN * X.shape[1]:
        is_fitted = np.random.default_rng(0).permutation(len(X)) >= len(X) // 4
        first, path = objective(is_fitted), []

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
        first.optimised(x, bounds, n_steps, check)
        x, n_steps = path[np.argmax(_excesses(path) <= 1)][0], 12
        bounds[1:] = x[3:, None]
    whole = objective(np.ones(len(X), dtype=bool))
    x = whole.optimised(x, bounds, n_steps)
    lengths = np.full(len(scales), 1e300)
    lengths[varies] = scales[varies] / factors(x[2:])
    return KernelFit(NTK(length_scale=lengths, bias_bounds="fixed"), *whole.sizes(x))


def _excesses(path: list[tuple[Array, Array]]) -> Array:
    """Return how many standard errors each step's errors are above the best one's."""
    errors = np.array([step[1] for step in path])
    gaps = errors - errors[errors.sum(axis=1).argmin()]
    return gaps.sum(axis=1) / (np.sqrt(squared_norms(gaps)) + 1e-300)


def _penalty(theta: Array) -> tuple[float, Array]:
    """Return a hyperprior's penalty, heavy-tailed in the relevances, and gradient."""
    z, roots = theta[0] / _RADIUS_STD, np.hypot(theta[1:], 1.0)
    return z * z / 2 + roots.sum(), np.r_[z / _RADIUS_STD, theta[1:] / roots]


def fit_kernel(sample: TrainingSet, kernel: Kernel, noise: float | None) -> KernelFit:
    """Fit a kernel's free parameters; and, unless the noise is given, its amplitude.

    Those of a kernel with a CNTK stay, since each step would take as long as the fit.
    """
    parts = [kernel, *kernel.get_params().values()]
    is_fixed = not kernel.n_dims or any(isinstance(part, CNTK) for part in parts)
    if is_fixed and noise is not None:
        return KernelFit(kernel, 1.0, noise)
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

    objective = _Objective(
        sample, matrix, None if noise is None else 1.0, noise, typical
    )
    if is_fixed:
        x = objective.optimised(np.array(_START), np.zeros((0, 2)), 40)
    else:
        x = objective.optimised(np.r_[_START, kernel.theta], kernel.bounds, 40)
        kernel = kernel.clone_with_theta(x[2:])
    amplitude, noise = objective.sizes(x)
    return KernelFit(kernel, amplitude / size, noise)


@dataclass
class _Objective:
    """The penalised negative log marginal likelihood of a sample of rows.

    Its argument has the logs of the amplitude and of the noise, and then the kernel's
    parameters `theta`. With `C` the rows' covariance and ``A = C^-1 Y``, each
    derivative is ``1/2 tr((n_outputs C^-1 - A A') dC)`` (Rasmussen and Williams 2006,
    5.9).
    """

    sample: TrainingSet
    #: Maps `theta` to the kernel matrix, and to a function that turns a gradient by
    #: that matrix into one by `theta`.
    matrix: Callable[[Array], tuple[Array, Callable[[Array], Array]]]
    amplitude: float | None  # None, here and below, if it is to be fitted
    noise: float | None
    typical: float  # the weight of a typical row, to which the fitted log noise refers
    penalty: Callable[[Array], tuple[float, Array]] = lambda theta: (0.0, 0 * theta)

    def __post_init__(self) -> None:
        self.unit = float(np.mean(self.sample.Y**2)) or 1.0

    def sizes(self, x: Array) -> tuple[float, float]:
        """Return the amplitude and the noise."""
        amplitude, noise = (np.exp(x[:2]) * self.unit).tolist()
        noise = noise * self.typical if self.noise is None else self.noise
        return self.amplitude or amplitude, noise

    def factor(self, K: Array, noise: float) -> Array:
        return cholesky(K.copy(), noise / self.sample.weights + 1e-12 * K.diagonal())

    def loss(self, x: Array) -> tuple[float, Array]:
        """Return the value and the gradient."""
        (amplitude, noise), Y = self.sizes(x), self.sample.Y
        K, chain = self.matrix(x[2:])
        K *= amplitude
        try:
            factor = self.factor(K, noise)
        except ValueError:
            return 1e12, 0 * x
        value, slopes = self.penalty(x[2:])
        value += Y.shape[1] * np.log(factor.diagonal()).sum()
        upper = lapack.dpotri(factor.T, overwrite_c=1)[0]
        inverse = np.add(upper, np.triu(upper, 1).T, order="C")
        A = product(inverse, Y)
        by_C = 0.5 * (Y.shape[1] * inverse - inner(A, A))
        by_amplitude = np.einsum("ij,ij", by_C, K) * (self.amplitude is None)
        variances = noise / self.sample.weights
        by_noise = by_C.diagonal() @ variances * (self.noise is None)
        gradient = np.r_[by_amplitude, by_noise, slopes + amplitude * chain(by_C)]
        return value + 0.5 * np.sum(A * Y), gradient

    def optimised(
        self,
        start: Array,
        bounds: Array,
        n_steps: int,
        callback: Callable[[Array], None] | None = None,
    ) -> Array:
        """Minimise by L-BFGS. A small sample is cheap, and gets more steps."""
        unit = 4 * self.sample.Y.size**0.5  # so that the first step is a modest one
        n_steps *= 4 if len(self.sample) < 500 else 1
        return optimize.minimize(
            lambda x: tuple(part / unit for part in self.loss(x)),
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=np.vstack([_BOUNDS, bounds]),
            callback=callback,
            options={"maxfun": n_steps, "ftol": 1e-6},
        ).x
