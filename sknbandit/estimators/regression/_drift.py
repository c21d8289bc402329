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

# The rate is measured on so many rows.
_N_ROWS = 512
# Times are moved by whole years, weeks or days, so that cycles do not count as change.
_PERIODS = 86_400 * np.array([364, 7, 1])


def fit_drift(X: Array, positions: Array, predict: Callable[[Array], Array]) -> Array:
    """Return a row for each time: its position, its range, and each output's rate.

    `X` is the encoded table, and `positions` are those of its times.
    """
    rng, found = substream(0, "rows"), []
    for j in positions:
        known = np.flatnonzero(~np.isnan(X[:, j]))
        if not len(known) or not (span := np.ptp(X[known, j])):
            continue
        rows = X[rng.choice(known, _N_ROWS)]
        moved, lags = rows.copy(), rng.permutation(rows[:, j]) - rows[:, j]
        lags -= np.fmod(lags, max(_PERIODS[span / 2 >= _PERIODS], default=1e-6))
        moved[:, positions] += lags[:, None]  # so that an end stays after its start
        changes = np.square(predict(moved) - predict(rows)).sum(axis=0)
        rates = changes / (np.abs(lags).sum() or np.inf)
        found.append([j, X[known, j].min(), X[known, j].max(), *rates])
    return np.array(found)


def drift_variances(drift: Array, X: Array, n_outputs: int) -> Array:
    """Return the variances that it adds before and after the training rows.

    The shape is (2, n_rows, n_outputs). Of a row's times, the most uncertain counts.
    """
    variances = np.zeros((2, len(X), n_outputs))
    for j, first, last, *rates in drift:
        distances = np.array([first - X[:, int(j)], X[:, int(j)] - last])
        variances = np.fmax(variances, distances[..., None] * rates)
    return variances
