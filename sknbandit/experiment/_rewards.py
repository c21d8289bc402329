"""The arguments of `Experiment.reward`, as columns of the record."""

from __future__ import annotations

from collections.abc import Set
from typing import Any

import numpy as np

from .._utils.typing import Data
from ..data import check_aligned, check_labels, check_vector
from ._texts import read_texts
from ._times import read_moments


def read_rewards(
    ids: Data, rewards: Data, event_ids: Data, now: Any
) -> dict[str, list[Any]]:
    ids = list(ids) if isinstance(ids, Set) else ids
    check_aligned(ids=ids, rewards=rewards, event_ids=event_ids, now=now)
    shape = np.shape(ids)
    given = {"rewards": rewards, "event_ids": event_ids, "now": now}
    for name, values in given.items():
        if np.shape(values) not in (shape, ()) and np.size(values) * np.size(ids) != 1:
            raise ValueError(
                f"{name} has the shape {np.shape(values)}, and ids {shape}. Give one "
                "for each id, or one for all."
            )
    if not (numbers := [*map(_id, check_labels(_flat(ids, 1), "ids"))]):
        return {}
    n, events = len(numbers), [""] * len(numbers)
    if event_ids is not None:
        events = [f":{text}" for text in read_texts(_flat(event_ids, n), "event_ids")]
    return {
        "decision": numbers,
        "event": events,
        "value": check_vector(_flat(rewards, n), "rewards", n).tolist(),
        "time": read_moments(_flat(now, n) if np.ndim(now) else now, n).tolist(),
    }


def _flat(values: Data, n: int) -> Data:
    """Return a column, from that of a slate or from one value for all."""
    if not (n_axes := np.ndim(values)):
        return [values[()] if isinstance(values, np.ndarray) else values] * n
    return values if n_axes == 1 else np.ravel(values)


def _id(value: Any) -> int:
    """Take an id also as it comes back from a URL, or from a column with gaps."""
    is_digits = isinstance(value, str) and value.isascii() and value.isdigit()
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    if not ((is_digits and len(value) < 19) or (is_whole and abs(value) < 2**63)):
        raise ValueError(f"ids must be those that decide returned; got {value!r}.")
    return int(value)
