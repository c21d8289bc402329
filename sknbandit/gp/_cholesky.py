"""A large Cholesky factor, which grows in place and holds none of its zeros."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from .._utils.typing import Array
from ..kernels._prepared import PreparedKernel, Rows
from ._growing import append

_HEIGHT = 256
_LOWER = np.tri(_HEIGHT, dtype=np.bool_)


@dataclass(slots=True)
class CholeskyFactor:
    """A lower triangular matrix `L` that never changes, as panels of rows.

    Each panel is all that is to the left of a triangle on the diagonal, and that
    triangle's rows one after another. So a longer matrix shares the memory of a
    shorter, and solving is mostly matrix products.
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
        """Give each panel's rows, its left part, and its triangle as a square."""
        for k, (left, packed) in enumerate(self.panels):
            corner = np.zeros((n := _height(packed), n))
            corner[_LOWER[:n, :n]] = packed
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

        Return its new two parts, and what is left of the rows' targets.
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


def basis(
    kernel: PreparedKernel, rows: Rows, known: Rows, factor: CholeskyFactor
) -> Array:
    """Return ``L^-1 k(x)`` for each row, where `k` is the kernel with the `known`."""
    if not factor.size:
        return np.zeros((len(rows), 0))
    is_few = len(rows.vectors) < 32
    return factor.whiten(
        kernel.gram(rows, known) if is_few else kernel.gram(known, rows).T
    )
