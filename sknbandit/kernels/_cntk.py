"""The convolutional NTK (CNTK): the NTK averaged over cyclic shifts of its inputs.

`CNTK` is the sklearn kernel. `PreparedCNTK` computes it in tiles that fit the
processor's cache. ``t(u)`` is the NTK of two unit vectors whose cosine is `u`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft
from sklearn.gaussian_process.kernels import Hyperparameter

from .._utils.linalg import batches, directions
from .._utils.parameters import check_flag, check_integer, check_number
from .._utils.shifts import Pooling
from .._utils.threads import in_threads, threads_for
from .._utils.typing import Array
from ._base import BaseKernel, bias_hyperparameter
from ._ntk import fused, orthogonal_value, slope_at
from ._prepared import PreparedKernel, Rows, check_magnitude

# The numbers in a tile of cosines, and in a block of rows that is prepared at once.
_TILE, _BLOCK = 2**17, 2**20
# Up to so many shifts, a matrix product for each is faster than an FFT for all.
_MAX_PRODUCTS = 128

#: Maps the cosines (len(B) * len(A), n_shifts), A and B to a (len(B), len(A)) matrix.
Reduction = Callable[[Array, Array, Array], Array]


class CNTK(BaseKernel):
    """Convolutional NTK: the `NTK` averaged over cyclic shifts of both rows.

    With every shift and one hidden layer, this is Equation 8 of Kassraie and Krause
    (2022): a circular convolution whose filters are as large as the input, then
    global average pooling. On images, local pooling usually does better.

    Parameters
    ----------
    depth : int, default=1
        Number of hidden layers. Those after the first act on each position alone.
    bias : float, default=1.0
        A constant feature that is appended to each row, and is not shifted.
    image_shape : tuple of int, default=None
        What a row is the flat form of: ``(height, width)`` or ``(height, width,
        channels)``. By default it is a signal; one with channels is ``(length, 1,
        channels)``.
    pool_size : int, default=None
        Average over so many shifts along each axis; by default over all.
    normalize : bool, default=True
        Whether to divide by ``sqrt(k(x, x) k(x', x'))``, for a diagonal of ones.
    bias_bounds : pair of floats or "fixed", default=(1e-3, 1e3)
        The range in which `bias` is tuned. A bias of 0 is always fixed.

    Examples
    --------
    >>> from sknbandit import CNTK
    >>> CNTK()([[1, 2, 0, 0]], [[0, 0, 1, 2], [1, 0, 2, 0]]).round(2)
    array([[1.  , 0.9...]])
    """

    def __init__(
        self,
        depth: int = 1,
        *,
        bias: float = 1.0,
        image_shape: tuple[int, ...] | None = None,
        pool_size: int | None = None,
        normalize: bool = True,
        bias_bounds: Any = (1e-3, 1e3),
    ) -> None:
        self.depth = depth
        self.bias = bias
        self.image_shape = image_shape
        self.pool_size = pool_size
        self.normalize = normalize
        self.bias_bounds = bias_bounds

    @property
    def hyperparameter_bias(self) -> Hyperparameter:
        """How `bias` is tuned."""
        return bias_hyperparameter(self.bias, self.bias_bounds)

    def _prepare(self, n_features: int, *, arms: bool = False) -> PreparedCNTK:
        depth = check_integer(self.depth, "depth")
        return PreparedCNTK(
            depth=depth,
            bias=check_number(self.bias, "bias"),
            pooling=Pooling.of(self.image_shape, self.pool_size, n_features),
            normalize=check_flag(self.normalize, "normalize"),
            offset=orthogonal_value(depth) if arms else 0.0,
        )

    def _block_rows(self, prepared: PreparedCNTK) -> int:
        return int(np.clip(2**21 // np.prod(prepared.pooling.shape), 1, 1024))

    def _gradient(self, prepared: PreparedCNTK, rows: Rows, K: Array) -> Array:
        if self.hyperparameter_bias.fixed:
            return super()._gradient(prepared, rows, K)
        gradient = prepared.change_with_bias(rows.vectors)
        gradient *= rows.amplitudes
        gradient *= rows.amplitudes[:, None]
        # The derivative of the logarithm of each amplitude.
        if prepared.normalize:
            growth = -0.5 * gradient.diagonal()
        else:
            growth = rows.vectors[:, -1] ** 2
        for line, values, own in zip(gradient, K, growth, strict=True):
            line += values * (growth + own)
        return gradient[..., None]


@dataclass
class PreparedCNTK(PreparedKernel):
    """Computes ``amplitude * amplitude' * (mean of t(cosine) over shifts - offset)``.

    The cosines come from a matrix product for each shift if there are few shifts, and
    otherwise from an FFT. `offset` is the part that arms share, as in `PreparedNTK`.
    """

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
            shape, a, b = (len(B), len(A), -1), A[:, -1], B[:, -1:]
            slope, U = slope_at(U, self.depth).reshape(shape), U.reshape(shape)
            # The slope is infinite for equal rows, but the bias cannot separate them.
            slope[U > 1 - 1e-14] = 0.0
            weighted = slope @ self.weights, (slope * U) @ self.weights
            return 2 * a * b * weighted[0] - (a**2 + b**2) * weighted[1]

        return self._over_pairs(change, Z, Z, True)

    def _means(self, U: Array, A: Array, B: Array) -> Array:
        """Return the mean of `t` over shifts for each pair; a `Reduction`."""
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
        """Apply `reduce` to every pair of rows; to one triangle if `A` is `B`."""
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
