"""One arm's mean and variance for a choice, compiled. Importing this imports numba.

The mean is exact. The variance conditions the Nystroem residual on each row's nearest
neighbours alone (Vecchia 1988), which takes no pass over the arm's Cholesky factor.
"""

from __future__ import annotations

import math

import numba
import numpy as np
from numba import types

from ..._utils.compiled import OPTIONS, compiled
from ..._utils.typing import Array
from ...kernels._fused import _all_layers, _weighted_sum

N_NEIGHBOURS = 16

_MATRIX = types.Array(types.float64, 2, "C", readonly=True)
_VECTOR = types.Array(types.float64, 1, "C", readonly=True)
_ROWS = types.UniTuple(_MATRIX, 3)  # the NTK's vectors, its eigenfunctions, the design


@numba.njit(**OPTIONS)
def _product(A: Array, B: Array) -> Array:
    """Return ``A @ B``. For one row, BLAS's matrix product would be far slower."""
    return np.dot(A[0], B).reshape(1, -1) if len(A) == 1 else np.dot(A, B)


@numba.njit(**OPTIONS)
def _nearest(cosines: Array, vectors: Array, roots: Array) -> tuple[Array, Array]:
    """Return the closest distinct rows, and the precision of each with its copies."""
    best, precisions, n = np.empty(N_NEIGHBOURS, np.int64), np.empty(N_NEIGHBOURS), 0
    keys, least = np.empty(N_NEIGHBOURS), -2.0
    for j in range(len(cosines)):
        if cosines[j] < least - 1e-12:
            continue
        key, place = np.rint(cosines[j] * 2.0**36), n  # rounding must not break ties
        for k in range(n):
            if keys[k] == key and np.abs(vectors[best[k]] - vectors[j]).max() < 1e-12:
                precisions[k] += roots[j] ** 2
                place = N_NEIGHBOURS
                break
            if keys[k] < key:
                place = k
                break
        if place < N_NEIGHBOURS:
            n = min(n + 1, N_NEIGHBOURS)
            for k in range(n - 1, place, -1):
                best[k], keys[k], precisions[k] = (
                    best[k - 1],
                    keys[k - 1],
                    precisions[k - 1],
                )
            best[place], keys[place], precisions[place] = j, key, roots[j] ** 2
            least = (keys[-1] - 1) * 2.0**-36 if n == N_NEIGHBOURS else least
    return best[:n], precisions[:n]


@numba.njit(**OPTIONS)
def _kriging_weights(K: Array, noises: Array, covariances: Array) -> Array:
    """Solve ``(K + diag(noises)) w = covariances`` by Cholesky, in `K`'s lower part."""
    w = covariances.copy()
    for a in range(len(w)):
        for b in range(a):
            K[a, b] = (K[a, b] - _weighted_sum(K[a, :b], K[b, :b])) / K[b, b]
        left = K[a, a] - _weighted_sum(K[a, :a], K[a, :a])
        K[a, a] = math.sqrt(max(left, 1e-8 * abs(K[a, a])) + noises[a])
        w[a] = (w[a] - _weighted_sum(K[a, :a], w[:a])) / K[a, a]
    for a in range(len(w) - 1, -1, -1):
        w[a] /= K[a, a]
        for b in range(a):
            w[b] -= K[a, b] * w[a]
    return w


@compiled(
    types.float64[:, :],
    *(_ROWS, _ROWS, _VECTOR, _VECTOR, _VECTOR, _VECTOR, _VECTOR, _MATRIX, _MATRIX),
    *(types.float64, types.int64, _VECTOR),
)
def add_moments(
    moments: Array,
    rows: tuple[Array, Array, Array],
    known: tuple[Array, Array, Array],
    roots: Array,
    dual: Array,
    by_leading: Array,
    weights: Array,
    own: Array,
    Q: Array,
    crossed: Array,
    scale: float,
    depth: int,
    series: Array,
) -> None:
    """Add an arm's mean, and the change of its variance, to the two rows of `moments`.

    If that has one row, the variance is skipped.
    The arguments from `known` to `crossed` are those of a `PackedArm`. `scale` is the
    residual's, and the last two describe the NTK.
    """
    (vectors, leading, design), share = rows, 1.0 / (depth + 1)
    between = design.copy()
    if len(roots):
        cosines, t = _product(vectors, known[0].T), np.empty(len(roots))
        for i in range(len(design)):
            _all_layers(cosines[i], t, depth, series)
            moments[0, i] += share * _weighted_sum(t, dual)
            moments[0, i] -= _weighted_sum(leading[i], by_leading)
            if len(moments) == 1:
                continue
            near, precisions = _nearest(cosines[i], known[0], roots)
            n, Z, features = len(near), known[0][near], known[1][near]
            K = np.empty((n, n))
            _all_layers(np.dot(Z, Z.T).reshape(-1), K.reshape(-1), depth, series)
            K = scale * (share * K - np.dot(features, features.T))
            covariances = scale * (share * t[near] - np.dot(features, leading[i]))
            w = _kriging_weights(K, 1.0 / precisions, covariances)
            moments[1, i] -= _weighted_sum(w, covariances)
            between[i] -= np.dot(w, known[2][near])
    for i in range(len(design)):
        moments[0, i] += _weighted_sum(design[i], weights)
    if len(moments) == 1:
        return
    scaled, left, c = between * own, between, len(crossed)
    if len(Q):
        left = between - _product(_product(scaled, Q.T), Q)
    for i in range(len(design)):
        moments[1, i] += _weighted_sum(scaled[i], left[i])
    if c:
        first = np.ascontiguousarray(left[:, :c])
        moments[1] += (_product(first, crossed) * first).sum(axis=1)
