"""Splitting rows by their arm."""

from __future__ import annotations

import numpy as np

from .._typing import Array


def rows_by_arm(arms: Array) -> list[tuple[int, Array | slice]]:
    """Return each arm that occurs, with the positions of its rows."""
    if len(arms) == 1 or (arms == arms[0]).all():
        return [(int(arms[0]), slice(None))]
    order = np.argsort(arms, kind="stable")
    distinct, starts = np.unique(arms[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))
