"""Kernels as the posteriors use them: each row is prepared once, and then stored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from sklearn.gaussian_process.kernels import Kernel

from .._typing import Array


@dataclass(slots=True)
class Rows:
    """Rows in the form that a kernel computes with: a vector and a scale for each."""

    vectors: Array
    amplitudes: Array

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, index: Any) -> Rows:
        return Rows(self.vectors[index], self.amplitudes[index])


class Geometry(Protocol):
    """A kernel with checked parameters, split into two independent parts.

    The kernel is ``gram(a, b) + outer(shared(a), shared(b))``. Under the block
    encoding, rows of different arms have only the second part in common. Without
    arms, and where arms are independent, `shared` is zero.
    """

    def embed(self, X: Array) -> Rows:
        """Prepare the rows of a finite float64 matrix."""

    def gram(self, a: Rows, b: Rows | None = None) -> Array:
        """Return a fresh matrix, in C order; that of `a` with itself by default."""

    def diag(self, a: Rows) -> Array:
        """Return the diagonal of ``gram(a)``."""

    def shared(self, a: Rows) -> Array:
        """Return the feature that all arms share."""


@dataclass(slots=True)
class OpaqueGeometry:
    """Any sklearn kernel, through its public methods."""

    kernel: Kernel

    def embed(self, X: Array) -> Rows:
        return Rows(X, np.ones(len(X)))

    def gram(self, a: Rows, b: Rows | None = None) -> Array:
        return self._evaluate(self.kernel, a.vectors, None if b is None else b.vectors)

    def diag(self, a: Rows) -> Array:
        return self._evaluate(self.kernel.diag, a.vectors)

    def shared(self, a: Rows) -> Array:
        return np.zeros(len(a))

    def _evaluate(self, method: Any, *arguments: Array | None) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.array(method(*arguments), dtype=np.float64, order="C")
        if not np.isfinite(values).all():
            raise ValueError(
                f"The kernel {self.kernel!r} gave NaN or infinity on these rows. "
                "Scale the features and check the kernel's parameters."
            )
        return values


def check_kernel(kernel: Any) -> Kernel:
    """Return `kernel`, which must be one of sklearn's."""
    if not isinstance(kernel, Kernel):
        raise TypeError(
            "kernel must be an instance of sklearn.gaussian_process.kernels.Kernel, "
            f"such as NTK() or RBF(); got {kernel!r}."
        )
    return kernel


def geometry_of(kernel: Kernel, n_features: int, *, arms: bool) -> Geometry:
    """Return the fastest form of `kernel` that gives the same values."""
    if "_geometry" in vars(type(check_kernel(kernel))):  # a subclass may differ
        return kernel._geometry(n_features, arms=arms)
    return OpaqueGeometry(kernel)
