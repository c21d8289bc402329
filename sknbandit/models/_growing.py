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
    buffer, n = old.base, len(old) + len(rows)
    with _claim:
        if type(buffer) is _Buffer and buffer.n_used == len(old) and n <= len(buffer):
            buffer.n_used = n
        else:
            buffer = None
    if buffer is None:
        buffer = _Buffer((n + n // 4 + 16, *old.shape[1:]))
        buffer.n_used, buffer[: len(old)] = n, old
    new: Array = np.ndarray((n, *old.shape[1:]), buffer=buffer)
    new[len(old) :] = rows
    return new


def append_rows(old: Rows, rows: Rows) -> Rows:
    return Rows(
        append(old.vectors, rows.vectors), append(old.amplitudes, rows.amplitudes)
    )
