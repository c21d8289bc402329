"""The path from contexts to the moments for a choice. Importing this imports numba.

The mean is exact. The variance conditions the Nystroem residual on each row's nearest
neighbours alone (Vecchia 1988), which takes no pass over the arm's Cholesky factor.
"""

from __future__ import annotations

import math
from typing import Any

import numba
import numpy as np
from numba import types

from ..._utils.compiled import OPTIONS, compiled
from ..._utils.typing import Array
from ...kernels._fused import _all_layers, _weighted_sum, dense

N_NEIGHBOURS = 10

_MATRIX = types.Array(types.float64, 2, "C", readonly=True)
_VECTOR = types.Array(types.float64, 1, "C", readonly=True)
_INDICES = types.Array(types.intp, 1, "C", readonly=True)
_OUTPUT = types.float64[:, ::1]
_KERNEL = types.float64, types.int64, _VECTOR  # a scale, the depth and its series
# See `LatentPosterior._pack`.
_ARM = types.Tuple([*[_MATRIX] * 3, *[_VECTOR] * 5, _MATRIX, _MATRIX])
_ARMS = types.ListType(_ARM)


@numba.njit(**OPTIONS)
def _product(A: Array, B: Array) -> Array:
    """Return ``A @ B``. For one row, BLAS's matrix product would be far slower."""
    return np.dot(A[0], B).reshape(1, -1) if len(A) == 1 else np.dot(A, B)


@compiled(_OUTPUT, _MATRIX, _INDICES, _VECTOR, _VECTOR, _INDICES, _VECTOR, _VECTOR)
def standardise(
    Z: Array,
    X: Array,
    numbers: Array,
    low: Array,
    width: Array,
    trends: Array,
    knots: Array,
    heights: Array,
) -> None:
    """Fill `Z` with the inputs of the numbers; the arguments are `InputMap`'s."""
    for j in range(len(numbers)):
        reach = 0.0 if j in trends else 1.0
        first, last = (
            np.searchsorted(knots, 4 * j - 1),
            np.searchsorted(knots, 4 * j + 2),
        )
        for i in range(len(X)):
            place = (X[i, numbers[j]] - low[j]) / width[j]
            if math.isnan(place):
                Z[i, j] = 0.0
                continue
            place, k = min(max(place, -reach), 1 + reach) + 4 * j, first
            while k + 1 < last and knots[k + 1] <= place:
                k += 1
            # Not by the slope, which overflows between knots that are very close.
            passed = (place - knots[k]) / (knots[k + 1] - knots[k])
            Z[i, j] = heights[k] + passed * (heights[k + 1] - heights[k])


@compiled(
    _OUTPUT, _MATRIX, _INDICES, _INDICES, types.float64, *[_VECTOR] * 3, types.intp
)
def fill_design(
    design: Array,
    inputs: Array,
    linear: Array,
    at_linear: Array,
    size: float,
    times: Array,
    knots: Array,
    steps: Array,
    at_drift: int,
) -> None:
    """Fill in the constant, linear and drift features. One time may serve all rows."""
    for i, row in enumerate(design):
        row[0], time = 1.0, times[i % len(times)]
        for j in range(len(linear)):
            row[at_linear[j]] = inputs[i, linear[j]] / size
        for j in range(len(steps)):
            passed = (time - knots[j]) / (knots[j + 1] - knots[j])
            row[at_drift + j] = min(max(passed, 0.0), 1.0) * steps[j]


@compiled(_OUTPUT, _MATRIX, _VECTOR, _MATRIX, *_KERNEL, returns=_OUTPUT)
def landmark_kernel(
    vectors: Array,
    inputs: Array,
    scales: Array,
    centres: Array,
    blur: float,
    depth: int,
    series: Array,
) -> Array:
    """Embed inputs as `vectors` for the NTK, and return their kernel with `centres`."""
    for i, vector in enumerate(vectors):
        for j in range(len(scales)):
            vector[j] = inputs[i, j] * scales[j]
        vector[-1] = 1.0
        vector *= math.sqrt(blur / _weighted_sum(vector, vector))
    K = _product(vectors, centres.T)
    amplitudes = np.full(len(K), 1 / (depth + 1)), np.ones(len(centres))
    dense(K, vectors, centres, *amplitudes, depth, series, 0.0)
    return K


@numba.njit(**OPTIONS)
def _differ(a: Array, b: Array) -> bool:
    return np.abs(a - b).max() > 1e-12


@numba.njit(**OPTIONS)
def _nearest(cosines: Array, vectors: Array, roots: Array) -> tuple[Array, Array]:
    """Return the closest distinct rows, and the precision of each with its copies."""
    best, precisions = np.zeros(N_NEIGHBOURS + 1, np.intp), np.zeros(N_NEIGHBOURS + 1)
    keys, n, least = np.empty(N_NEIGHBOURS + 1), 0, -2.0
    for j in range(len(cosines)):
        if cosines[j] < least:
            continue
        key, place = np.rint(cosines[j] * 2.0**36), n  # rounding must not break ties
        while place and keys[place - 1] < key:
            place -= 1
        tie = place - 1
        while tie >= 0 and keys[tie] == key and _differ(vectors[best[tie]], vectors[j]):
            tie -= 1
        if tie >= 0 and keys[tie] == key:
            precisions[tie] += roots[j] ** 2
            continue
        for k in range(n, place, -1):
            best[k], keys[k] = best[k - 1], keys[k - 1]
            precisions[k] = precisions[k - 1]
        best[place], keys[place], precisions[place] = j, key, roots[j] ** 2
        n = min(n + 1, N_NEIGHBOURS)
        if n == N_NEIGHBOURS:
            least = (keys[n - 1] - 1) * 2.0**-36
    return best[:n], precisions[:n]


