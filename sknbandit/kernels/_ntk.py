"""The neural tangent kernel (NTK) of a fully connected ReLU network.

Between unit vectors the NTK is a function ``t(u)`` of their cosine `u`. `NTK` is the
sklearn kernel, and `PreparedNTK` computes it with the compiled loops of `_fused`.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Hyperparameter
from sklearn.utils import gen_even_slices

from .._utils.linalg import directions, inner, product
from .._utils.optional import loops
from .._utils.parameters import check_flag, check_integer, check_number
from .._utils.threads import MIN_PARALLEL_ENTRIES, in_threads, threads_for
from .._utils.typing import Array
from ..data import check_vector
from ._base import BaseKernel, bias_hyperparameter
from ._prepared import PreparedKernel, Rows, check_magnitude


class NTK(BaseKernel):
    """Neural tangent kernel of an infinitely wide, fully connected ReLU network.

    With ``z = [x / length_scale, bias]``, start from ``s = t = cos(z, z')``. Each
    hidden layer sets ``a = pi - arccos(s)``, ``s = (s*a + sqrt(1 - s*s)) / pi`` and
    ``t = s + t*a/pi``. The kernel is ``|z| |z'| t``.

    It is not stationary, so centre and scale the features.

    Parameters
    ----------
    depth : int, default=2
        Number of hidden layers.
    bias : float, default=1.0
        A constant feature that is appended to each row. With 0, which gives the
        kernel of Kassraie and Krause (2022), only the direction of a row counts.
    length_scale : float or array-like of shape (n_features,), default=1.0
        What the features are divided by.
    normalize : bool, default=True
        Whether to divide by ``sqrt(k(x, x) k(x', x'))``, for a diagonal of ones.
    bias_bounds : pair of floats or "fixed", default=(1e-3, 1e3)
        The range in which `bias` is tuned. A bias of 0 is always fixed.
    length_scale_bounds : pair of floats or "fixed", default="fixed"
        The range in which `length_scale` is tuned.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn.gaussian_process import GaussianProcessRegressor
    >>> from sknbandit import NTK
    >>> X, y = make_friedman1(300, n_features=5, random_state=0)
    >>> gp = GaussianProcessRegressor(NTK(), alpha=1e-3, normalize_y=True)
    >>> gp.fit(X[:200] - 0.5, y[:200]).score(X[200:] - 0.5, y[200:])
    0.9...
    """

    def __init__(
        self,
        depth: int = 2,
        *,
        bias: float = 1.0,
        length_scale: Any = 1.0,
        normalize: bool = True,
        bias_bounds: Any = (1e-3, 1e3),
        length_scale_bounds: Any = "fixed",
    ) -> None:
        self.depth = depth
        self.bias = bias
        self.length_scale = length_scale
        self.normalize = normalize
        self.bias_bounds = bias_bounds
        self.length_scale_bounds = length_scale_bounds

    @property
    def hyperparameter_bias(self) -> Hyperparameter:
        """How `bias` is tuned."""
        return bias_hyperparameter(self.bias, self.bias_bounds)

    @property
    def hyperparameter_length_scale(self) -> Hyperparameter:
        """How `length_scale` is tuned."""
        size = np.size(self.length_scale)
        return Hyperparameter("length_scale", "numeric", self.length_scale_bounds, size)

    def _prepare(self, n_features: int, *, arms: bool = False) -> PreparedNTK:
        depth = check_integer(self.depth, "depth")
        scales = check_vector(np.atleast_1d(self.length_scale), "length_scale")
        if len(scales) not in (1, n_features) or scales.min() <= 0:
            raise ValueError(
                "length_scale must be a positive number, or one for each of the "
                f"{n_features} features; got {self.length_scale!r}."
            )
        return PreparedNTK(
            depth=depth,
            bias=check_number(self.bias, "bias"),
            length_scale=None if np.all(scales == 1) else scales.copy(),
            normalize=check_flag(self.normalize, "normalize"),
            offset=orthogonal_value(depth) if arms else 0.0,
        )

    def _gradient(self, prepared: PreparedNTK, rows: Rows, K: Array) -> Array:
        # Each parameter multiplies (+1) or divides (-1) some columns of z.
        groups: list[tuple[slice, int]] = []
        if not self.hyperparameter_bias.fixed:
            groups.append((slice(-1, None), 1))
        if not (length_scale := self.hyperparameter_length_scale).fixed:
            if length_scale.n_elements == 1:
                groups.append((slice(-1), -1))
            else:
                groups += [
                    (slice(i, i + 1), -1) for i in range(length_scale.n_elements)
                ]

        gradient = np.empty((*K.shape, len(groups)))
        if not groups:
            return gradient
        u = inner(rows.vectors, rows.vectors)
        slope = slope_at(u, prepared.depth)
        slope *= np.outer(rows.amplitudes, rows.amplitudes)
        np.fill_diagonal(slope, 0.0)
        by_length = -slope * u if prepared.normalize else K - slope * u
        for k, (columns, sign) in enumerate(groups):
            part = np.ascontiguousarray(rows.vectors[:, columns])
            overlap = inner(part, part)
            share = np.diag(overlap)  # the derivative of log |z|
            growth = share[:, None] + share
            gradient[..., k] = sign * (2 * slope * overlap + by_length * growth)
        return gradient


@dataclass(slots=True)
class PreparedNTK(PreparedKernel):
    """Computes the NTK as ``amplitude * amplitude' * (t(cosine) - offset)``.

    `offset` is the part that arms share: ``t(0)`` in a model with arms, otherwise 0.
    """

    depth: int
    bias: float
    length_scale: Array | None
    normalize: bool
    offset: float

    def embed(self, X: Array) -> Rows:
        if self.length_scale is not None:
            with np.errstate(over="ignore"):
                X = X / self.length_scale
            if not np.isfinite(X).all():
                raise ValueError("X / length_scale overflows. Scale the features.")
        rows = Rows(*directions(X, self.bias))
        if self.normalize:
            rows.amplitudes.fill((self.depth + 1) ** -0.5)
        else:
            check_magnitude(rows.amplitudes)
        return rows

    def gram(self, a: Rows, b: Rows | None = None) -> Array:
        other = a if b is None else b
        size = len(a.vectors) * len(other.vectors)
        n_threads = 1 if size < MIN_PARALLEL_ENTRIES else threads_for(size)
        if n_threads == 1:
            K = self._recurse(inner(a.vectors, other.vectors), a, other)
        else:
            K = np.empty((len(a), len(other)))

            def fill(i: slice) -> None:
                np.matmul(a.vectors[i], other.vectors.T, out=K[i])
                self._recurse(K[i], a[i], other)

            in_threads(fill, gen_even_slices(len(a), n_threads), n_threads)
        if b is None:
            K.flat[:: len(K) + 1] = self.diag(a)
        return K

    def column(self, one: Rows, b: Rows) -> Array:
        A, B, depth, offset = one.vectors, b.vectors, self.depth, self.offset
        K, series = np.empty(len(B)), fused().half_angle_series(depth)
        fused().one_row(K, A, B, one.amplitudes, b.amplitudes, depth, series, offset)
        return K

    def _recurse(self, cosines: Array, a: Rows, b: Rows) -> Array:
        """Turn a matrix of cosines into kernel values, in place."""
        layers = self.depth, fused().half_angle_series(self.depth), self.offset
        fused().dense(
            cosines, a.vectors, b.vectors, a.amplitudes, b.amplitudes, *layers
        )
        return cosines

    def diag(self, a: Rows) -> Array:
        if self.normalize:
            diag = np.empty(len(a.vectors))
            diag.fill(1.0 - self.offset / (self.depth + 1))
            return diag
        return a.amplitudes**2 * (self.depth + 1 - self.offset)

    def shared(self, a: Rows) -> Array:
        return a.amplitudes * math.sqrt(self.offset)


def by_log_scale(
    by_kernel: Array, A: Array, B: Array, depth: int, blur: float = 1.0
) -> Array:
    """Backpropagate a gradient through the normalised NTK to each column's log scale.

    `by_kernel` is the gradient with respect to the kernel matrix between the embedded
    vectors `A` and `B`. Each of those has the squared length `blur`.
    """
    cosines, by_cosine = inner(A, B), by_kernel / (depth + 1)
    fused().times_slope(by_cosine, cosines, depth)
    gradient = 2 * np.einsum("ij,ij->j", product(by_cosine.T, A), B)
    gradient -= np.einsum("ij,ij->i", by_cosine, cosines).dot(A**2) / blur
    gradient -= np.einsum("ij,ij->j", by_cosine, cosines).dot(B**2) / blur
    return gradient[:-1]


def slope_at(cosines: Array, depth: int) -> Array:
    """Return the derivative ``t'(u)`` at a C-ordered matrix of cosines."""
    slope = np.ones(cosines.shape)
    fused().times_slope(slope, cosines, depth)
    return slope


@functools.cache
def orthogonal_value(depth: int) -> float:
    """Return ``t(0)``: the NTK of orthogonal rows, such as those of different arms."""
    s = t = 0.0
    for _ in range(depth):
        active = 1.0 - np.arccos(s) / np.pi
        s = s * active + np.sqrt((1.0 - s) * (1.0 + s)) / np.pi
        t = s + t * active
    return float(t)


def fused() -> ModuleType:
    """Return the compiled recursion."""
    return loops("kernels._fused")
