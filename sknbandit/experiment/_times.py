"""Timestamps and durations, which the database holds as whole microseconds."""

from __future__ import annotations

import datetime
import time
from typing import Any

import numpy as np

from .._utils.durations import DAY as DAY
from .._utils.durations import SECOND, UNITS, read_duration
from .._utils.typing import Array
from ..data import as_python
from ..data._times import in_seconds, read_times

# About the years 1000 and 5000. A larger number counts a finer unit than seconds.
_EARLIEST, _LATEST = -3e10, 1e11


def read_window(window: Any) -> int:
    """Return a duration in microseconds."""
    return read_duration(window, "window")


def read_timestamps(now: Any, n: int) -> Array:
    """Return `n` timestamps, in microseconds since 1970; by default the clock's."""
    if now is None:
        return np.full(n, time.time_ns() // 1000)
    if isinstance(now, str):
        now = datetime.datetime.fromisoformat(now)
    elif np.ndim(now) and isinstance(np.asarray(now).flat[0], str):
        now = [datetime.datetime.fromisoformat(text) for text in as_python(now)]
    times = read_times(now, n) if np.ndim(now) else read_times([now], 1).repeat(n)
    seconds = in_seconds(times)
    if seconds.min() < _EARLIEST or seconds.max() > _LATEST:
        raise ValueError(
            "A time must be a datetime, or a number of seconds since 1970, between the "
            "years 1000 and 5000."
        )
    if times.dtype.kind == "M":
        return times.astype(np.int64)
    return (times * SECOND).round().astype(np.int64)


def read_timestamp(now: Any) -> int:
    if np.ndim(now):
        raise TypeError("now must be a single datetime or number.")
    return int(read_timestamps(now, 1)[0])


def in_words(span: float) -> str:
    """Format a duration for a message, such as "2 days"."""
    for unit in ("day", "hour", "minute", "second"):
        if (count := span / SECOND / UNITS[unit]) >= 1:
            break
    number = f"{count:,.0f}" if count >= 10 else f"{count:.2g}"
    return f"{number} {unit}{'s' * (number != '1')}"
