"""The few heavy operations of a posterior, on the processor or on a torch device."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg import blas

from ..._utils import linalg
from ..._utils.forks import no_fork
from ..._utils.typing import Array
from ...kernels._prepared import PreparedKernel, Rows


class Algebra:
    """By numpy and our compiled kernels. `TorchAlgebra` has the same methods."""

    def __init__(self, kernel: PreparedKernel) -> None:
        self.kernel = kernel

    def check_room(self, n_bytes: float) -> None:
        """Raise if the device's own memory is too small."""

    def array(self, values: Array) -> Any:
        return values

    def numpy(self, values: Any) -> Array:
        return values

    def gram(self, a: Rows, b: Rows | None = None) -> Any:
        """The vectors and amplitudes of `a` and `b` are numpy's."""
        return self.kernel.gram(a, b)

    def cholesky(self, A: Any, diagonal: Array) -> Any:
        """Return the lower factor of `A` plus a diagonal, in the memory of `A`."""
        A.flat[:: len(A) + 1] += diagonal
        return linalg.cholesky(A)

    def whiten(self, factor: Any, B: Any, *, transposed: bool = False) -> Any:
        """Return ``B @ inv(L).T``, or ``B @ inv(L)``. It may overwrite `B`."""
        return linalg.whiten(factor, np.ascontiguousarray(B), transposed=transposed)

    def product(self, A: Any, B: Any) -> Any:
        return linalg.product(A, B)

    def add_squares(self, G: Any, B: Any) -> None:
        """Add ``B.T @ B`` to `G`, or at least to its lower triangle."""
        blas.dsyrk(1.0, B.T, 1.0, G.T, overwrite_c=1)

    def symmetric(self, G: Any) -> Any:
        """Return the matrix that `add_squares` has built from zeros."""
        for k in range(1, len(G)):
            G[:k, k] = G[k, :k]
        return G


def algebra_on(device: Any, kernel: PreparedKernel) -> Algebra:
    if isinstance(device, str) and device == "cpu":
        return Algebra(kernel)
    with no_fork:
        from ._torch import TorchAlgebra

    return TorchAlgebra(kernel, device)  # type: ignore[return-value]
