"""The marginal likelihood of a Gaussian process, and its gradient."""

from __future__ import annotations

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .._utils.linalg import cholesky, inner, product
from .._utils.typing import Array


def negative_evidence(
    K: Array, Y: Array, noises: Array, weights: Array
) -> tuple[float, Array, Array]:
    """Return the negative log marginal likelihood, but for a constant.

    Also return its gradients by the kernel matrix `K` and by the logs of the `noises`.
    There is one noise variance for all outputs, or one for each, and a row's is that
    over its weight. With `C` an output's covariance and ``a = C^-1 y``, the gradient by
    `C` is ``(C^-1 - a a') / 2`` (Rasmussen and Williams 2006, 5.9).
    """
    if len(noises) > 1:
        return _by_eigenvalues(K, Y, noises, weights)
    variances = noises / weights
    factor = cholesky(K.copy(), variances + 1e-12 * K.diagonal())
    value = Y.shape[1] * np.log(factor.diagonal()).sum()
    lower = lapack.dpotri(factor.T, overwrite_c=1)[0].T
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    A = product(inverse, Y)
    by_K = inner(-0.5 * A, A)
    by_K += 0.5 * Y.shape[1] * inverse
    return value + 0.5 * np.sum(A * Y), by_K, np.array([by_K.diagonal() @ variances])


def _by_eigenvalues(
    K: Array, Y: Array, noises: Array, weights: Array
) -> tuple[float, Array, Array]:
    """Do `negative_evidence` for several noises, with one eigendecomposition."""
    roots = np.sqrt(weights)[:, None]
    values, vectors = linalg.eigh(roots * K * roots.T, driver="evd")
    vectors *= roots
    variances = values.clip(1e-15 * values[-1])[:, None] + noises
    scores = product(vectors.T, Y)
    A = product(vectors, scores / variances)
    by_K = 0.5 * (inner(vectors * (1 / variances).sum(axis=1), vectors) - inner(A, A))
    by_noises = 0.5 * noises * ((1 - scores**2 / variances) / variances).sum(axis=0)
    return 0.5 * np.sum(np.log(variances) + scores**2 / variances), by_K, by_noises
