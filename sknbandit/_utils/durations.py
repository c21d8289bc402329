"""Reading a span of time, such as "6h", into whole microseconds."""

from __future__ import annotations

import datetime
import re
from typing import Any

import numpy as np

SECOND, HOUR, DAY = 1_000_000, 3_600_000_000, 86_400_000_000
#: The seconds in each unit.
UNITS = {"ms": 1e-3, "s": 1, "second": 1, "min": 60, "minute": 60, "h": 3600}
UNITS |= {"hour": 3600, "d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}
_SPAN = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(UNITS)})s?", re.IGNORECASE)


def read_duration(given: Any, name: str) -> int:
    """Return a duration in microseconds."""
    seconds = given
    if isinstance(given, str) and (found := _SPAN.fullmatch(given.strip())):
        seconds = float(found[1]) * UNITS[found[2].lower()]
    elif isinstance(given, datetime.timedelta):
        seconds = given.total_seconds()
    elif isinstance(given, np.timedelta64):
        seconds = given / np.timedelta64(1, "s")
    if not (isinstance(seconds, int | float | np.number) and 1e-6 <= seconds < 1e11):
        raise ValueError(
            f"{name} must be a span of time above 0, such as '2D', '6h', '30min', "
            f"'10s', a timedelta or a number of seconds; got {given!r}."
        )
    return round(float(seconds) * SECOND)
