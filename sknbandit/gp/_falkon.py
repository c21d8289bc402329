"""The mean of a sparse Gaussian process, by preconditioned conjugate gradients."""

from __future__ import annotations

import numpy as np
from scipy.linalg import blas, lapack

from .._utils.linalg import cholesky, whiten
from .._utils.typing import Array

# The iterations stop when a step improves the fit by less than this share of all steps.
_TOLERANCE, _MAX_ITERATIONS = 3e-5, 100


def falkon(
    K: Array, factor: Array, precisions: Array, targets: Array
) -> tuple[Array, float]:
    """Solve ``(K' D K + L L') a = K' D y`` for each row `y` of `targets`.

    `K` is the float32 kernel between the rows and the inducing rows, and `L` the
    Cholesky `factor` of that among the latter. `D` is diagonal, and holds the same row
    of `precisions`. The preconditioner takes the inducing rows for a sample of all
    (Rudi, Carratino and Rosasco 2017).

    Return each `a` as a row, and the preconditioner's estimate of
    ``log det(I + L^-1 K' D K L'^-1)``.
    """
    inner = lapack.dlauum(factor.T)[0].T  # the lower triangle of L' L
    inner *= precisions[0].sum() / len(factor)
    inner = cholesky(inner, 1.0)

    def backward(B: Array) -> Array:
        """Return ``B D K inv(L)'``."""
        weighted = (B * precisions).astype(np.float32)
        return whiten(factor, blas.sgemm(1.0, K.T, weighted.T).T.astype(float))

    def times_matrix(B: Array) -> Array:
        duals = whiten(factor, B.copy(), transposed=True).astype(np.float32)
        return B + backward(blas.sgemm(1.0, K.T, duals.T, trans_a=1).T)

    def preconditioned(B: Array) -> Array:
        return whiten(inner, whiten(inner, B.copy()), transposed=True)

    residual = backward(targets)
    weights, direction = np.zeros_like(residual), np.zeros_like(residual)
    size, gained = np.ones((len(targets), 1)), 0.0
    for _ in range(_MAX_ITERATIONS):
        step, before = preconditioned(residual), size
        size = np.sum(residual * step, axis=1, keepdims=True) + 1e-300
        direction = step + size / before * direction
        image = times_matrix(direction)
        length = size / (np.sum(direction * image, axis=1, keepdims=True) + 1e-300)
        weights += length * direction
        residual -= length * image
        gained += (gain := float(np.sum(length * size)))
        if gain <= _TOLERANCE * gained:
            break
    log_det = 2 * float(np.log(inner.diagonal()).sum())
    return whiten(factor, weights, transposed=True), log_det
