"""Gradients with respect to a network's weights, kept in factored form.

A dense layer's gradient is the outer product of its input `a` and the derivative
`delta` at its output. So ``g . g' = (a . a') (delta . delta')``, and the gradients
themselves need never be built.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from .._utils.linalg import batches, squared_norms
from .._utils.threads import in_threads, threads_for
from .._utils.typing import Array

#: For each layer, the widths of its two factors, and whether each arm has its own.
Layout: TypeAlias = tuple[tuple[int, int, bool], ...]


def n_factors(layout: Layout) -> int:
    """Return how many numbers the factors of one row's gradient take."""
    return sum(p + q for p, q, _ in layout)


@dataclass(slots=True)
class Layer:
    """One layer's gradient at each row, as ``outer(left, right)``.

    A gradient that does not factor is all in `left`, with a single 1 in `right`.
    With `per_arm`, each arm has its own weights, so different arms are orthogonal.
    """

    left: Array
    right: Array
    per_arm: bool

    def explicit(self) -> Array:
        """Return the gradients multiplied out, one flat row each."""
        outer = self.left[:, :, None] * self.right[:, None, :]
        return outer.reshape(len(outer), -1)


@dataclass(slots=True)
class Gradients:
    """The gradients of a batch of rows, layer by layer, each for its own arm."""

    arms: Array
    layers: list[Layer]

    def squared_norms(self) -> Array:
        parts = (squared_norms(k.left) * squared_norms(k.right) for k in self.layers)
        return sum(parts, np.zeros(len(self.arms)))

    def inverse_lengths(self) -> Array:
        """Return one over each gradient's length; 1 where the gradient is 0."""
        squares = self.squared_norms()
        if not np.isfinite(squares).all():
            raise ValueError("The network's gradients overflow. Scale the features.")
        return np.where(squares > 0, squares, 1.0) ** -0.5

    def scaled(self, factors: Array) -> Gradients:
        layers = [replace(k, right=k.right * factors[:, None]) for k in self.layers]
        return Gradients(self.arms, layers)

    def gram(self, other: Gradients) -> Array:
        """Return the inner product of each gradient with each of `other`."""
        K = np.zeros((len(self.arms), len(other.arms)))

        def fill(j: slice) -> None:
            for a, b in zip(self.layers, other.layers, strict=True):
                term = a.left @ b.left[j].T
                term *= a.right @ b.right[j].T
                if a.per_arm:
                    term *= self.arms[:, None] == other.arms[j]
                K[:, j] += term

        tiles = batches(K.shape[1], max(128, 2**16 // len(K)))
        in_threads(fill, tiles, threads_for(K.size))
        return K

    def pack(self) -> Array:
        """Return one matrix, whose rows hold a gradient's arm and all its factors."""
        factors = [factor for k in self.layers for factor in (k.left, k.right)]
        return np.concatenate([self.arms[:, None], *factors], axis=1)

    @classmethod
    def unpack(cls, packed: Array, layout: Layout) -> Gradients:
        """Undo `pack`."""
        layers, start = [], 1
        for p, q, per_arm in layout:
            left, right = packed[:, start : start + p], packed[:, start + p :][:, :q]
            layers.append(Layer(left, right, per_arm))
            start += p + q
        return cls(packed[:, 0], layers)
