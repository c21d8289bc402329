"""Dense linear algebra, all of it on scipy's BLAS.

The wheels of numpy and scipy each bring a BLAS with its own pool of threads, which
spin for a while after each call. Code that alternates between the two leaves them
fighting for the cores. Triangular solves exist only in scipy, so the large
products are taken there as well.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from .growing import append
from .typing import Array

# The rows in a panel of a `CholeskyFactor`.
_HEIGHT = 256
_LOWER = np.tri(_HEIGHT, dtype=np.bool_)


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


def cholesky(A: Array, diagonal: Array | float | None = None) -> Array:
    """Return the lower Cholesky factor of `A` plus a diagonal, in the memory of `A`."""
    if not A.size:
        return A
    if diagonal is not None:
        A.flat[:: len(A) + 1] += diagonal
    upper, info = lapack.dpotrf(A.T, overwrite_a=1)
    if info or not np.isfinite(upper[-1, -1]):
        raise ValueError(
            "The kernel matrix of the rows is not positive definite. Increase sigma, "
            "scale the features, and check that the kernel is a valid covariance."
        )
    return upper.T


def add_rows(factor: Array, rows: Array) -> Array:
    """Return a lower factor of ``L L' + rows' rows``, by QR, which squares nothing."""
    return lapack.dtpqrt(0, min(16, len(factor)), factor.T, rows)[0].T


def square_root(covariance: Array) -> Array:
    """Return the symmetric root. Unlike eigenvectors, rounding barely moves it."""
    values, vectors = np.linalg.eigh(covariance)
    return inner(vectors * np.sqrt(values.clip(0)), vectors)


def squared_norms(A: Array) -> Array:
    """Return the squared length of each row."""
    if len(A) == 1 and A.size < 5000:  # a single request; BLAS starts no threads for it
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


def batches(n: int, size: int) -> list[slice]:
    """Do sklearn's `gen_batches`, whose checks would take a third of a `select`."""
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


@dataclass(slots=True)
class CholeskyFactor:
    """Immutable lower Cholesky factor `L`, which is cheap to extend by more rows.

    It is stored as horizontal panels, without its zeros. A panel is a pair: the dense
    block left of the diagonal, and the triangular block on it, packed row by row. So an
    extended factor shares the memory of the old, and solving is mostly matrix products.
    """

    panels: tuple[tuple[Array, Array], ...] = ()
    size: int = 0

    @classmethod
    def of(cls, lower: Array) -> CholeskyFactor:
        return cls().extended(lower[:, :0], lower)

    def dense(self) -> Array:
        lower = np.zeros((self.size, self.size))
        for i, left, corner in self._placed():
            lower[i, i] = corner
            if i.start:
                lower[i, : i.start] = left
        return lower

    def square(self) -> Array:
        """Return ``L L'``, in its lower triangle alone."""
        flipped = np.ascontiguousarray(self.dense()[::-1, ::-1])
        flipped = lapack.dlauum(flipped.T, lower=1, overwrite_c=1)[0].T
        return np.ascontiguousarray(flipped[::-1, ::-1])

    def diagonal(self) -> Array:
        ends = np.arange(1, _HEIGHT + 1).cumsum() - 1
        return np.concatenate([[], *(p[ends[: _height(p)]] for _, p in self.panels)])

    def _placed(self) -> Iterator[tuple[slice, Array, Array]]:
        """Give each panel's rows, its left block, and its diagonal block unpacked."""
        for k, (left, packed) in enumerate(self.panels):
            corner = lapack.dtpttr(n := _height(packed), packed)[0].T
            yield slice(k * _HEIGHT, k * _HEIGHT + n), left, corner

    def extended(self, left: Array, corner: Array) -> CholeskyFactor:
        """Return ``[[L, 0], [left, corner]]``."""
        rows = np.concatenate([left, corner], 1) if self.size else corner
        panels, size = [*self.panels], self.size
        while len(rows):
            height = size % _HEIGHT
            start, n = size - height, min(len(rows), _HEIGHT - height)
            beside, own = rows[:n, :start], rows[:n, start : size + n]
            packed = (
                own[0] if n == 1 else own[_LOWER[height : height + n, : height + n]]
            )
            if height:
                before, their_packed = panels.pop()
                beside = append(before, beside) if start else before
                packed = append(their_packed, packed)
            if not height or height + n == _HEIGHT:  # without spare capacity
                beside, packed = beside.copy(), packed.copy()
            panels.append((beside, packed))
            rows, size = rows[n:], size + n
        return CholeskyFactor(tuple(panels), size)

    def solve(self, b: Array) -> Array:
        """Return ``inv(L) @ b``, in the memory of that vector."""
        start = 0
        for left, packed in self.panels:
            if start:
                blas.dgemv(-1.0, left.T, b, 1.0, b, 0, 1, start, 1, 1, 1)
            n = self.size - start
            blas.dtpsv(n if n < _HEIGHT else _HEIGHT, packed, b, 1, start, 0, 1, 0, 1)
            start += _HEIGHT
        return b

    def whiten(self, B: Array) -> Array:
        """Return ``B @ inv(L).T``, in the memory of `B` if that is in Fortran order."""
        if len(B) == 1:
            return self.solve(B[0])[None]
        B = np.asfortranarray(B)
        for i, left, corner in self._placed():
            if i.start:
                blas.dgemm(-1.0, B[:, : i.start], left.T, 1.0, B[:, i], overwrite_c=1)
            blas.dtrsm(1.0, corner.T, B[:, i], side=1, overwrite_b=1)
        return B

    def weights(self, whitened: Array) -> Array:
        """Return ``inv(L).T @ whitened``, for one vector."""
        solved = whitened.copy()
        for k, (left, packed) in reversed(list(enumerate(self.panels))):
            start, n = k * _HEIGHT, _height(packed)
            blas.dtpsv(n, packed, solved, offx=start, overwrite_x=1)
            if start:
                solved[:start] -= blas.dgemv(1.0, left.T, solved[start : start + n])
        return solved

    def updated(
        self, whitened: Array, design: Array
    ) -> tuple[CholeskyFactor, Array, Array]:
        """Add rows to the least squares problem ``[L.T, whitened]``, by QR.

        Return the new factor, the new `whitened`, and the targets' residuals.
        """
        design = np.array(design, order="F")
        reflections: list[tuple[slice, Array, Array]] = []

        def reflected(above: Array, below: Array) -> Array:
            result = np.empty(above.shape)
            for j, V, T in reflections:
                result[:, j] = lapack.dtpmqrt(
                    0, V, T, above[:, j].T, below, trans="T", overwrite_b=1
                )[0].T
            return result

        panels = []
        for i, left, corner in self._placed():
            beside, n = reflected(left, design[:, i]), len(corner)
            step = min(n, 16 if len(design) < 128 else 64)
            upper, V, T, _ = lapack.dtpqrt(0, step, corner.T, design[:, i])
            panels.append((beside, upper.T[_LOWER[:n, :n]]))
            reflections.append((i, V, T))
        residuals = design[:, self.size :]
        whitened = reflected(whitened.T, residuals).T.copy()
        return CholeskyFactor(tuple(panels), self.size), whitened, residuals


def _height(packed: Array) -> int:
    return math.isqrt(2 * len(packed))
