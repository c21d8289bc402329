"""How a report writes numbers, times and the names that users chose."""

from __future__ import annotations

import math
import re
import unicodedata
from typing import Any

import numpy as np

from .._times import DAY

_ESCAPE = re.compile(r"\\(?:\\|x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})")
# Invisible characters that belong to words and emoji: the soft hyphen, joiners, marks
# of direction, and the tags of flags.
_JOINERS = re.compile("[\xad\u200c-\u200f\u2060\U000e0020-\U000e007f]")


def format_number(value: float, digits: int = 3) -> str:
    """Round to some significant digits, with an exponent only for extreme values."""
    if value and not 1e-12 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    if abs(value := float(value)) >= 10 ** (digits - 1):
        return f"{value:,.0f}"
    return np.format_float_positional(value + 0.0, digits, fractional=False, trim="-")


def format_mean(value: float, is_rate: bool) -> str:
    """Format a mean over rounds; as a percentage if it `is_rate`, and "-" if NaN."""
    if not math.isfinite(value):
        return "-"
    return f"{format_number(100 * value)}%" if is_rate else format_number(value)


def format_range(low: float, high: float, is_rate: bool) -> str:
    if not math.isfinite(high - low) or (is_rate and high - low >= 1):
        return "unknown"
    return f"{format_mean(low, is_rate)} to {format_mean(high, is_rate)}"


def format_change(value: float, is_rate: bool) -> str:
    """Format a lift with its sign; that of a rate is counted in 1,000 rounds."""
    if not math.isfinite(value):
        return "-"
    rounded = float(f"{value * (1000 if is_rate else 1):.2g}")
    return "+" * (rounded > 0) + format_number(rounded)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_time(time: int, span: int = 0) -> str:
    """Show a time in microseconds; only its date, if the `span` shown is days long."""
    text = str(np.datetime64(int(time), "us")).replace("T", " ")
    return text[:10] if span >= 3 * DAY else f"{text[:16]} UTC"


def as_typed(text: str) -> str:
    """Undo the escapes of `repr` for characters that can be shown, in a sentence.

    Those are no-break spaces, joiners, and emoji that are newer than Python. A quoted
    name stays a valid literal, and control characters stay escaped.
    """

    def shown(match: re.Match[str]) -> str:
        code = int(match[0][2:] or "0", 16)
        return chr(code) if code < 0x110000 and _can_show(chr(code)) else match[0]

    return _ESCAPE.sub(shown, text)


def format_name(label: Any) -> str:
    """Return a label as typed; in quotes if it is blank, padded or not printable."""
    text = str(label)
    is_plain = text.isprintable() or all(map(_can_show, text))
    return text if is_plain and text and text == text.strip() else as_typed(repr(text))


def _can_show(character: str) -> bool:
    return (
        character.isprintable()
        or unicodedata.category(character) in ("Zs", "Cn")
        or bool(_JOINERS.match(character))
    )


def display_width(text: str) -> int:
    """Count the columns that a terminal gives to some text."""
    return sum(
        1 + (unicodedata.east_asian_width(c) in "WF")
        for c in re.sub("\u200d.", "", text)  # emoji that are joined show as one
        if unicodedata.category(c) not in ("Mn", "Cf")
    )
