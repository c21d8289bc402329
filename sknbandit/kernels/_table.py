"""The kernel that `NTKRegressor` and `NTKClassifier` fit by default."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._utils.linalg import directions, inner
from .._utils.parameters import check_number
from .._utils.typing import Array
from ._base import BaseKernel
from ._ntk import fused
from ._prepared import PreparedKernel, Rows, check_magnitude

DEPTH = 2


class TableKernel(BaseKernel):
    """A smoothed `NTK` plus a linear kernel, for the output of a `TableEmbedding`.

    With ``z = [x, 1]``, and `t` the function of the `NTK` of depth 2, the kernel is
    ``t((1 - smoothing) * cos(z, z')) / 3 + linear * z @ z'``. sklearn does not tune its
    parameters.

    Parameters
    ----------
    smoothing : float, default=0.05
        From 0 to 1. It rounds the NTK's sharp peak, which makes the functions smoother.
    linear : float, default=0.1
        The weight of the linear kernel, which models the columns' main effects.

    Examples
    --------
    >>> from sknbandit import NTK, TableKernel
    >>> X = [[0.0, 1.0], [2.0, -1.0]]
    >>> bool(abs(TableKernel(smoothing=0, linear=0)(X) - NTK()(X)).max() < 1e-12)
    True
    """

    def __init__(self, smoothing: float = 0.05, linear: float = 0.1) -> None:
        self.smoothing = smoothing
        self.linear = linear

    def _prepare(self, n_features: int, *, arms: bool = False) -> PreparedTableKernel:
        smoothing = check_number(self.smoothing, "smoothing", high=1.0)
        return PreparedTableKernel(1 - smoothing, check_number(self.linear, "linear"))


@dataclass(slots=True)
class PreparedTableKernel(PreparedKernel):
    """Computes a `TableKernel`. A row is the direction of `z`, and its length."""

    blur: float  # multiplies the cosines
    linear: float

    def embed(self, X: Array) -> Rows:
        vectors, lengths = directions(X, 1.0)
        return Rows(vectors, check_magnitude(lengths))

    def gram(self, a: Rows, b: Rows | None = None) -> Array:
        b = a if b is None else b
        return self.of_cosines(inner(a.vectors, b.vectors), a.amplitudes, b.amplitudes)

    def of_cosines(self, K: Array, lengths: Array, others: Array) -> Array:
        """Turn the cosines between rows of these lengths into the kernel, in place."""
        series = fused().half_angle_series(DEPTH)
        fused().smoothed(K, self.linear * lengths, others, DEPTH, series, self.blur)
        return K

    def diag(self, a: Rows) -> Array:
        peak = self.of_cosines(np.ones((1, 1)), np.zeros(1), np.zeros(1))[0]
        return peak + self.linear * a.amplitudes**2
