"""Exact Gaussian process regression."""

from __future__ import annotations

import numpy as np

from .._utils.growing import append
from .._utils.linalg import CholeskyFactor
from .._utils.typing import Array
from ..kernels._prepared import PreparedKernel, Rows


def append_rows(old: Rows, rows: Rows) -> Rows:
    return Rows(
        append(old.vectors, rows.vectors), append(old.amplitudes, rows.amplitudes)
    )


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
