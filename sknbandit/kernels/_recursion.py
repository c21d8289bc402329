"""The NTK of unit vectors as a function ``t(u)`` of their cosine, and its slope."""

from __future__ import annotations

import functools
from types import ModuleType

import numpy as np

from .._utils.forks import no_fork
from .._utils.typing import Array


def value_and_slope(u: Array, depth: int) -> tuple[Array, Array]:
    """Return ``t(u)`` and its derivative.

    The slope is infinite at ``u = +-1``, where `u` is stationary in every parameter
    and the chain rule's product tends to 0. There the infinite term is left out.
    """
    s = t = np.clip(u, -1.0, 1.0)
    ds = dt = np.ones_like(s)
    for _ in range(depth):
        sine = np.sqrt((1.0 - s) * (1.0 + s))
        active = 1.0 - np.arccos(s) / np.pi
        d_active = np.divide(ds, np.pi * sine, out=np.zeros_like(s), where=sine > 1e-7)
        s, ds = np.minimum(s * active + sine / np.pi, 1.0), ds * active
        t, dt = s + t * active, ds + dt * active + t * d_active
    return t, dt


@functools.cache
def orthogonal_value(depth: int) -> float:
    """Return ``t(0)``: the NTK between two arms of the block encoding."""
    return float(value_and_slope(np.zeros(1), depth)[0][0])


@functools.cache
def fused() -> ModuleType:
    """Return the compiled recursion, loaded at first use: numba is slow to import."""
    with no_fork:
        from . import _fused

    return _fused
