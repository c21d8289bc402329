"""The uncertainty about dates outside those of the training rows.

The kernel takes a trend to level off where the data end, and is far too sure of that.
So from there on, the targets' level follows a Brownian motion. Its rate is the one at
which the fitted function has changed over time.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..._utils.random import substream
from ..._utils.typing import Array
from ...data._expansions import time_ranges

# The rate is measured on so many rows.
_N_ROWS = 512
# Times are moved by whole years, weeks or days, so that cycles do not count as change.
_PERIODS = 86_400 * np.array([364, 7, 1])


def fit_drift(X: Array, positions: Array, predict: Callable[[Array], Array]) -> Array:
    """Return a row for each range of a time: its position, its ends, and the rates.

    `X` is the encoded table, and `positions` are those of its times. There is a rate
    for each output.
    """
    rng, found = substream(0, "rows"), []
    for j in positions:
        ranges, (first, last) = time_ranges(X[:, j])
        if first == last:
            continue
        inside = np.flatnonzero((first <= X[:, j]) & (X[:, j] <= last))
        rows = X[rng.choice(inside, _N_ROWS)]
        moved, lags = rows.copy(), rng.permutation(rows[:, j]) - rows[:, j]
        period = max(_PERIODS[(last - first) / 2 >= _PERIODS], default=1e-6)
        lags -= np.fmod(lags, period)
        moved[:, positions] += lags[:, None]  # so that an end stays after its start
        changes = np.square(predict(moved) - predict(rows)).sum(axis=0)
        rates = changes / (np.abs(lags).sum() or np.inf)
        found += [[j, *ends, *rates] for ends in ranges]
    return np.array(found)


def drift_variances(drift: Array, X: Array, n_outputs: int) -> Array:
    """Return the variances that it adds before and after the nearest range.

    The shape is (2, n_rows, n_outputs). Of a row's times, the most uncertain counts.
    """
    variances = np.zeros((2, len(X), n_outputs))
    for j in {int(row[0]) for row in drift}:
        ranges = drift[drift[:, 0] == j]
        starts, ends, rates = ranges[:, 1], ranges[:, 2], ranges[0, 3:]
        nearest = np.searchsorted((ends[:-1] + starts[1:]) / 2, X[:, j])
        distances = np.array([starts[nearest] - X[:, j], X[:, j] - ends[nearest]])
        variances = np.fmax(variances, distances[..., None] * rates)
    return variances
