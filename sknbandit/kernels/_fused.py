"""The layer recursion of the NTK, compiled. Importing this module imports numba.

Throughout, ``t(u)`` is the NTK of two unit vectors whose cosine is `u`.

The loops release the GIL and start no threads, so they can be called from any number
of threads and from forked processes. `_utils.threads` spreads them over the cores.

All that they call and read is in this file: numba renews its cache when this file
changes, and watches no other. For that reason, touch ``models/auto/_compiled.py``
after a change to the functions that it imports.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numba
import numpy as np
from numba import types
from numpy.polynomial import chebyshev

from .._utils.compiled import OPTIONS, compiled
from .._utils.forks import no_fork
from .._utils.typing import Array

# arccos(1 - w) = pi * sqrt(w) * polynomial(w) on [0, 1]. These are the coefficients
# of the Chebyshev interpolant, lowest power first; its error is below 1e-16.
_ARCCOS = (
    *(0.45015815807855303, 0.03751317983990087, 0.008440465461671388),
    *(0.002512043390392477, 0.0008547903362064491, 0.00031474841371315293),
    *(0.00012179309995148756, 5.0731412533351425e-05, 1.309086039958728e-05),
    *(3.2318558223146044e-05, -5.4547524452774663e-05, 0.00010880432314973807),
    *(-0.00014684409886035556, 0.00015019896042743733, -0.00010919390624263855),
    *(5.44724070492598e-05, -1.6631828062107084e-05, 2.4222154464628605e-06),
)

# A cosine that is closer than this to +-1 has lost half the digits of its angle.
_COLLINEAR = 1.0 - 1e-8
# Where the vectors are not at hand, one that is closer than this is taken for +-1.
_ROUNDING = 1.0 - 1e-14
# Entries that go through all the layers together, in the first-level cache.
_STRIP = 512
# The length of `half_angle_series`; a multiple of 4.
_N_TERMS = 32
# Up to this depth the series is within 1e-13 of t, relative to the diagonal.
_MAX_SERIES_DEPTH = 5

_INT, _FLOAT = types.int64, types.float64
_OUTPUT = types.float64[:, ::1]
_MATRIX = types.Array(types.float64, 2, "C", readonly=True)
_VECTOR = types.Array(types.float64, 1, "C", readonly=True)
_INDEX = types.Array(types.int64, 2, "C", readonly=True)


@functools.cache
def half_angle_series(depth: int) -> Array:
    """Return `t` as a polynomial in ``v = cos(angle/2) - sin(angle/2)``.

    `t` has a kink at ``u = +-1`` but is analytic in the angle, and `v` costs just
    two square roots. So one polynomial does the work of all layers. Deep networks
    would need too many terms; they get an empty array and run the recursion.
    """
    if depth > _MAX_SERIES_DEPTH:
        return np.empty(0)
    v = chebyshev.chebpts1(4 * _N_TERMS)
    angle = np.pi / 2 - 2 * np.arcsin(v / np.sqrt(2))
    t = np.cos(angle)
    for _ in range(depth):
        t, angle = _next_layer.py_func(t, angle)
    return chebyshev.cheb2poly(chebyshev.chebfit(v, t, _N_TERMS - 1))


@numba.njit(**OPTIONS)
def _next_layer(t: Any, angle: Any) -> tuple[Any, Any]:
    """Take a step of the recursion on the angle, which keeps small angles exact."""
    gap = 2.0 * np.sin(angle / 2) ** 2  # 1 - cos(angle), without cancellation
    gap += (angle * np.cos(angle) - np.sin(angle)) / np.pi
    t = 1.0 - gap + t * (1.0 - angle / np.pi)
    return t, 2.0 * np.arcsin(np.sqrt(np.abs(gap) / 2))


@numba.njit(inline="always", **OPTIONS)
def _arccos_factor(w: float) -> float:
    """Evaluate the polynomial `_ARCCOS` by Horner's rule, in three parallel chains."""
    c, x = _ARCCOS, w * w * w
    p0 = c[0] + x * (c[3] + x * (c[6] + x * (c[9] + x * (c[12] + x * c[15]))))
    p1 = c[1] + x * (c[4] + x * (c[7] + x * (c[10] + x * (c[13] + x * c[16]))))
    p2 = c[2] + x * (c[5] + x * (c[8] + x * (c[11] + x * (c[14] + x * c[17]))))
    return p0 + w * (p1 + w * p2)


