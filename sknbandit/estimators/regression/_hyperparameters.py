"""Fitting a user's kernel, its amplitude and the noise by marginal likelihood."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize
from sklearn.gaussian_process.kernels import Kernel

from ..._utils.typing import Array
from ...gp._evidence import negative_evidence
from ...gp._training_set import TrainingSet
from ...kernels import CNTK

# The most entries of the kernel's gradient, which limits the rows to 1,000 or fewer.
_GRADIENT = 2e7
# The logs of the amplitude and of a noise: where they start, and their bounds.
_START, _BOUNDS = np.array([0.0, -2.0]), np.array([(-12.0, 20.0), (-16.0, 10.0)])


class KernelFit(NamedTuple):
    """The fitted covariance ``amplitude * kernel``, and the noise variances."""

    kernel: Kernel
    amplitude: float
    noises: Array


def fit_kernel(table: TrainingSet, kernel: Kernel, noises: Array | int) -> KernelFit:
    """Fit a kernel's free parameters to the first rows of a shuffled table.

    `noises` are the noise variances if they are known. Otherwise it is their number,
    and they are fitted along with the amplitude. The parameters of a kernel with a CNTK
    stay, since each step would take as long as the whole fit.
    """
    parts = [kernel, *kernel.get_params().values()]
    is_fixed = not kernel.n_dims or any(isinstance(part, CNTK) for part in parts)
    if is_fixed and not isinstance(noises, int):
        return KernelFit(kernel, 1.0, noises)
    n_dims = 0 if is_fixed else kernel.n_dims
    sample = table.take(slice(math.isqrt(int(_GRADIENT / max(n_dims, 20)))))
    X, unit = sample.rows(), float(np.mean(sample.Y**2)) or 1.0
    fixed = kernel(X) if is_fixed else None
    size = float(kernel.diag(X).mean()) or 1.0
    counts = [1, noises] if isinstance(noises, int) else [0, 0]

    def model(x: Array) -> KernelFit:
        """`x` has the kernel's `theta`, and then any log amplitude and log noises."""
        fitted = kernel if is_fixed else kernel.clone_with_theta(x[:n_dims])
        if not isinstance(noises, int):
            return KernelFit(fitted, 1.0, noises)
        variances = unit * np.exp(x[n_dims:])
        return KernelFit(fitted, float(variances[0] / size), variances[1:])

    def loss(x: Array) -> tuple[float, Array]:
        """It is divided so that the first step of L-BFGS is a modest one."""
        fitted, amplitude, variances = model(x)
        if fixed is None:
            K, slopes = fitted(X, eval_gradient=True)
        else:
            K, slopes = fixed, np.empty((*fixed.shape, 0))
        try:
            value, by_K, by_noises = negative_evidence(
                amplitude * K, sample.Y, variances, sample.weights
            )
        except ValueError:
            return 1e12, 0 * x
        by_kernel = np.r_[np.einsum("ij,ijk->k", by_K, slopes), np.sum(by_K * K)]
        gradient = np.r_[amplitude * by_kernel, by_noises][: len(x)]
        return value / (4 * sample.Y.size**0.5), gradient / (4 * sample.Y.size**0.5)

    start = np.r_[kernel.theta[:n_dims], _START.repeat(counts)]
    bounds = np.r_[kernel.bounds.reshape(-1, 2)[:n_dims], _BOUNDS.repeat(counts, 0)]
    options = {"maxfun": 160 if len(sample) < 500 else 40, "ftol": 1e-6}
    found = optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return model(found.x)
