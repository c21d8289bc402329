"""The interface of the solvers that learn a stream of rows, and what they share.

The function to be learned is ``f(x) + c * phi(x)``: a Gaussian process `f`, plus a
known basis function `phi` with a coefficient ``c ~ N(0, 1)`` that several such
functions may have in common (Rasmussen and Williams 2006, 2.7). A solver regresses
three targets::

    y,    1,    phi(x)

Posterior means are linear in the targets. So the first two give the fit to `y` for any
centre and scale without a new factorisation, and the third gives `c`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._utils.linalg import CholeskyFactor
from .._utils.typing import Array
from ..kernels._prepared import PreparedKernel, Rows

N_TARGETS = 3
#: The least noise variance, relative to the prior's. Below it, rounding errors in
#: the kernel would outweigh the noise, and repeated rows would break the factor.
JITTER = 1e-10
#: A row whose noise variance is this many times the prior's tells nothing any more.
FORGOTTEN = 1e6


@dataclass(slots=True)
class Batch:
    """Training rows for a solver."""

    rows: Rows
    targets: Array  # (n_rows, N_TARGETS)
    noise: Array  # variances
    centres: Array  # the running mean of `y` at each row, over the whole stream

    def __getitem__(self, i: Array | slice) -> Batch:
        return Batch(self.rows[i], self.targets[i], self.noise[i], self.centres[i])


@dataclass(slots=True)
class Prediction:
    """A solver's posterior at some rows."""

    fits: Array  # the posterior mean of each target, (n_rows, N_TARGETS)
    variance: Array  # (n_rows,)
    basis: Any  # intermediate results, from which `window` finds the covariance


Predict = Callable[[PreparedKernel, Rows, Array], Prediction]


class IncrementalGP(Protocol):
    """Immutable Gaussian process posterior of the three targets."""

    __slots__ = ()

    @property
    def coupling(self) -> Array:
        """``phi' (K + noise)^-1 targets``: the sufficient statistics of `c`."""

    @property
    def information_gain(self) -> float:
        """``1/2 log det(I + K / noise)``."""

    def predict(self, kernel: PreparedKernel, rows: Rows, diag: Array) -> Prediction:
        """Return the posterior at rows whose prior variance is `diag`."""

    def predictor(self, n_rows: int) -> Predict:
        """Return `predict`, or an equivalent that is faster for this many rows."""
        return self.predict

    def predict_one(
        self, kernel: PreparedKernel, row: Rows, diag: float
    ) -> list[float]:
        """Return the three fits and the variance at one row, with little overhead."""
        at = self.predict(kernel, row, np.array([diag]))
        return [*at.fits[0].tolist(), at.variance.item()]

    def dual(self, mixture: Array) -> tuple[Rows, Array]:
        """Return `rows` and `alpha` with ``fits @ mixture = k(x, rows) @ alpha``."""

    def window(self, prediction: Prediction, prior: Array) -> LocalCovariance:
        """Return the covariance of predicted rows, given their `prior` covariance."""

    def n_bytes(self, n_rows: float, width: int) -> float:
        """Estimate its size after `n_rows` more rows of `width` features."""

    def rescaled(self, kernel: PreparedKernel, factor: float) -> IncrementalGP | None:
        """Multiply every row's noise variance. None means that all is forgotten."""

    def extend(self, kernel: PreparedKernel, batch: Batch) -> tuple[IncrementalGP, int]:
        """Condition on the batch's first rows. Return the posterior and their number.

        It stops where it has to reorganise itself, so that the result does not depend
        on how the stream is cut into batches.
        """


class LocalCovariance:
    """Mutable posterior covariance of a few fixed rows, for simulations.

    It is ``matrix - U' U``, and each observation adds a row to `U`. Fewer than
    `capacity` observations are accepted: at that one, the solver changes its method.
    """

    def __init__(self, matrix: Array, capacity: float = math.inf) -> None:
        self.matrix, self.capacity = matrix, capacity
        self.U, self.rank = np.empty((32, len(matrix))), 0

    def variance(self, row: int) -> float:
        column = self.U[: self.rank, row]
        return max(self.matrix.item(row, row) - column.dot(column), 0.0)

    def row(self, row: int) -> Array:
        U = self.U[: self.rank]
        return self.matrix[row] - U[:, row].dot(U)

    def subtract(self, column: Array) -> Array:
        """Subtract the outer product of a vector with itself, and return the vector."""
        if self.rank == len(self.U):
            self.U = np.concatenate([self.U, np.empty_like(self.U)])
        self.U[self.rank] = column
        self.rank += 1
        return column

    def observe(
        self, row: int, targets: Sequence[float], noise: float, std: float
    ) -> Array | None:
        """Condition on an observation at `row`, whose predictive std is `std`.

        Return its covariance with each row, over `std`; or None if only the solver
        itself can learn it.
        """
        if self.rank + 1 >= self.capacity:
            return None
        return self.subtract(self.row(row) / std)


def mixture(coupling: Array, centre: float, unit: float = 1.0) -> Array:
    """Return the weights that mix the targets into ``(y - centre) / unit - c phi``.

    Here `c` is the posterior mean that `coupling` implies.
    """
    y, one, phi = coupling.tolist()
    c = (y - centre * one) / (unit * (1.0 + phi))
    return np.array((1.0 / unit, -centre / unit, -c))


def whitened_kernel(
    kernel: PreparedKernel, rows: Rows, known: Rows, factor: CholeskyFactor
) -> Array:
    """Return ``L^-1 k(known, x)`` for each `x` of `rows`, where `L` is `factor`."""
    if not factor.size:
        return np.zeros((len(rows), 0))
    is_few = len(rows.vectors) < 32
    return factor.whiten(
        kernel.gram(rows, known) if is_few else kernel.gram(known, rows).T
    )
