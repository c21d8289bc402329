"""Inner products of gradients that are kept as factors; see `Gradients`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._utils.typing import Array
from ..networks import Gradients, Layout
from ._base import check_magnitude
from ._prepared import PreparedKernel, Rows

if TYPE_CHECKING:
    from ..networks._torch import Network


@dataclass
class GradientProduct(PreparedKernel):
    """The linear kernel of gradients, on rows that `Gradients.pack` has made."""

    layout: Layout

    def gram(self, a: Rows, b: Rows | None = None) -> Array:
        first = Gradients.unpack(a.vectors, self.layout)
        return first.gram(
            first if b is None else Gradients.unpack(b.vectors, self.layout)
        )

    def diag(self, a: Rows) -> Array:
        return Gradients.unpack(a.vectors, self.layout).squared_norms()


@dataclass
class PreparedEmpiricalNTK(GradientProduct):
    """The same on rows of features, for a network at its initial weights."""

    network: Network
    normalize: bool

    def gradients(self, X: Array) -> Gradients:
        """Return ``g(x) / sqrt(m)``, of unit length if that is asked for."""
        inputs, lengths = self.network.prepare(X)
        gradients = self.network.gradients({}, inputs, np.zeros(len(X), dtype=np.intp))
        if self.normalize:
            return gradients.scaled(gradients.inverse_lengths())
        return gradients.scaled(check_magnitude(lengths))

    def embed(self, X: Array) -> Rows:
        return super().embed(self.gradients(X).pack())
