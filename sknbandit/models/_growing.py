"""Arrays that never change, and yet grow at the cost of the new rows alone.

Each is a view of the first rows of a buffer with room to spare. The longest view may
grow into that room, which no other view can see. Any other array is copied.
"""

from __future__ import annotations

import threading

import numpy as np

from .._utils.typing import Array
from ..kernels._prepared import Rows

_claim = threading.Lock()


class _Buffer(np.ndarray):
    n_used: int


def append(old: Array, rows: Array) -> Array:
    """Return the rows of `old` followed by `rows`."""
    if not len(old):
        return rows.copy()
    whole, n_old = old.base, len(old)
    buffer, n = getattr(whole, "base", None), n_old + len(rows)
    with _claim:
        if type(buffer) is _Buffer and buffer.n_used == n_old and n <= len(buffer):
            buffer.n_used = n
        else:
            whole = None
    if whole is None:
        buffer = _Buffer((n + n // 4 + 16, *old.shape[1:]))
        buffer.n_used, whole = n, buffer.view(np.ndarray)
        whole[:n_old] = old
    whole[n_old:n] = rows
    return whole[:n]


def append_rows(old: Rows, rows: Rows) -> Rows:
    return Rows(
        append(old.vectors, rows.vectors), append(old.amplitudes, rows.amplitudes)
    )
