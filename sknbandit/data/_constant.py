"""Telling a column that is constant but for rounding error from one that varies.

Standardising such a column would magnify the error to the size of a real feature, and
a small true change at prediction would then look like thousands of stds.
"""

from __future__ import annotations

import numpy as np

from .._utils.typing import Array

# A relative range that arithmetic in float64 may leave of a constant.
_FLOAT64_RANGE = 1e-13
# The same for float32, in units in the last place.
_FLOAT32_ULPS = 4
# Subtracting the constant leaves the error alone: a few steps of a fine binary grid.
_GRID_STEPS, _COARSEST_STEP = 8, 2.0**-20


def constant_columns(X: Array) -> Array:
    """Tell which columns of a matrix vary by rounding error at most. NaN is ignored.

    The test uses the values alone, since a column may have been computed in float32
    and converted since. A column is constant if

    - its range is within 1e-13 of its size; or
    - all its values are float32 numbers, within four units in the last place; or
    - they span at most eight steps of a grid whose step is a power of two, and at
      most ``2**-20``. That is what remains if the constant is subtracted. A real
      quantity in a tiny unit, such as 0 or 1e-9, is not on such a grid.
    """
    low, high = (end.reduce(X).astype(np.float64) for end in (np.fmin, np.fmax))
    with np.errstate(over="ignore", invalid="ignore"):
        ranges = high - low
        ulps = np.spacing(np.maximum(abs(low), abs(high)).astype(np.float32))
    is_constant = ~(ranges > _FLOAT64_RANGE * abs(low))
    is_narrow = ranges <= _FLOAT32_ULPS * ulps
    is_tiny = ranges <= _GRID_STEPS * _COARSEST_STEP
    for j in np.flatnonzero(~is_constant & (is_narrow | is_tiny)):
        values = X[~np.isnan(X[:, j]), j].astype(np.float64)
        is_rounded = is_narrow[j] and (values.astype(np.float32) == values).all()
        is_constant[j] = is_rounded or _is_on_fine_grid(values - low[j])
    return is_constant


def _is_on_fine_grid(offsets: Array) -> bool:
    """Tell whether values from 0 up span a few steps of a fine grid, and no other."""
    step = 2.0 ** np.ceil(np.log2(offsets.max()) - np.log2(_GRID_STEPS))
    if not 0 < step <= _COARSEST_STEP:
        return False
    return bool(not (offsets % step).any() and (offsets % (2 * _COARSEST_STEP)).any())
