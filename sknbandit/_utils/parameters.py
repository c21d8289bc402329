"""Validation of scalar parameters: numbers, flags and options."""

from __future__ import annotations

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

MAX_ROUNDS = 10_000_000


def check_number(
    value: Any,
    name: str,
    *,
    low: float = 0.0,
    high: float = math.inf,
    exclusive: bool = False,
) -> float:
    """Return `value`, a finite number between `low` and `high`, as a float."""
    is_number = type(value) is float or isinstance(value, Real)
    inside = is_number and (low < value < high if exclusive else low <= value <= high)
    if inside and (
        abs(value) < 2**1023 if type(value) is int else math.isfinite(value)
    ):
        return float(value)
    wanted = f"{'>' if exclusive else '>='} {low:g}"
    if high < math.inf:
        wanted += f" and {'<' if exclusive else '<='} {high:g}"
    error = ValueError if is_number else TypeError
    raise error(f"{name} must be a finite number {wanted}; got {_shown(value)}.")


def check_sigma(sigma: Any) -> float:
    """Return a noise level whose square neither vanishes nor overflows."""
    value = check_number(sigma, "sigma", exclusive=True)
    return check_number(value, "sigma", low=1e-100, high=1e100)


def check_integer(
    value: Any, name: str, *, low: int = 1, high: float = math.inf
) -> int:
    """Return `value`, a whole number from `low` to `high`, as an int."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if is_integer and value > high:
        raise ValueError(f"{name} may be at most {high:,}; got {_shown(value)}.")
    if is_integer and value >= low:
        return int(value)
    error = ValueError if is_integer else TypeError
    raise error(f"{name} must be an integer >= {low}; got {value!r}.")


def check_n_rounds(n_rounds: Any) -> int:
    """Return a number of rounds for which one call can hold the results."""
    return check_integer(n_rounds, "n_rounds", high=MAX_ROUNDS)


def _shown(value: Any) -> str:
    is_huge = isinstance(value, int) and abs(value) > 10**30
    return "an integer of more than 30 digits" if is_huge else repr(value)


def check_flag(value: Any, name: str) -> bool:
    """Return `value`, which must be a boolean."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise TypeError(f"{name} must be True or False; got {value!r}.")


def check_option(value: Any, name: str, options: Collection[str]) -> str:
    """Return `value`, which must be one of `options`."""
    if isinstance(value, str) and value in options:
        return value
    raise ValueError(f"{name} must be one of {list(options)}; got {value!r}.")