@numba.njit(**OPTIONS)
def _layer_by_layer(t: Array, depth: int) -> None:
    """Turn the cosines in `t` into the NTK of unit vectors, at any depth."""
    s = t.copy()
    for _ in range(depth):
        for j in range(len(t)):
            cosine = s[j]
            w = 1.0 - abs(cosine)
            w = w if w > 1.0 - _ROUNDING else 0.0
            acute = math.sqrt(w) * _arccos_factor(w)
            both_active = 1.0 - acute if cosine >= 0.0 else acute
            cosine = cosine * both_active + math.sqrt(w * (2.0 - w)) * (1.0 / math.pi)
            s[j] = cosine
            t[j] = cosine + t[j] * both_active


@numba.njit(**OPTIONS)
def _all_layers(u: Array, t: Array, depth: int, series: Array) -> None:
    """Write the NTK of the cosines `u` to `t`; see `half_angle_series`."""
    if not len(series):
        t[:] = u
        _layer_by_layer(t, depth)
        return
    c, n = series, _N_TERMS
    for j in range(len(u)):
        gap = 1.0 - abs(u[j])
        gap = 0.5 * gap if gap > 1.0 - _ROUNDING else 0.0
        v = math.copysign(math.sqrt(1.0 - gap) - math.sqrt(gap), u[j])
        v2 = v * v
        v4 = v2 * v2
        p0, p1, p2, p3 = c[n - 4], c[n - 3], c[n - 2], c[n - 1]
        for k in range(n - 8, -1, -4):  # unrolled by the compiler
            p0, p1 = p0 * v4 + c[k], p1 * v4 + c[k + 1]
            p2, p3 = p2 * v4 + c[k + 2], p3 * v4 + c[k + 3]
        t[j] = p0 + v * p1 + v2 * (p2 + v * p3)


@numba.njit(**OPTIONS)
def _from_vectors(a: Array, b: Array, depth: int) -> float:
    """Return `t` for nearly equal or opposite unit vectors, from their exact angle."""
    apart = together = 0.0
    for k in range(len(a)):
        apart += (a[k] - b[k]) ** 2
        together += (a[k] + b[k]) ** 2
    if apart < 1e-30:
        return depth + 1.0
    angle = 2.0 * math.atan2(math.sqrt(apart), math.sqrt(together))
    t = math.cos(angle)
    for _ in range(depth):
        t, angle = _next_layer(t, angle)
    return t


@compiled(_OUTPUT, _MATRIX, _MATRIX, _VECTOR, _VECTOR, _INT, _VECTOR, _FLOAT)
def dense(
    K: Array,
    A: Array,
    B: Array,
    a: Array,
    b: Array,
    depth: int,
    series: Array,
    offset: float,
) -> None:
    """Replace ``K = A @ B.T``, of unit rows, by ``outer(a, b) * (t(K) - offset)``."""
    buffer = np.empty(_STRIP)
    for i in range(K.shape[0]):
        for start in range(0, K.shape[1], _STRIP):
            u, scale = K[i, start : start + _STRIP], b[start : start + _STRIP]
            t = buffer[: len(u)]
            _all_layers(u, t, depth, series)
            n_collinear = 0
            for j in range(len(u)):
                n_collinear += abs(u[j]) > _COLLINEAR
            if n_collinear:
                for j in range(len(u)):
                    if abs(u[j]) > _COLLINEAR:
                        t[j] = _from_vectors(A[i], B[start + j], depth)
            amplitude = a[i]
            for j in range(len(u)):
                u[j] = (t[j] - offset) * (amplitude * scale[j])


@compiled(_OUTPUT, _VECTOR, _VECTOR, _INT, _VECTOR, _FLOAT)
def smoothed(
    K: Array, a: Array, b: Array, depth: int, series: Array, blur: float
) -> None:
    """Replace the cosines `K` by ``t(blur * K) / (depth + 1) + outer(a, b) * K``."""
    blurred, t, share = np.empty(len(b)), np.empty(len(b)), 1.0 / (depth + 1)
    for i in range(len(a)):
        u, amplitude = K[i], a[i]
        for j in range(len(u)):
            blurred[j] = blur * u[j]
        _all_layers(blurred, t, depth, series)
        for j in range(len(u)):
            u[j] = share * t[j] + amplitude * b[j] * u[j]


