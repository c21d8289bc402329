"""Single values of a column: what type they are, and how they become floats."""

from __future__ import annotations

import contextlib
import datetime
import decimal
import enum
import math
import numbers
import re
import reprlib
import uuid
from collections.abc import Callable, Iterable
from typing import Any
from zlib import crc32
from zoneinfo import ZoneInfo

import numpy as np

from .._utils.typing import Data
from ._labels import is_missing

_PLAIN_NUMBERS = {float, int, bool, type(None)}
_DURATIONS = datetime.timedelta, np.timedelta64, datetime.time
_NUMBERS = numbers.Real, decimal.Decimal, np.bool_, *_DURATIONS
_TIMES = datetime.date, np.datetime64
_EPOCH = datetime.datetime(1970, 1, 1)
_NUMERAL = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d\d?)?\s*")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# Two words, or a few characters of a script that puts no spaces between its words.
_PHRASE = re.compile(r"\S\s+\S|[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]{5}")
_ADVICE = (
    "If it is a column of categories or text, say so in `column_types`, or give it as "
    "strings from the start. If the value is missing, give None."
)


def is_gap(value: Any) -> bool:
    """Tell a missing value: None, NaN, NaT, NA or a blank string."""
    if isinstance(value, str):
        return not value or value.isspace()
    if isinstance(value, np.datetime64 | np.timedelta64):
        return bool(np.isnat(value))
    return is_missing(value)


def infer_kind(values: Data) -> str | None:
    """Return "number", "time", "category" or "other"; None if all values are gaps."""
    if type(values) is np.ndarray:
        return None if np.isnan(values).all() else "number"
    examples = {type(value): value for value in values if not is_gap(value)}.values()
    if not examples:
        return None
    if all(isinstance(value, _NUMBERS) for value in examples):
        return "number"
    if all(isinstance(value, _TIMES) or is_period(value) for value in examples):
        return "time"
    labels = str | bytes | uuid.UUID | enum.Enum
    is_label = (isinstance(v, labels) or is_interval(v) for v in examples)
    return "category" if any(is_label) else "other"


def is_interval(value: Any) -> bool:
    """Tell a bin of ``pandas.cut``, without importing pandas."""
    return type(value).__name__ == "Interval" and hasattr(value, "closed")


def is_period(value: Any) -> bool:
    """Tell a ``pandas.Period``, such as a month. It is read as the time it starts."""
    return type(value).__name__ == "Period" and hasattr(value, "start_time")


def form_of(value: Any) -> str:
    """Return what a value looks like: "number", "time", "text" or only "category"."""
    if not isinstance(value, str):
        return infer_kind([value]) or "category"
    if len(value) < 40 and _NUMERAL.fullmatch(value):
        return "number"
    with contextlib.suppress(ValueError):
        as_datetime(value)
        return "time"
    return "text" if _PHRASE.search(value) else "category"


def as_number(value: Any) -> float:
    """Return a number or a numeral as a float, and a duration in seconds."""
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, datetime.time):
        return 3600.0 * value.hour + 60 * value.minute + value.second
    if isinstance(value, _TIMES):
        raise ValueError(value)
    if math.isinf(number := float(value)):
        raise ValueError(value)
    return number


def as_datetime(value: Any) -> datetime.datetime:
    """Return a date, an ISO 8601 string or a number of seconds since 1970 as one."""
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    elif isinstance(value, str) and _ISO_DATE.match(value := value.strip()):
        value = datetime.datetime.fromisoformat(value)
    elif is_period(value):
        value = value.start_time
    elif isinstance(value, numbers.Real):
        value = datetime.datetime.fromtimestamp(float(value), datetime.UTC)
    if isinstance(value, datetime.datetime):
        return value
    if isinstance(value, datetime.date):
        return datetime.datetime(value.year, value.month, value.day)
    raise ValueError(value)


def zone_of(values: Iterable[Any]) -> str | None:
    """Return the name of the first value's time zone, if it has a named one."""
    zone = getattr(next(v for v in values if not is_gap(v)), "tzinfo", None)
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return name or ("UTC" if str(zone) == "UTC" else None)


def read_as(
    kind: str,
    values: Data,
    name: str | None,
    zone: str | None = None,
    advice: str = _ADVICE,
) -> Data:
    """Return values as numbers or, for the kind "time", as seconds on a local clock.

    Gaps become NaN. Any other value that cannot be read is an error about the column
    `name`; without a name, it becomes NaN too.
    """
    is_array = type(values) is np.ndarray
    if kind == "number" and (is_array or _PLAIN_NUMBERS.issuperset(map(type, values))):
        with contextlib.suppress(OverflowError):
            floats = np.asarray(values, dtype=float)
            if not np.count_nonzero(np.isinf(floats)):
                return floats
    read = as_number if kind == "number" else _local_seconds(zone)
    floats = np.full(len(values), math.nan)
    for t, value in enumerate(values):
        try:
            floats[t] = math.nan if is_gap(value) else read(value)
        except (ValueError, OverflowError, OSError, TypeError) as error:
            if name is not None:
                raise _unreadable(error, value, kind, name, advice) from None
    return floats


def _local_seconds(zone: str | None) -> Callable[[Any], float]:
    """Return a function from a time to the seconds since 1970 on the zone's clock."""
    tzinfo = datetime.UTC if zone == "UTC" else ZoneInfo(zone) if zone else None

    def read(value: Any) -> float:
        time = as_datetime(value)
        if tzinfo and time.tzinfo:
            with contextlib.suppress(OverflowError):  # at either end of the calendar
                time = time.astimezone(tzinfo)
        return (datetime.datetime.combine(time, time.time()) - _EPOCH).total_seconds()

    return read


def _unreadable(
    error: Exception, value: Any, kind: str, name: str, advice: str
) -> Exception:
    if isinstance(error, TypeError):
        return TypeError(
            f"{name} holds a {type(value).__name__}: {error}. Give each of its parts "
            "a column."
        )
    if isinstance(value, numbers.Real | decimal.Decimal):
        return ValueError(
            f"{name} holds infinity, or a number that is too large for a "
            + ("float." if kind == "number" else "time in seconds since 1970.")
        )
    shown = value if isinstance(value, _TIMES) else reprlib.repr(value)
    form = "a numeral" if kind == "number" else "an ISO 8601 date such as 2030-03-04"
    return ValueError(
        f"{name} held {kind}s so far, and now holds {shown}. A string there must be "
        f"{form}. {advice}"
    )


def spell(value: Any) -> str:
    """Return a category as a string, which is the same for 7, 7.0 and "7"."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, enum.Enum) and isinstance(value, str | int):
        value = value.value  # which it equals, and which stands for it in JSON
    is_fraction = isinstance(value, float | decimal.Decimal)
    is_whole = is_fraction and math.isfinite(value) and value == int(value)
    return str(int(value) if is_whole else value)


def category_hash(value: Any) -> int:
    """Return a 28-bit code, which is the same for 7, 7.0 and "7"."""
    value = value if type(value) is str else spell(value)
    value = {"True": "1", "False": "0"}.get(value, value)
    return crc32(value.encode(errors="surrogatepass")) >> 4
