"""The rows that are kept, as one table."""

from __future__ import annotations

import numpy as np

from ..._utils.typing import Array
from .._base import Feedback, rows_by_arm

#: The columns of a table; the context follows. `STAMP` is the count of rows up to the
#: end of a row's time. A row of a summary has `POOLED` that many contexts.
TIME, ARM, SLOT, WEIGHT, STAMP, POOLED, REWARD, CONTEXT = range(8)
# A reward is held back if it is so many times as far out as any other of its arm, and
# so many others show that arm's tail.
OUTLIER, TAIL_ROWS = 10.0, 10


def table_of(feedback: Feedback, times: Array | float, n_before: int) -> Array:
    """Return the rows by time, and within one time in an order that looks random.

    It depends on which rows they are, and not on the order in which they came.
    """
    X, arms, y, weights = feedback[:4]
    table = np.empty((len(y), CONTEXT + X.shape[1]))
    table[:, TIME], table[:, ARM], table[:, WEIGHT] = times, arms, weights
    table[:, SLOT] = 0 if feedback.slots is None else feedback.slots
    table[:, REWARD], table[:, CONTEXT:] = y, X
    table[:, STAMP], table[:, POOLED] = n_before + len(y), 1.0
    if len(y) == 1:
        return table
    bits = (table + 0.0).view(np.int64)
    bits[np.isnan(table)] = np.iinfo(np.int64).max
    # These bytes sort as the numbers do.
    keys = (bits ^ (bits >> 63 | np.iinfo(np.int64).min)).astype(">i8")
    order = keys.view(f"V{8 * table.shape[1]}").ravel().argsort()
    order = order[np.random.RandomState(0).permutation(len(y))]
    table = table[order[table[order, TIME].argsort(kind="stable")]]
    table[:, STAMP] = n_before + table[:, TIME].searchsorted(table[:, TIME], "right")
    return table


def held_back(table: Array) -> tuple[Array, dict[int, tuple[float, float]]]:
    """Return the rewards, and for each arm the range beyond which one is not believed.

    Such a reward counts as the next most extreme, until a second one confirms it.
    """
    y, limits = table[:, REWARD].copy(), {}
    is_light = table[:, WEIGHT] <= 2 * np.median(table[:, WEIGHT])
    for arm, i in rows_by_arm(table[:, ARM].astype(np.intp)):
        rows, factor = np.arange(len(y))[i], OUTLIER
        if len(rows) <= TAIL_ROWS:  # then all arms show the tail, but far less well
            rows, factor = np.arange(len(y)), OUTLIER**3
        middle = float(np.median(y[rows]))
        gaps = np.abs(y[rows] - middle)
        if np.count_nonzero(gaps) > TAIL_ROWS:
            second, first = np.argpartition(gaps, -2)[-2:]
            top, reach = rows[first], gaps[first]
            is_suspect = is_light[top] and table[top, ARM] == arm
            if is_suspect and reach > factor * gaps[second]:
                reach = gaps[second]
                y[top] = middle + np.sign(y[top] - middle) * reach
            limits[arm] = middle - factor * reach, middle + factor * reach
    return y, limits
