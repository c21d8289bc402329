"""The base class that gives our kernels scikit-learn's `Kernel` interface."""

from __future__ import annotations

import sys
from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Hyperparameter, Kernel

from .._utils.linalg import batches
from .._utils.mixins import Stored
from .._utils.typing import Array, Data
from ..data import check_matrix
from ._prepared import PreparedKernel, Rows


class BaseKernel(Stored, Kernel):
    """Validates input, and leaves the arithmetic to a subclass's `PreparedKernel`."""

    @abstractmethod
    def _prepare(self, n_features: int, *, arms: bool = False) -> PreparedKernel:
        """Check the parameters, and return the object that computes the kernel.

        With `arms`, it separates the part of the kernel that different arms share.
        """

    def _gradient(self, prepared: Any, rows: Rows, K: Array) -> Array:
        """Return the derivatives of `K` by `theta`."""
        return np.empty((*K.shape, 0))

    def __call__(
        self, X: Data, Y: Data = None, eval_gradient: bool = False
    ) -> Array | tuple[Array, Array]:
        """Return the kernel matrix, and optionally its gradient.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples_X, n_features)
            Left argument of the kernel.
        Y : {array-like, sparse matrix} of shape (n_samples_Y, n_features), \
                default=None
            Right argument of the kernel; `X` by default.
        eval_gradient : bool, default=False
            Whether to return the gradient too. `Y` must then be None.

        Returns
        -------
        K : ndarray of shape (n_samples_X, n_samples_Y)
            The kernel matrix.
        K_gradient : ndarray of shape (n_samples_X, n_samples_X, n_dims)
            Its derivatives by `theta`, the logarithms of the parameters that are not
            fixed. Only with `eval_gradient`.
        """
        if eval_gradient and Y is not None:
            raise ValueError("Gradient can only be evaluated when Y is None.")
        symmetric = Y is None or Y is X
        X = check_matrix(X)
        prepared = self._prepare(X.shape[1])
        if eval_gradient:
            rows = prepared.embed(X)
            K = prepared.gram(rows)
            return K, self._gradient(prepared, rows, K)
        if symmetric:
            return self._in_blocks(prepared, X, None)
        Y = check_matrix(Y, "Y")
        if X.shape[1] != Y.shape[1]:
            raise ValueError(
                f"X has {X.shape[1]} features but Y has {Y.shape[1]}. "
                "Give both the same columns."
            )
        return self._in_blocks(prepared, X, Y)

    def _block_rows(self, prepared: Any) -> int:
        """Return how many rows may be embedded at a time."""
        return sys.maxsize

    def _in_blocks(self, prepared: PreparedKernel, X: Array, Y: Array | None) -> Array:
        """Return the kernel matrix, embedding a bounded number of rows at a time."""
        size, other = self._block_rows(prepared), X if Y is None else Y
        if max(len(X), len(other)) <= size:
            b = None if Y is None else prepared.embed(Y)
            return prepared.gram(prepared.embed(X), b)
        K = np.empty((len(X), len(other)))
        for i in batches(len(X), size):
            a = prepared.embed(X[i])
            for j in batches(len(other), size):
                if Y is not None or j.start > i.start:
                    K[i, j] = prepared.gram(a, prepared.embed(other[j]))
                else:
                    K[i, j] = prepared.gram(a) if i == j else K[j, i].T
        return K

    def diag(self, X: Data) -> Array:
        """Return the diagonal of ``self(X)`` without computing the rest.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Argument of the kernel.

        Returns
        -------
        K_diag : ndarray of shape (n_samples,)
            The kernel of each row with itself.
        """
        X = check_matrix(X)
        prepared = self._prepare(X.shape[1])
        blocks = batches(len(X), self._block_rows(prepared))
        return np.concatenate([prepared.diag(prepared.embed(X[i])) for i in blocks])

    def is_stationary(self) -> bool:
        """Tell whether the kernel depends on the difference of two rows alone.

        Returns
        -------
        stationary : bool
            False: it depends on where the origin is.
        """
        return False

    def __repr__(self) -> str:
        shown = (
            f"{name}={_format(value)}"
            for name, value in self.get_params(deep=False).items()
            if not name.endswith("_bounds") and value is not None
        )
        return f"{type(self).__name__}({', '.join(shown)})"


def _format(value: Any) -> str:
    """Return a parameter as it appears in a kernel's repr."""
    if isinstance(value, list | np.ndarray):
        return f"[{', '.join(map(_format, np.ravel(value)))}]"
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return f"{value:.3g}" if isinstance(value, float | np.number) else repr(value)


def bias_hyperparameter(bias: Any, bounds: Any) -> Hyperparameter:
    """Describe `bias` to sklearn. Zero has no logarithm, so it counts as fixed."""
    return Hyperparameter("bias", "numeric", "fixed" if bias == 0 else bounds)