@compiled(_OUTPUT, _MATRIX, _INT)
def times_slope(G: Array, U: Array, depth: int) -> None:
    """Multiply `G` by ``t'(U)``.

    The slope is infinite at ``u = +-1``, where `u` is stationary in every parameter
    and the chain rule's product tends to 0. There the infinite term is left out.
    """
    s, ds = np.empty(U.shape[1]), np.empty(U.shape[1])
    t, dt = np.empty(U.shape[1]), np.empty(U.shape[1])
    for i in range(len(U)):
        for j in range(len(s)):
            s[j], t[j], ds[j], dt[j] = U[i, j], U[i, j], 1.0, 1.0
        for _ in range(depth):
            for j in range(len(s)):
                w = max(1.0 - abs(s[j]), 0.0)
                sine, acute = math.sqrt(w * (2.0 - w)), math.sqrt(w) * _arccos_factor(w)
                active = 1.0 - acute if s[j] >= 0.0 else acute
                d_active = ds[j] / (math.pi * sine) if sine > 1e-7 else 0.0
                s[j], ds[j] = s[j] * active + sine * (1.0 / math.pi), ds[j] * active
                dt[j] = ds[j] + dt[j] * active + t[j] * d_active
                t[j] = s[j] + t[j] * active
        for j in range(len(s)):
            G[i, j] *= dt[j]


@numba.njit(fastmath={"contract", "reassoc"})
def _weighted_sum(values: Array, weights: Array) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k] * weights[k]
    return total


@compiled(_FLOAT[::1], _MATRIX, _MATRIX, _VECTOR, _VECTOR, _INT, _VECTOR, _FLOAT)
def one_row(
    K: Array,
    A: Array,
    B: Array,
    a: Array,
    b: Array,
    depth: int,
    series: Array,
    offset: float,
) -> None:
    """Compute ``A @ B.T`` and `dense` for a single row `A`, without BLAS's overhead."""
    for j in range(len(B)):
        K[j] = _weighted_sum(B[j], A[0])
    dense(K.reshape(1, -1), A, B, a, b, depth, series, offset)


@numba.njit(**OPTIONS)
def _shifted(z: Array, shape: Array, shift: Array) -> Array:
    """Return ``[image[p + shift], bias]`` for ``z = [image[p], bias]``."""
    height, width, channels = shape[0], shape[1], shape[2]
    line, moved = width * channels, z.copy()
    for row in range(height):
        source = (row + shift[0]) % height * line
        for k in range(line):
            moved[row * line + k] = z[source + (k + shift[1] * channels) % line]
    return moved


def _pooled(
    K: Array,
    U: Array,
    A: Array,
    B: Array,
    shifts: Array,
    weights: Array,
    shape: Array,
    depth: int,
    series: Array,
) -> None:
    """Set each entry of `K` to the weighted sum of `t` over a row of `U`.

    A row of `U` holds the cosines between each shift of ``A[i]`` and ``B[j]``, and
    gives ``K[j, i]``. If `K` has one row and `B` several, only the pairs ``i = j`` are
    computed.
    """
    t, n_shifts = np.empty(U.shape[1]), U.shape[1]
    out, paired = K.reshape(-1), len(K) < len(B)
    for pair in range(len(U)):
        u = U[pair]
        _all_layers(u, t, depth, series)
        n_collinear = 0
        for s in range(n_shifts):
            n_collinear += abs(u[s]) > _COLLINEAR
        if n_collinear:
            j, i = (pair, pair) if paired else divmod(pair, len(A))
            for s in range(n_shifts):
                if abs(u[s]) > _COLLINEAR:
                    moved = _shifted(A[i], shape[0], shifts[s])
                    t[s] = _from_vectors(moved, B[j], depth)
        out[pair] = _weighted_sum(t, weights)


@functools.cache
def pooled() -> Any:
    """Return `_pooled`, compiled at first use, so only the CNTK's users wait for it."""
    arrays = _OUTPUT, _MATRIX, _MATRIX, _MATRIX, _INDEX, _VECTOR, _INDEX
    with no_fork:
        return compiled(*arrays, _INT, _VECTOR)(_pooled)
