"""The times of rounds, as numbers or as datetimes in UTC."""

from __future__ import annotations

import datetime

import numpy as np

from .._utils.typing import Array, Data
from ._numbers import check_vector
from ._tables import check_length


def read_times(times: Data, n_rounds: int) -> Array:
    """Return floats, or dates in UTC. A date without a zone is taken to be in UTC."""
    values = np.asarray(times)
    if values.ndim != 1:
        raise ValueError("times must have a number or a datetime for each round.")
    check_length(values, "times", n_rounds)
    if values.dtype == object and any(isinstance(v, datetime.date) for v in values):
        values = _in_utc(values)
    if values.dtype.kind == "M":
        if (gaps := np.isnat(values)).any():
            raise ValueError(
                f"times has a missing value, first in row {gaps.argmax()}."
            )
        return values.astype("M8[us]")
    if values.dtype.kind in "bm" or any(isinstance(v, str) for v in values[:1]):
        raise TypeError(
            f"times must be numbers or datetimes; got {values[0]!r}. Parse text first, "
            "as pandas.to_datetime does. If a log's column 'time' is something else, "
            "rename it."
        )
    return check_vector(times, "times", n_rounds)


def _in_utc(values: Array) -> Array:
    """Convert datetime objects to numpy's, in UTC. Other values become NaT."""
    dates, zoned = np.full(len(values), "NaT", "M8[us]"), set()
    for t, value in enumerate(values):
        if isinstance(value, datetime.date | np.datetime64) and value == value:
            zoned.add(has_zone := getattr(value, "tzinfo", None) is not None)
            if has_zone and isinstance(value, datetime.datetime):
                offset = np.timedelta64(value.utcoffset(), "us")
                value = np.datetime64(value.replace(tzinfo=None), "us") - offset
            dates[t] = value
    if len(zoned) > 1:
        raise ValueError(
            "Some times have a time zone and some have none. Give all one."
        )
    return dates


def in_seconds(times: Array) -> Array:
    """Return the result of `read_times` as floats: for dates, seconds since 1970."""
    return times.astype(np.int64) / 1e6 if times.dtype.kind == "M" else times
