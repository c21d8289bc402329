"""The heavy matrix operations of a batch fit, on the CPU or on a torch device."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg import blas

from .._utils import linalg
from .._utils.typing import Array
from ..kernels._prepared import PreparedKernel, Rows


class Backend:
    """Computes with numpy and scipy. `TorchBackend` overrides every method.

    Values typed `Any` are the backend's own arrays; `array` and `numpy` convert.
    """

    def check_room(self, n_bytes: float) -> None:
        """Raise if the device's own memory is too small."""

    def array(self, values: Array) -> Any:
        return values

    def numpy(self, values: Any) -> Array:
        return values

    def gram(self, kernel: PreparedKernel, a: Rows, b: Rows | None = None) -> Any:
        return kernel.gram(a, b)

    def cholesky(self, A: Any, diagonal: Array | float) -> Any:
        """Return the lower factor of `A` plus a diagonal. It overwrites `A`."""
        return linalg.cholesky(A, diagonal)

    def whiten(self, factor: Any, B: Any, *, transposed: bool = False) -> Any:
        """Return ``B @ inv(L).T``, or ``B @ inv(L)``. It may overwrite `B`."""
        return linalg.whiten(factor, np.ascontiguousarray(B), transposed=transposed)

    def product(self, A: Any, B: Any) -> Any:
        return linalg.product(A, B)

    def add_squares(self, G: Any, B: Any) -> None:
        """Add ``B.T @ B`` to `G`, or at least to its lower triangle."""
        blas.dsyrk(1.0, B.T, 1.0, G.T, overwrite_c=1)

    def symmetric(self, G: Any) -> Any:
        """Fill in the upper triangle, which `add_squares` may have skipped."""
        for k in range(1, len(G)):
            G[:k, k] = G[k, :k]
        return G


CPU = Backend()


def factorise(
    A: Any, diagonal: Array | float, B: Any, backend: Backend = CPU
) -> tuple[Any, Any]:
    """Return the Cholesky factor `L` of ``A + diag(diagonal)``, and ``B @ inv(L).T``.

    This is the solve behind every posterior here. In function space, `A` is a kernel
    matrix, `diagonal` the noise, and `B` has a row for each target. In weight space
    they are ``Z'Z``, the prior's precision and ``Y'Z``. It may overwrite `A` and `B`.
    """
    factor = backend.cholesky(A, diagonal)
    return factor, backend.whiten(factor, B)
