"""Kernel regression by a Cholesky factor that grows, in O(n²) a row."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .._linalg import cholesky, inner, product, squared_norms, whiten
from .._typing import Array
from ..kernels._geometry import Geometry, Rows
from ._growing import append, append_to_factor
from ._regression import N_TARGETS, Projection

#: The least noise variance, relative to the prior's. Below it, rounding errors in
#: the kernel would outweigh the noise, and repeated rows would break the factor.
JITTER = 1e-10


@dataclass(slots=True)
class KernelBlock:
    """Equation 4 of the paper, by Algorithm 2.1 of Rasmussen and Williams (2006).

    `factor` is `L`, with ``L L' = K + noise``, and `whitened` is ``L^-1 targets``.
    """

    rows: Rows = field(default_factory=lambda: Rows(np.zeros((0, 0)), np.zeros(0)))
    factor: Array = field(default_factory=lambda: np.zeros((0, 0)))
    whitened: Array = field(default_factory=lambda: np.zeros((0, N_TARGETS)))
    coupling: Array = field(default_factory=lambda: np.zeros(N_TARGETS))
    information_gain: float = 0.0

    def _basis(self, geometry: Geometry, rows: Rows) -> Array:
        """Return ``L^-1 k(x)`` for each row."""
        if not len(self.factor):
            return np.zeros((len(rows), 0))
        return whiten(self.factor, geometry.gram(rows, self.rows))

    def project(self, geometry: Geometry, rows: Rows, diag: Array) -> Projection:
        V = self._basis(geometry, rows)
        return Projection(product(V, self.whitened), diag - squared_norms(V), V)

    def covariance(self, projection: Projection, prior: Array) -> Array:
        return prior - inner(projection.basis, projection.basis)

    def noise(self, diag: Array, nominal: Array) -> Array:
        return np.maximum(nominal, JITTER * diag)

    def extend(
        self, geometry: Geometry, rows: Rows, targets: Array, noise: Array
    ) -> KernelBlock:
        V = self._basis(geometry, rows)
        diag = geometry.diag(rows)
        noise = self.noise(diag, noise)
        schur = geometry.gram(rows) if len(rows) > 1 else diag[None].copy()
        schur.flat[:: len(rows) + 1] += noise
        if V.size:
            schur -= inner(V, V)
        corner = cholesky(schur)
        surprise = targets - product(V, self.whitened)
        whitened = whiten(corner, np.ascontiguousarray(surprise.T))
        gain = np.log(corner.diagonal() / np.sqrt(noise)).sum()
        return KernelBlock(
            rows=Rows(
                append(self.rows.vectors, rows.vectors),
                append(self.rows.amplitudes, rows.amplitudes),
            ),
            factor=append_to_factor(self.factor, V, corner),
            whitened=append(self.whitened, whitened.T),
            coupling=self.coupling + whitened.dot(whitened[2]),
            information_gain=self.information_gain + float(gain),
        )
