"""The NTK averaged over shifts, in tiles that stay in the processor's cache."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import fft

from .._utils.batches import batches
from .._utils.linalg import directions
from .._utils.shifts import Pooling
from .._utils.threads import in_threads, threads_for
from .._utils.typing import Array
from ._base import check_magnitude
from ._loops import fused
from ._prepared import PreparedKernel, Rows
from ._recursion import value_and_slope

# The numbers in a tile of cosines, and in a block of rows that is prepared at once.
_TILE, _BLOCK = 2**17, 2**20
# Up to so many shifts, a matrix product for each is faster than an FFT for all.
_MAX_PRODUCTS = 128

#: Maps the cosines (len(B) * len(A), n_shifts), A and B to a (len(B), len(A)) matrix.
Reduction = Callable[[Array, Array, Array], Array]


@dataclass
class PreparedCNTK(PreparedKernel):
    """``amplitude * amplitude' * (mean of t(cosine) over shifts - offset)``."""

    depth: int
    bias: float
    pooling: Pooling
    normalize: bool
    offset: float

    def __post_init__(self) -> None:
        self.shifts, self.weights = self.pooling.differences()
        self.size = math.prod(self.pooling.shape)
        few = len(self.shifts) <= min(_MAX_PRODUCTS, _BLOCK // self.size)
        self.index = self.pooling.index(self.shifts) if few else None

    def embed(self, X: Array) -> Rows:
        Z, lengths = directions(X, self.bias)
        if self.normalize:
            return Rows(Z, self._own_means(Z) ** -0.5)
        return Rows(Z, check_magnitude(lengths))

    def gram(self, a: Rows, b: Rows | None = None) -> Array:
        other = a if b is None else b
        if len(a) > len(other):  # the shorter side is the one that is shifted
            return np.ascontiguousarray(self.gram(other, a).T)
        K = self._over_pairs(self._means, a.vectors, other.vectors, b is None)
        K -= self.offset
        K *= a.amplitudes[:, None] * other.amplitudes
        if b is None:
            K.flat[:: len(K) + 1] = self.diag(a)
        return K

    def diag(self, a: Rows) -> Array:
        if self.normalize:
            return 1.0 - self.offset * a.amplitudes**2
        return a.amplitudes**2 * (self._own_means(a.vectors) - self.offset)

    def shared(self, a: Rows) -> Array:
        return a.amplitudes * math.sqrt(self.offset)

    def change_with_bias(self, Z: Array) -> Array:
        """Return the derivative of the mean of `t` by the logarithm of the bias."""

        def change(U: Array, A: Array, B: Array) -> Array:
            U = U.reshape(len(B), len(A), -1)
            slope, a, b = value_and_slope(U, self.depth)[1], A[:, -1], B[:, -1:]
            # Equal rows stay equal, whatever is left of their infinite slope.
            slope[U > 1 - 1e-14] = 0.0
            weighted = slope @ self.weights, (slope * U) @ self.weights
            return 2 * a * b * weighted[0] - (a**2 + b**2) * weighted[1]

        return self._over_pairs(change, Z, Z, True)

    def _means(self, U: Array, A: Array, B: Array) -> Array:
        K = np.empty((len(U) // len(A), len(A)))
        shape = np.array([self.pooling.shape], dtype=np.int64)
        layers = self.depth, fused().half_angle_series(self.depth)
        fused().pooled()(K, U, A, B, self.shifts, self.weights, shape, *layers)
        return K

    def _own_means(self, Z: Array) -> Array:
        """Return the mean of `t` between each row and its own shifts."""
        means = np.empty(len(Z))
        for i in batches(len(Z), max(1, _TILE // self.size)):
            spectra = self._spectra(Z[i])
            U = self._correlate(spectra, spectra.conj(), Z[i, -1] ** 2)
            means[i] = self._means(U, Z[i], Z[i])[0]
        return means

    def _spectra(self, Z: Array) -> Array:
        """Return the Fourier transforms, with the channels first."""
        images = Z[:, :-1].reshape(-1, *self.pooling.shape)
        return fft.rfft2(np.moveaxis(images, -1, 0))

    def _correlate(self, spectra: Array, conjugates: Array, biases: Array) -> Array:
        """Return the cosines of pairs of rows at each shift."""
        height, width, _ = self.pooling.shape
        product = spectra[0] * conjugates[0]
        for spectrum, conjugate in zip(spectra[1:], conjugates[1:], strict=True):
            product += spectrum * conjugate
        product[..., 0, 0] += biases * (height * width)
        if height > 1:  # in place, which irfft2 would not do
            product = fft.ifft(product, axis=-2, overwrite_x=True)
        U = fft.irfft(product, width).reshape(-1, height * width)
        if len(self.shifts) < height * width:
            return U.take(self.shifts @ [width, 1], axis=1)
        return U

    def _over_pairs(self, reduce: Reduction, A: Array, B: Array, same: bool) -> Array:
        """Apply `reduce` to every pair of rows; if they are the `same`, to half."""
        K, n_shifts = np.empty((len(A), len(B))), len(self.shifts)
        if self.index is None:
            n_a = min(32, max(1, _TILE // self.size))
            n_b = max(1, _TILE // self.size)
        else:
            n_a = max(1, min(len(A), 512 // n_shifts, _BLOCK // self.index.size))
            n_b = max(1, min(4 * _TILE // (n_a * n_shifts), 2048))

        def fill(tile: tuple[slice, slice]) -> None:
            i, j = tile
            a, b = A[i], B[j]
            if self.index is not None:
                moved = a.take(self.index, axis=1).reshape(-1, a.shape[1])
                K[i, j] = reduce((b @ moved.T).reshape(-1, n_shifts), a, b).T
                return
            spectra, conjugates = self._spectra(a), self._spectra(b).conj()
            for k, line in enumerate(K[i, j]):
                U = self._correlate(spectra[:, k], conjugates, a[k, -1] * b[:, -1])
                line[:] = reduce(U, a[k : k + 1], b)[:, 0]

        tiles = [
            (i, slice(start, start + n_b))
            for i in batches(len(A), n_a)
            for start in range(i.start if same else 0, len(B), n_b)
        ]
        # Each thread holds some megabytes, so their number is bounded.
        in_threads(fill, tiles, min(8, len(tiles), threads_for(K.size * n_shifts)))
        if same:
            for k in range(1, len(K)):
                K[k, :k] = K[:k, k]
        return K
