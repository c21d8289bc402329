"""Validating rewards, ids and keys, into values that any database can hold."""

from __future__ import annotations

import math
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from .._utils.parameters import check_number
from .._utils.typing import Data
from ..data import (
    Arms,
    as_array,
    as_python,
    check_aligned,
    check_labels,
    check_vector,
    is_scalar,
)
from ..data._keys import read_keys
from ..data._labels import is_collection
from ._exclusions import Exclusion
from ._times import read_timestamp, read_timestamps

# PostgreSQL refuses an index entry of more than about 2,700 bytes.
MAX_LENGTH = 2000


def read_rewards(
    ids: Data, rewards: Data, event_ids: Data, now: Any
) -> dict[str, list[Any]]:
    """Return the arguments of `Experiment.reward` as columns of the rewards table."""
    ids = list(ids) if isinstance(ids, Set) else ids
    check_aligned(ids=ids, rewards=rewards, event_ids=event_ids, now=now)
    if isinstance(event_ids, list | tuple):  # before numpy pads its strings
        event_ids = as_array(event_ids, "event_ids")
    shape = np.shape(ids)
    given = {"rewards": rewards, "event_ids": event_ids, "now": now}
    for name, values in given.items():
        if np.shape(values) not in (shape, ()) and np.size(values) * np.size(ids) != 1:
            raise ValueError(
                f"{name} has the shape {np.shape(values)}, and ids {shape}. Give one "
                "for each id, or one for all."
            )
    if not (numbers := read_ids(ids)):
        return {}
    n, events = len(numbers), [""] * len(numbers)
    if event_ids is not None:
        events = [f":{text}" for text in read_texts(_flat(event_ids, n), "event_ids")]
    values = _values(_flat(rewards, n), n)
    _check_repeats(numbers, events, values)
    return {
        "decision": numbers,
        "event": events,
        "value": values,
        "time": read_timestamps(_flat(now, n) if np.ndim(now) else now, n).tolist(),
    }


def _values(rewards: Data, n: int) -> list[float | None]:
    """Return the rewards as floats, and None for NaN, which marks an unseen slot."""
    given = as_python(rewards)
    is_nan = [
        isinstance(value, float | np.floating) and value != value for value in given
    ]
    if any(is_nan):
        rewards = [
            0.0 if nan else value for value, nan in zip(given, is_nan, strict=True)
        ]
    values = check_vector(rewards, "rewards", n).tolist()
    return [None if nan else value for value, nan in zip(values, is_nan, strict=True)]


def _check_repeats(ids: list[int], events: list[str], values: list[Any]) -> None:
    """Raise for two values of one event, which may be meant to add up or to replace."""
    first: dict[tuple[int, str], Any] = {}
    for id_, event, value in zip(ids, events, values, strict=True):
        if first.setdefault((id_, event), value) != value:
            one, other = (
                math.nan if v is None else v for v in (first[id_, event], value)
            )
            raise ValueError(
                f"The id {id_} has two rewards in this call, {one:g} and "
                f"{other:g}. If they add up, give them distinct event_ids. If one "
                "corrects the other, send that one alone."
            )


def read_ids(ids: Data) -> list[int]:
    """Return one or several ids of decisions as a list."""
    ids = list(ids) if isinstance(ids, Set) else ids
    return [*map(_id, check_labels(_flat(ids, 1), "ids"))]


def read_exclusion(
    start: Any, end: Any, arms: Data, keys: Data, ids: Data, known: Arms
) -> Exclusion:
    """Return the arguments of `Experiment.exclude` as a rule."""
    if all(value is None for value in (start, end, arms, keys, ids)):
        raise ValueError("Say what to exclude: give start, end, arms, keys or ids.")
    first, last = read_span(start, end)
    if arms is not None:
        labels = list(arms) if is_collection(arms, known.numbers) else [arms]
        arms = known.number(check_labels(labels, "arms")).tolist()
    keys = None if keys is None else read_texts(keys, "keys", longest=math.inf)
    return Exclusion(first, last, arms, keys, None if ids is None else read_ids(ids))


def read_metric(metric: Any) -> str:
    """Return the name of a metric, and the empty string for the reward itself."""
    if metric is not None and not (isinstance(metric, str) and metric):
        raise TypeError(f"A metric's name must be a non-empty string; got {metric!r}.")
    return "" if metric is None else read_texts(metric, "metric", longest=200)[0]


def read_guardrails(guardrails: Any) -> dict[str, list[float | None]]:
    """Return the least and the most for each metric."""
    if not isinstance(guardrails, Mapping):
        raise TypeError(f"guardrails must be a dict by metric; got {guardrails!r}.")
    bounds = {}
    for metric, pair in guardrails.items():
        name = f"guardrails[{read_metric(metric or '')!r}]"
        if np.shape(pair) != (2,) or all(end is None for end in pair):
            raise TypeError(
                f"{name} must be a pair such as (None, 0.01); got {pair!r}."
            )
        least, most = (
            end if end is None else check_number(end, name, low=-math.inf)
            for end in pair
        )
        if least is not None and most is not None and least > most:
            raise ValueError(f"{name} must be (least, most); got {pair!r}.")
        bounds[metric] = [least, most]
    return bounds


def read_span(start: Any, end: Any) -> tuple[int | None, int | None]:
    """Return the timestamps of a span of time, either end of which may be open."""
    first, last = (t if t is None else read_timestamp(t) for t in (start, end))
    if first is not None and last is not None and first >= last:
        raise ValueError(
            f"end must be after start; got {start!r} and {end!r}. The end itself is "
            "not included, so for one day give the next day."
        )
    return first, last


def _flat(values: Data, n: int) -> Data:
    """Return a 1-d column: slates are flattened, and a scalar is repeated."""
    if not (n_axes := np.ndim(values)):
        return [values[()] if isinstance(values, np.ndarray) else values] * n
    return values if n_axes == 1 else np.ravel(values)


def _id(value: Any) -> int:
    """Accept an id as a string or a float too, as from a URL or a column with NaN."""
    is_digits = isinstance(value, str) and value.isascii() and value.isdigit()
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    if not ((is_digits and len(value) < 19) or (is_whole and abs(value) < 2**63)):
        raise ValueError(f"ids must be those that decide returned; got {value!r}.")
    return int(value)


def read_texts(values: Data, name: str, longest: float = MAX_LENGTH) -> list[str]:
    """Return one or several names, keys or event ids as a list of strings."""
    values = list(values) if isinstance(values, Set) else values
    values = check_labels([values] if is_scalar(values) else values, name)
    try:
        texts = read_keys(values, len(values)).tolist()
    except TypeError:
        raise TypeError(f"{name} must be integers, strings or UUIDs.") from None
    if (length := max(map(len, texts), default=0)) > longest:
        raise ValueError(
            f"{name} has an entry of {length:,} characters, and the limit is "
            f"{longest:,}. Give a shorter id, such as a hash of it."
        )
    if "\0" in (joined := "".join(texts)):
        raise ValueError(f"{name} must not hold the character NUL.")
    joined.encode()  # which refuses half a surrogate pair
    return texts