@numba.njit(**OPTIONS)
def _gather(A: Array, rows: Array) -> Array:
    """Return ``A[rows]``, which is several times slower in numba."""
    result = np.empty((len(rows), A.shape[1]))
    for k, row in enumerate(rows):
        for j in range(A.shape[1]):
            result[k, j] = A[row, j]
    return result


@numba.njit(**OPTIONS)
def _kriging_weights(K: Array, noises: Array, covariances: Array) -> Array:
    """Solve ``(K + diag(noises)) w = covariances`` by Cholesky, in `K`'s lower part."""
    w = covariances.copy()
    for a in range(len(w)):
        left = K[a, a]
        least = 1e-8 * abs(left)
        for b in range(a):
            entry = K[a, b]
            for j in range(b):
                entry -= K[a, j] * K[b, j]
            K[a, b] = entry = entry / K[b, b]
            left -= entry**2
            w[a] -= entry * w[b]
        K[a, a] = math.sqrt(max(left, least) + noises[a])
        w[a] /= K[a, a]
    for a in range(len(w) - 1, -1, -1):
        w[a] /= K[a, a]
        for b in range(a):
            w[b] -= K[a, b] * w[a]
    return w


@numba.njit(**OPTIONS)
def _add_weight_variance(
    variance: Array, design: Array, scaled: Array, own: Array, Q: Array, crossed: Array
) -> None:
    """Add the variance of an arm's own and crossed weights. `scaled` is work space."""
    for i in range(len(design)):
        for j in range(len(own)):
            scaled[i, j] = design[i, j] * own[j]
        variance[i] += _weighted_sum(scaled[i], design[i])
    c = len(crossed)
    first = np.ascontiguousarray(design[:, :c])
    if len(Q):
        explained = _product(scaled, Q.T)
        for i in range(len(design)):
            variance[i] -= _weighted_sum(explained[i], explained[i])
        if c:
            first = first - _product(explained, Q)[:, :c]
    if c:
        spread = _product(first, crossed)
        for i in range(len(design)):
            variance[i] += _weighted_sum(spread[i], first[i])
    for i in range(len(design)):
        variance[i] = max(variance[i], 0.0)


@compiled(types.intp, _ARM, returns=_ARMS)
def repeated(n: int, arm: tuple[Array, ...]) -> Any:
    """Return a list of `n` places for packed arms, all of which hold this one."""
    arms = numba.typed.List()
    for _ in range(n):
        arms.append(arm)
    return arms


@compiled(_ARMS, types.boolean[::1], types.intp, _ARM, nogil=False)
def put(arms: Any, is_packed: Array, index: int, arm: tuple[Array, ...]) -> None:
    """Fill a place, at most once: another thread may be reading it."""
    if not is_packed[index]:
        arms[index], is_packed[index] = arm, True


@compiled(
    types.float64[:, :, :], *[_MATRIX] * 3, _ARMS, _INDICES, types.float64, *_KERNEL
)
def fill_moments(
    moments: Array,
    vectors: Array,
    leading: Array,
    design: Array,
    packed: Any,
    arms: Array,
    peak: float,
    scale: float,
    depth: int,
    series: Array,
) -> None:
    """Fill in each arm's mean and variance, at rows that have been embedded.

    `moments` has the shape (2, n_rows, n_arms), or (1, n_rows, n_arms) for the means
    alone. `scale` is the residual's. `peak` is the NTK of a row with itself, or 0 if
    the residual counts as noise.
    """
    share, has_variance = 1.0 / (depth + 1), len(moments) > 1
    between, scaled = np.empty(design.shape), np.empty(design.shape)
    for i in range(len(design) * has_variance):
        moments[1, i] = scale * max(peak - _weighted_sum(leading[i], leading[i]), 0.0)
    for k, arm in enumerate(arms):
        Z, features, designs, roots, dual, by_leading, weights = packed[arm][:7]
        own, Q, crossed = packed[arm][7:]
        for i in range(len(design)):
            moments[0, i, k] = _weighted_sum(design[i], weights)
            for j in range(len(own)):
                between[i, j] = design[i, j]
        if len(roots):
            cosines, t = _product(vectors, Z.T), np.empty(len(roots))
            for i in range(len(design)):
                _all_layers(cosines[i], t, depth, series)
                moments[0, i, k] += share * _weighted_sum(t, dual)
                moments[0, i, k] -= _weighted_sum(leading[i], by_leading)
                if not has_variance:
                    continue
                near, precisions = _nearest(cosines[i], Z, roots)
                A, F = _gather(Z, near), _gather(features, near)
                K = np.empty((len(near), len(near)))
                _all_layers(np.dot(A, A.T).reshape(-1), K.reshape(-1), depth, series)
                K = scale * (share * K - np.dot(F, F.T))
                covariances = scale * (share * t[near] - np.dot(F, leading[i]))
                w = _kriging_weights(K, 1.0 / precisions, covariances)
                moments[1, i, k] -= _weighted_sum(w, covariances)
                between[i] -= np.dot(w, _gather(designs, near))
        if has_variance:
            _add_weight_variance(moments[1, :, k], between, scaled, own, Q, crossed)


@compiled(types.float64[::1], types.float64[::1])
def censor(means: Array, stds: Array) -> None:
    """Censor normal beliefs at 1, in place: their means, and the bounds at two stds."""
    for i, std in enumerate(stds):
        z = (means[i] - 1) / (std + 1e-12)
        above = z * math.erfc(-z / math.sqrt(2)) / 2
        above += math.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
        means[i] = min(means[i] - std * above, 1.0)
        stds[i] = min(std, (1 - max(means[i], 0.0)) / 2)
