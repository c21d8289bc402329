"""Dense linear algebra, all of it on scipy's BLAS.

The wheels of numpy and scipy each bring a BLAS with its own pool of threads, which
spin for a while after each call. Code that alternates between the two leaves them
fighting for the cores. Triangular solves exist only in scipy, so the large
products are taken there as well.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import blas, lapack

from .typing import Array


def inner(A: Array, B: Array) -> Array:
    """Return ``A @ B.T``, in C order."""
    return product(A, B.T)


def product(A: Array, B: Array) -> Array:
    """Return ``A @ B``, in C order. Neither is copied if it is contiguous."""
    if not (A.size and B.size):
        return np.zeros((len(A), B.shape[1]))
    b, turn_b = (B, 1) if B.flags.f_contiguous else (B.T, 0)
    if len(A) == 1:
        return blas.dgemv(1.0, b, A[0], 0.0, None, 0, 1, 0, 1, turn_b)[None]
    a, turn_a = (A, 1) if A.flags.f_contiguous else (A.T, 0)
    out = np.empty((len(A), B.shape[1]))  # or the wrapper would fill it with zeros
    return blas.dgemm(1.0, b, a, 0.0, out.T, turn_b, turn_a, 1).T


def whiten(factor: Array, B: Array, *, transposed: bool = False) -> Array:
    """Return ``B @ inv(L).T``, or ``B @ inv(L)``, in the memory of `B` if possible.

    `L` is the lower triangle of the leading square of `factor`, which may be wider
    than it is long.
    """
    if not B.size:
        return B
    return lapack.dtrtrs(factor.T, B.T, trans=int(not transposed), overwrite_b=1)[0].T


def cholesky(A: Array) -> Array:
    """Return the lower Cholesky factor of `A`, in the memory of `A`."""
    if not A.size:
        return A
    upper, info = lapack.dpotrf(A.T, overwrite_a=1)
    if info or not np.isfinite(upper[-1, -1]):
        raise ValueError(
            "The kernel matrix of the rows is not positive definite. Increase sigma, "
            "scale the features, and check that the kernel is a valid covariance."
        )
    return upper.T


def square_root(covariance: Array) -> Array:
    """Return the symmetric root. Unlike eigenvectors, rounding barely moves it."""
    values, vectors = np.linalg.eigh(covariance)
    return inner(vectors * np.sqrt(values.clip(0)), vectors)


def squared_norms(A: Array) -> Array:
    """Return the squared length of each row."""
    if len(A) == 1 and A.size < 5000:  # a live round; BLAS starts no threads for it
        return A.dot(A[0])
    return np.einsum("ij,ij->i", A, A)


def distinct_rows(X: Array) -> tuple[Array, Array]:
    """Return where each distinct row first is, and which of them each row is."""
    rows = np.ascontiguousarray(X + 0.0).view(f"V{8 * X.shape[1]}").ravel()
    _, first, which = np.unique(rows, return_index=True, return_inverse=True)
    return first, which


def directions(X: Array, bias: float) -> tuple[Array, Array]:
    """Split each ``z = [x, bias]`` into a unit vector and a length.

    A zero `z` points along the bias, which is its limit as `bias` tends to 0.
    """
    Z = np.empty((len(X), X.shape[1] + 1))
    lengths = np.hypot(np.sqrt(np.einsum("ij,ij->i", X, X)), bias)
    low, high = lengths.tolist() * 2 if len(X) == 1 else (lengths.min(), lengths.max())
    if low > 1e-100 and high < 1e100:
        np.multiply(X, 1.0 / lengths[:, None], out=Z[:, :-1])
        Z[:, -1] = bias / lengths
        return Z, lengths
    Z[:, :-1], Z[:, -1] = X, bias
    peaks = np.abs(Z).max(axis=1)  # the squares would overflow or vanish
    Z /= np.where(peaks > 0, peaks, 1.0)[:, None]
    Z[peaks == 0, -1] = 1.0
    lengths = np.sqrt(squared_norms(Z))
    Z /= lengths[:, None]
    return Z, lengths * np.minimum(peaks, 1e300)


# MERGED Work in parts of a bounded size.


def batches(n: int, size: int) -> list[slice]:
    """Do sklearn's `gen_batches`, whose checks would take a third of a live round."""
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]
