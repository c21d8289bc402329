"""Kernels in the form that the models use.

An sklearn kernel checks its parameters and transforms its inputs on every call. A
`PreparedKernel` is checked once, and embeds each row once as `Rows`, which a model
keeps. `prepare` makes one from any sklearn kernel.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel, WhiteKernel

from .._utils.growing import append
from .._utils.typing import Array


@dataclass(slots=True)
class Rows:
    """Embedded rows. For the NTK, each is a unit vector and a scale for its values."""

    vectors: Array
    amplitudes: Array

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, index: Any) -> Rows:
        return Rows(self.vectors[index], self.amplitudes[index])

    def extended(self, more: Rows) -> Rows:
        return Rows(
            append(self.vectors, more.vectors), append(self.amplitudes, more.amplitudes)
        )


class PreparedKernel(ABC):
    """A kernel with checked parameters, which computes on embedded `Rows`.

    Between rows of one arm, the kernel is ``gram(a, b) + outer(shared(a), shared(b))``.
    Between different arms, it is the second term alone. That term is what the NTK and
    the CNTK give if each arm's context fills its own block of a longer input (the
    block encoding of Kassraie and Krause 2022). For every other kernel, a multiple of
    the NTK included, it is 0, so arms are independent.
    """

    __slots__ = ()

    def embed(self, X: Array) -> Rows:
        """Return the embedding of the rows of a finite float64 matrix."""
        return Rows(X, np.ones(len(X)))

    @abstractmethod
    def gram(self, a: Rows, b: Rows | None = None) -> Array:
        """Return the kernel matrix as a new C-ordered array; `b` defaults to `a`."""

    def column(self, one: Rows, b: Rows) -> Array:
        """Return ``gram(one, b)[0]`` for a single row `one`."""
        return self.gram(one, b)[0]

    @abstractmethod
    def diag(self, a: Rows) -> Array:
        """Return the diagonal of ``gram(a)``."""

    def latent_diag(self, a: Rows) -> Array:
        """Return the diagonal of ``gram(a, a)``: `diag` without any white noise."""
        return self.diag(a)

    def shared(self, a: Rows) -> Array:
        """Return each row's value of the one feature that all arms share."""
        return np.zeros(len(a))


@dataclass
class PreparedSklearnKernel(PreparedKernel):
    """Adapts any sklearn kernel, by calling its public methods."""

    kernel: Kernel

    def __post_init__(self) -> None:
        parts = {"": self.kernel} | {
            f"{k}__": v for k, v in self.kernel.get_params().items()
        }
        white = [
            f"{k}noise_level" for k, v in parts.items() if isinstance(v, WhiteKernel)
        ]
        self.latent = self.kernel  # the kernel without its white noise
        if white:
            self.latent = copy.deepcopy(self.kernel).set_params(
                **dict.fromkeys(white, 0.0)
            )

    def gram(self, a: Rows, b: Rows | None = None) -> Array:
        return self._evaluate(self.kernel, a.vectors, None if b is None else b.vectors)

    def diag(self, a: Rows) -> Array:
        return self._evaluate(self.kernel.diag, a.vectors)

    def latent_diag(self, a: Rows) -> Array:
        return self._evaluate(self.latent.diag, a.vectors)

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


def prepare(kernel: Kernel, n_features: int, *, arms: bool) -> PreparedKernel:
    """Return the fastest form of `kernel` that gives the same values."""
    # A user's subclass only inherits `_prepare`, and may compute other values.
    if "_prepare" in vars(type(check_kernel(kernel))):
        return kernel._prepare(n_features, arms=arms)
    return PreparedSklearnKernel(kernel)


def check_magnitude(lengths: Array) -> Array:
    """Return the rows' lengths; raise if their unnormalised kernel would overflow."""
    if not np.maximum.reduce(lengths, None) < 1e152:
        raise ValueError(
            "The features are so large that the kernel overflows. Scale them."
        )
    return lengths
