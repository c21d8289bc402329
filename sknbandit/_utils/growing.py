"""Appending rows to an immutable array, at the cost of the new rows alone.

Each result is a view of the first rows of a buffer with spare capacity. The longest
view may grow into the rest, which no other view can see. Any other array is copied.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .typing import Array


class _Buffer(np.ndarray):
    #: Has the length of the longest view. Of several threads, one alone can pop it.
    end: dict[int, bool]


def append(old: Array, rows: Array) -> Array:
    """Return the rows of `old` followed by `rows`."""
    if not len(old):
        return rows.copy()
    whole: Any = old.base
    buffer, n_old, n = getattr(whole, "base", None), len(old), len(old) + len(rows)
    if type(buffer) is not _Buffer or n > len(buffer) or not buffer.end.pop(n_old, 0):
        buffer = _Buffer((n + n // 4 + 16, *old.shape[1:]))
        buffer.end, whole = {}, buffer.view(np.ndarray)
        whole[:n_old] = old
    whole[n_old:n] = rows
    buffer.end[n] = True
    return whole[:n]
