"""The NTK of unit vectors as a function ``t(u)`` of their cosine, and its slope."""

from __future__ import annotations

import functools
from types import ModuleType

import numpy as np

from .._utils.forks import no_fork
from .._utils.typing import Array


def slope_at(cosines: Array, depth: int) -> Array:
    """Return the derivative of `t` at a matrix of cosines, in C order."""
    slope = np.ones(cosines.shape)
    fused().times_slope(slope, cosines, depth)
    return slope


@functools.cache
def orthogonal_value(depth: int) -> float:
    """Return ``t(0)``: the NTK between two arms of the block encoding."""
    s = t = 0.0
    for _ in range(depth):
        active = 1.0 - np.arccos(s) / np.pi
        s = s * active + np.sqrt((1.0 - s) * (1.0 + s)) / np.pi
        t = s + t * active
    return float(t)


@functools.cache
def fused() -> ModuleType:
    """Return the compiled recursion, loaded at first use: numba is slow to import."""
    with no_fork:
        from . import _fused

    return _fused
