"""A large Cholesky factor, which grows in place and holds few of its zeros."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from .._utils.linalg import whiten
from .._utils.typing import Array
from ..kernels._prepared import PreparedKernel, Rows
from ._growing import append

_HEIGHT = 256


@dataclass(slots=True)
class Triangle:
    """A lower triangular matrix `L` that never changes, as panels of rows.

    Each panel is a square on the diagonal, and all that is to the left of it. So the
    matrix takes about half the memory of an array, and a longer one shares the panels
    of a shorter. Solving is mostly matrix products.
    """

    panels: tuple[tuple[Array, Array], ...] = ()
    size: int = 0

    @classmethod
    def of(cls, lower: Array) -> Triangle:
        return cls().extended(lower[:, :0], lower)

    def dense(self) -> Array:
        lower = np.zeros((self.size, self.size))
        for i, left, corner in self._placed():
            lower[i, : i.start], lower[i, i] = left, corner
        return lower

    def square(self) -> Array:
        """Return ``L L'``, in its lower triangle alone."""
        flipped = np.ascontiguousarray(self.dense()[::-1, ::-1])
        flipped = lapack.dlauum(flipped.T, lower=1, overwrite_c=1)[0].T
        return np.ascontiguousarray(flipped[::-1, ::-1])

    def diagonal(self) -> Array:
        return np.concatenate([[], *(corner.diagonal() for _, corner in self.panels)])

    def _placed(self) -> list[tuple[slice, Array, Array]]:
        return [
            (slice(k * _HEIGHT, k * _HEIGHT + len(corner)), left, corner)
            for k, (left, corner) in enumerate(self.panels)
        ]

    def extended(self, left: Array, corner: Array) -> Triangle:
        """Return ``[[L, 0], [left, corner]]``."""
        rows = np.concatenate([left, corner], 1) if self.size else corner
        panels, size = [*self.panels], self.size
        while len(rows):
            height = size % _HEIGHT
            start, n = size - height, min(len(rows), _HEIGHT - height)
            beside, square = rows[:n, :start], np.zeros((height + n, height + n))
            square[height:] = rows[:n, start : size + n]
            if height:
                before, square[:height, :height] = panels.pop()
                beside = append(before, beside) if start else square[:, :0]
            if not height or height + n == _HEIGHT:  # without room to spare
                beside = beside.copy()
            panels.append((beside, square))
            rows, size = rows[n:], size + n
        return Triangle(tuple(panels), size)

    def whiten(self, B: Array) -> Array:
        """Return ``B @ inv(L).T``, in the memory of `B` if that is in Fortran order."""
        if len(B) == 1:
            b, start = B[0], 0
            for left, corner in self.panels:
                if start:
                    blas.dgemv(-1.0, left.T, b, 1.0, b, 0, 1, start, 1, 1, 1)
                blas.dtrsv(corner.T, b, 1, start, 0, 1, 0, 1)
                start += _HEIGHT
            return B
        B = np.asfortranarray(B)
        for i, left, corner in self._placed():
            if i.start:
                blas.dgemm(-1.0, B[:, : i.start], left.T, 1.0, B[:, i], overwrite_c=1)
            blas.dtrsm(1.0, corner.T, B[:, i], side=1, overwrite_b=1)
        return B

    def weights(self, whitened: Array) -> Array:
        """Return ``inv(L).T @ whitened``, for one vector."""
        solved = whitened.copy()
        for i, left, corner in reversed(self._placed()):
            solved[i] = whiten(corner, solved[None, i], transposed=True)[0]
            if i.start:
                solved[: i.start] -= blas.dgemv(1.0, left.T, solved[i])
        return solved

    def updated(self, whitened: Array, design: Array) -> tuple[Triangle, Array, Array]:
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
            beside = reflected(left, design[:, i])
            step = min(len(corner), 16 if len(design) < 128 else 64)
            upper, V, T, _ = lapack.dtpqrt(0, step, corner.T, design[:, i])
            panels.append((beside, upper.T))
            reflections.append((i, V, T))
        residuals = design[:, self.size :]
        whitened = reflected(whitened.T, residuals).T.copy()
        return Triangle(tuple(panels), self.size), whitened, residuals


def basis(kernel: PreparedKernel, rows: Rows, known: Rows, factor: Triangle) -> Array:
    """Return ``L^-1 k(x)`` for each row, where `k` is the kernel with the `known`."""
    if not factor.size:
        return np.zeros((len(rows), 0))
    is_few = len(rows.vectors) < 32
    return factor.whiten(
        kernel.gram(rows, known) if is_few else kernel.gram(known, rows).T
    )
