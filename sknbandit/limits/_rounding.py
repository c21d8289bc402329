"""Dependent rounding (Gandhi et al. 2006), compiled. This module imports numba."""

from __future__ import annotations

import numpy as np
from numba import types

from .._utils.compiled import compiled
from .._utils.typing import Array


@compiled(types.int64[:, ::1], types.int64, types.float64[::1])
def round_along_cycles(Q: Array, one: int, uniforms: Array) -> None:
    """Turn each entry into 0 or `one`, keeping its expectation and all sums.

    Every row and column must sum to a multiple of `one`. Then a row or column with a
    fraction has two, so a walk from fraction to fraction closes a cycle. Along it, the
    entries rise and fall in turn until one is whole. `uniforms` has a random number
    for each fractional entry.
    """
    n, k = Q.shape
    rows, arms = np.empty(2 * k + 1, np.int64), np.empty(2 * k + 1, np.int64)
    # The first two rows in which each column may still have a fraction.
    first, second = np.zeros(k, np.int64), np.ones(k, np.int64)
    # Where the walk left each row and each column.
    left_row, left_arm = np.full(n, -1), np.full(k, -1)
    start = n_steps = 0
    while start < k:
        arm, row, length, cycle = start, -1, 0, -1
        while cycle < 0:
            while first[arm] < n and not 0 < Q[first[arm], arm] < one:
                first[arm] += 1
            if first[arm] == n:
                break
            if first[arm] == row:
                second[arm] = max(second[arm], row + 1)
                while not 0 < Q[second[arm], arm] < one:
                    second[arm] += 1
                row = second[arm]
            else:
                row = first[arm]
            rows[length], arms[length], left_arm[arm] = row, arm, length
            length += 1
            cycle = left_row[row]
            if cycle >= 0:
                break
            other = 0
            while other == arm or not 0 < Q[row, other] < one:
                other += 1
            rows[length], arms[length], left_row[row] = row, other, length
            arm, length, cycle = other, length + 1, left_arm[other]
        if cycle < 0:
            start += 1
            continue
        up = down = one
        for j in range(cycle, length):
            value = Q[rows[j], arms[j]] if j % 2 else one - Q[rows[j], arms[j]]
            up, down = min(up, value), min(down, one - value)
        step = up if uniforms[n_steps] * (up + down) < down else -down
        n_steps += 1
        for j in range(length):
            left_row[rows[j]] = left_arm[arms[j]] = -1
            if j >= cycle:
                Q[rows[j], arms[j]] += -step if j % 2 else step
