"""The marginal likelihood of a sample of rows, and its maximum.

With `C` the rows' covariance and ``A = C^-1 Y``, each derivative is
``1/2 tr((A A' - n_outputs C^-1) dC)`` (Rasmussen and Williams 2006, 5.9).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.linalg import lapack

from ..._utils.linalg import cholesky, inner, product
from ..._utils.typing import Array
from ._table import Table

#: The logs of the amplitude and of the noise: where they start, and their bounds.
START, _BOUNDS = [0.0, -2.0], [(-12.0, 20.0), (-16.0, 10.0)]


@dataclass
class Evidence:
    """A function of the logs of the amplitude and the noise, and then the kernel's."""

    sample: Table
    #: Gives the kernel's matrix, and what takes a gradient by that on to its
    #: parameters.
    matrix: Callable[[Array], tuple[Array, Callable[[Array], Array]]]
    amplitude: float | None  # if it is given
    noise: float | None
    typical: float  # the weight of a row whose noise is the exponential of its log
    penalty: Callable[[Array], tuple[float, Array]] = lambda theta: (0.0, 0 * theta)

    def __post_init__(self) -> None:
        self.unit = float(np.mean(self.sample.Y**2)) or 1.0

    def sizes(self, x: Array) -> tuple[float, float]:
        """Return the amplitude and the noise."""
        amplitude, noise = (np.exp(x[:2]) * self.unit).tolist()
        noise = noise * self.typical if self.noise is None else self.noise
        return self.amplitude or amplitude, noise

    def factor(self, K: Array, noise: float) -> Array:
        C = K.copy()
        C.flat[:: len(C) + 1] += noise / self.sample.weights + 1e-12 * K.diagonal()
        return cholesky(C)

    def loss(self, x: Array) -> tuple[float, Array]:
        """Return minus its log, with the penalty, and the gradient."""
        (amplitude, noise), Y = self.sizes(x), self.sample.Y
        K, chain = self.matrix(x[2:])
        K *= amplitude
        try:
            factor = self.factor(K, noise)
        except ValueError:
            return 1e12, 0 * x
        value, slopes = self.penalty(x[2:])
        value += Y.shape[1] * np.log(factor.diagonal()).sum()
        upper = lapack.dpotri(factor.T, overwrite_c=1)[0]
        inverse = np.add(upper, np.triu(upper, 1).T, order="C")
        A = product(inverse, Y)
        by_C = 0.5 * (Y.shape[1] * inverse - inner(A, A))
        by_amplitude = np.einsum("ij,ij", by_C, K) * (self.amplitude is None)
        variances = noise / self.sample.weights
        by_noise = by_C.diagonal() @ variances * (self.noise is None)
        gradient = np.r_[by_amplitude, by_noise, slopes + amplitude * chain(by_C)]
        return value + 0.5 * np.sum(A * Y), gradient

    def maximised(
        self,
        start: Array,
        bounds: Array,
        n_steps: int,
        callback: Callable[[Array], None] | None = None,
    ) -> Array:
        """Climb by L-BFGS. A small sample is cheap, and gets more steps."""
        unit = 4 * self.sample.Y.size**0.5  # so that the first step is a modest one
        return optimize.minimize(
            lambda x: tuple(part / unit for part in self.loss(x)),
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=np.vstack([_BOUNDS, bounds]),
            callback=callback,
            options={
                "maxfun": n_steps * (4 if len(self.sample) < 500 else 1),
                "ftol": 1e-6,
            },
        ).x
