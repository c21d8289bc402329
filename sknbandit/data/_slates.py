"""Reading logs of slates, in which each round has an action for each of its slots."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._utils.typing import Array, Data
from ._labels import check_labels
from ._numbers import check_matrix
from ._tables import as_python, is_frame

NOTHING_SEEN = "No slot of the log was seen: every reward is NaN."


class SlotRewards(np.ndarray):
    """An array of rewards that also carries each one's slot, key and time.

    It passes through a pipeline as a plain `y`, and our policies read the attributes.
    """

    slots: Array | None = None
    keys: Array | None = None
    times: Array | None = None

    @classmethod
    def of(cls, rewards: Array, **fields: Array | None) -> Array:
        if all(field is None for field in fields.values()):
            return rewards
        view = rewards.view(cls)
        vars(view).update(fields)
        return view


def is_slate(actions: Data, rewards: Data) -> bool:
    """Tell a log of slates by the shape of its rewards, since an arm may be a tuple."""
    if type(rewards) is list and rewards and type(rewards[0]) in (float, int, bool):
        return False
    shape = getattr(rewards, "shape", None)
    if shape is not None and len(shape) == 2:
        return shape[1] > 1 or len(getattr(actions, "shape", ())) == 2
    is_plain = type(rewards) is np.ndarray and rewards.dtype.kind != "O"
    if is_plain or isinstance(rewards, str) or not hasattr(rewards, "__len__"):
        return False
    reward, action = (_first(values) for values in (rewards, actions))
    is_list = isinstance(action, list | np.ndarray)
    return np.ndim(reward) == 1 and (len(reward) > 1 or is_list)


def _first(values: Data) -> Any:
    return next(iter(as_python(values)), None) if hasattr(values, "__len__") else None


def slate_numbers(values: Data, name: str, shape: Any = None) -> Array:
    """Return a number or NaN for each slot of each round."""
    if len(getattr(values, "shape", ())) != 2 and hasattr(values, "__len__"):
        values = as_python(values)
        if len({np.shape(row) for row in values}) > 1:
            raise ValueError(f"{name} must have as many slots in every round.")
        values = [_without_na(row) for row in values]
    if shape is not None and np.shape(values) != shape:
        raise ValueError(
            f"{name} must have the rewards' shape, {shape}; got {np.shape(values)}."
        )
    return check_matrix(values, name, allow_nan=True)


def _without_na(row: Any) -> Any:
    if not isinstance(row, list | tuple):
        return row
    # A missing value that is not NaN answers every comparison with itself.
    return [None if (v == v) is (v != v) else v for v in row]


def slate_labels(actions: Data, shape: tuple[int, ...]) -> list[Any]:
    """Return the actions of all slots, round by round."""
    if is_frame(actions):
        actions = np.asarray(actions)
    rows = list(actions) if type(actions) is np.ndarray else as_python(actions)
    is_row = [hasattr(row, "__len__") and not isinstance(row, str) for row in rows]
    if len(rows) != shape[0] or not all(is_row) or {*map(len, rows)} != {shape[1]}:
        raise ValueError(
            f"rewards has the shape {shape}, of slates, but actions has not. Give what "
            "select(top_k=...) returned, or one reward a round."
        )
    slates = [check_labels(row, "actions") for row in rows]
    for t, slate in enumerate(slates):
        if len(set(slate)) < len(slate):
            raise ValueError(f"The slate of round {t} has an action twice: {slate}.")
    return [label for slate in slates for label in slate]
