"""The calendar periods for which a budget holds: hours, days, weeks or months."""

from __future__ import annotations

import datetime
import zoneinfo
from typing import Any, NamedTuple

from .._utils.durations import DAY, HOUR, SECOND, read_duration

_MICROSECOND = datetime.timedelta(microseconds=1)
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MONDAY = datetime.datetime(1970, 1, 5)  # periods are counted from this local midnight
# Zones whose offsets agree on these days are taken for one, such as UTC and Etc/UTC.
_SEASONS = datetime.datetime(2025, 1, 1), datetime.datetime(2025, 7, 1)


class Period(NamedTuple):
    """One period of a series. Times are microseconds since 1970."""

    series: str  # its length and its zone's offsets, however the user spelled them
    start: int
    end: int

    @classmethod
    def at(cls, time: int, per: Any, timezone: Any) -> Period:
        """Return the period that holds `time`. Raise for a bad `per` or `timezone`."""
        zone = read_zone(timezone)
        offsets = " ".join(f"{day.replace(tzinfo=zone):%z}" for day in _SEASONS)
        local = (_EPOCH + time * _MICROSECOND).astimezone(zone).replace(tzinfo=None)
        if isinstance(per, str) and per == "month":
            name, first = per, datetime.datetime(local.year, local.month, 1)
            last = (first + datetime.timedelta(days=31)).replace(day=1)
        else:
            length = _read_length(per)
            name, past = f"{length // SECOND}s", (local - _MONDAY) // _MICROSECOND
            past %= length
            if HOUR % length == 0:  # an hour that the clocks repeat is another period
                return cls(f"{name} {offsets}", time - past, time - past + length)
            first = local - past * _MICROSECOND
            last = first + length * _MICROSECOND
        ends = (
            (t.replace(tzinfo=zone) - _EPOCH) // _MICROSECOND for t in (first, last)
        )
        return cls(f"{name} {offsets}", *ends)

    def position(self, time: int) -> float:
        """Return the share of the period that has passed."""
        return min(max((time - self.start) / (self.end - self.start), 0.0), 1 - 1e-12)


def _read_length(per: Any) -> int:
    try:
        length = read_duration(per, "per")
    except ValueError:
        length = 0
    if (
        not 0 < length <= 366 * DAY
        or length % SECOND
        or (DAY % length and length % DAY)
    ):
        raise ValueError(
            "per must be 'month', up to 366 whole days such as '1D' or '7D', or whole "
            f"seconds that divide a day, such as '1h' or '15min'; got {per!r}."
        )
    return length


def read_zone(zone: Any) -> datetime.tzinfo:
    name = str(zone)  # a ZoneInfo gives its key
    try:
        return datetime.UTC if name == "UTC" else zoneinfo.ZoneInfo(name)
    except (KeyError, OSError, TypeError, ValueError):
        raise ValueError(
            f"timezone must be a known name such as 'Europe/Zurich'; got {zone!r}. If "
            "this system has no time zones, install the package tzdata."
        ) from None
