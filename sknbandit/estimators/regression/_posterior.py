"""What a fit has learned, and the predictions that follow from it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..._utils.linalg import batches
from ..._utils.typing import Array
from ...kernels._prepared import Rows
from ._algebra import Algebra
from ._table import BLOCK, centred


class Posterior(NamedTuple):
    """It is of the kernel without its amplitude, so the noise is relative to that.

    With ``V = K(X, centres) inv(L).T``, the covariance is ``K(X, X) - V V'`` if the
    centres are all rows. For inducing rows, ``W W'`` is added, ``W = V inv(inner).T``.
    """

    centres: Array
    dual: Array  # the mean is ``K(X, centres) @ dual``
    factor: Array  # L
    inner: Array | None


class Predictor:
    """A posterior, on a device."""

    def __init__(self, posterior: Posterior, algebra: Algebra, *, spread: bool) -> None:
        self.algebra, self.kernel = algebra, algebra.kernel
        self.centres = self.kernel.embed(posterior.centres)
        self.dual = algebra.array(posterior.dual)
        given = posterior[2:] if spread else ()
        self.factors = [algebra.array(f) for f in given if f is not None]

    def _at(self, rows: Rows) -> tuple[Array, list[Any]]:
        """Return the mean, and `V` and `W` as far as there are factors."""
        algebra = self.algebra
        K = algebra.gram(rows, self.centres)
        mean = algebra.numpy(algebra.product(K, self.dual))
        parts: list[Any] = []
        for factor in self.factors:
            parts.append(algebra.whiten(factor, parts[-1] * 1.0 if parts else K))
        return mean, parts

    def moments(self, X: Array, centre: Array) -> tuple[Array, Array]:
        """Return the mean, and in two columns the variance from `V` and from `W`."""
        mean, variance = np.empty((len(X), self.dual.shape[1])), np.zeros((len(X), 2))
        for i in batches(len(X), BLOCK):
            rows = self.kernel.embed(centred(X[i], centre))
            mean[i], parts = self._at(rows)
            for k, part in enumerate(parts):
                variance[i, k] = self.algebra.numpy((part * part).sum(1))
            if parts:
                variance[i, 0] = self.kernel.diag(rows) - variance[i, 0]
        return mean, variance.clip(0)

    def joint(self, X: Array, centre: Array) -> tuple[Array, Array]:
        """Return the mean and the covariance."""
        algebra, rows = self.algebra, self.kernel.embed(centred(X, centre))
        mean, parts = self._at(rows)
        covariance = algebra.gram(rows)
        for sign, part in zip((-1.0, 1.0), parts, strict=False):
            covariance += sign * algebra.product(part, part.T)
        return mean, algebra.numpy(covariance)
