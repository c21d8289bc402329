"""The log of a bandit: what was chosen, what it earned, and how likely it was."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils.typing import Array, Data
from ._arm_features import ShownFeatures
from ._keys import read_keys
from ._labels import check_labels, label_array
from ._masks import by_round, log_entries
from ._numbers import check_vector
from ._slates import is_slate, slate_labels, slate_numbers
from ._tables import as_python, check_aligned, check_length, column_names, row_labels
from ._times import in_seconds, read_times

# How far a propensity may exceed 1 by rounding, since logs are often kept in float32.
_ROUNDING = 1e-6
_KNOWN = "action", "reward", "available", "key", "time", "arm_features"
# The usual types of a single round, which have no index to check.
_PLAIN = {np.ndarray, list, type(None)}
#: In an experiment's log, marks the rounds that are there only because they did not
#: choose an arm that was excluded later. Their propensities do not allow for that.
HAD_EXCLUDED_ARM = "had_excluded_arm"


@dataclass(slots=True)
class Log:
    """A validated log. For slates it has an entry for each slot, round by round."""

    actions: list[Any]
    rewards: Array
    propensities: Array | None
    names: Sequence[Any] = ()  # of the columns that it came with
    available: list[Any] | None = None  # for each round; see `_masks`
    n_slots: int | None = None  # if the rounds are slates
    keys: Array | None = None  # for each round, as are the times
    times: Array | None = None  # floats; for dates, seconds since 1970 in UTC
    #: For each entry, the features that its arm had then; see `logged_features`.
    arm_features: Array | None = None

    @property
    def n_rounds(self) -> int:
        return len(self.rewards) // (self.n_slots or 1)

    def slot(self, k: int) -> Log:
        """Return the log of one slot of the slates. An unseen slot earns 0."""
        i = slice(k, None, self.n_slots or 1)
        propensities = None if self.propensities is None else self.propensities[i]
        rewards = np.nan_to_num(self.rewards[i])
        return Log(self.actions[i], rewards, propensities, self.names)

    def seen(self) -> tuple[Array, Array, Array]:
        """Return the index, the round and the slot of each reward that is not NaN."""
        places = np.flatnonzero(~np.isnan(self.rewards))
        return places, *np.divmod(places, self.n_slots or 1)

    def required_propensities(self) -> Array:
        if self.propensities is None:
            if {"propensity", HAD_EXCLUDED_ARM} <= set(self.names):
                raise ValueError(
                    "Some rounds could have chosen an arm that was excluded later. The "
                    "rounds that did are missing, so an estimate would be biased. Keep "
                    f"only the rounds in which {HAD_EXCLUDED_ARM!r} is False."
                )
            if others := [n for n in self.names if n not in _KNOWN]:
                raise ValueError(
                    f"The log has no column 'propensity', only {others}. If one of "
                    "those holds the propensities, rename it; they cannot be assumed."
                )
            raise ValueError(
                "The log has no propensities, and they cannot be assumed. Record "
                "those of select(..., return_proba=True) and give them to make_log."
            )
        return self.propensities


def make_log(
    actions: Data,
    rewards: Data,
    propensities: Data = None,
    available: Data = None,
    *,
    keys: Data = None,
    times: Data = None,
) -> Array:
    """Pack what happened in each round into one array, to be passed as `y`.

    That way sklearn's splitters slice the log with `X`. A data frame with the
    columns ``action``, ``reward``, ``propensity``, ``available``, ``key`` and ``time``
    is a log as it is. A log made of pandas objects remembers their index, so that an
    `X` with the same labels in another order is refused.

    Parameters
    ----------
    actions : array-like of shape (n_rounds,) or (n_rounds, top_k)
        The arm that was played or, among candidates, its index; or the slates that
        ``select(top_k=...)`` returned.
    rewards : array-like of the shape of `actions`
        What each earned. In a slate, NaN marks a slot that was not seen.
    propensities : array-like of the shape of `actions`, default=None
        The probability with which each was chosen. Learning does not need them;
        off-policy evaluation does.
    available : array-like, default=None
        What `select` was given as `available`. Learning does not need it either. Give
        it by label if the arms may change: flags in an array go by position.
    keys : array-like of shape (n_rounds,), default=None
        Whose round it was: an integer or a string, such as the `keys` of `select`.
        The estimates treat a key's rounds as one cluster. Keys are kept as text, so 7
        and "7" are one user.
    times : array-like of shape (n_rounds,), default=None
        When it was: numbers, or datetimes of any library. Those are kept in UTC, and
        taken to be in UTC if they have no zone.

    Returns
    -------
    log : structured ndarray of shape (n_rounds,)
        With the fields ``action``, ``reward`` and, if given, ``propensity``,
        ``available``, ``key`` and ``time``.

    Examples
    --------
    >>> from sknbandit import make_log
    >>> log = make_log(["sms", "email"], [True, False], [0.9, 0.1])
    >>> log["reward"]
    array([1., 0.])
    >>> make_log([["sms", "email"]], [[1, float("nan")]])["reward"]
    array([[ 1., nan]])
    """
    given = {"actions": actions, "rewards": rewards, "propensities": propensities}
    given |= {"keys": keys, "times": times, "available": available}
    indexes = [] if _PLAIN.issuperset(map(type, given.values())) else _indexes(given)
    log = _checked(actions, rewards, propensities)
    columns = {"action": label_array(log.actions), "reward": log.rewards}
    if log.propensities is not None:
        columns["propensity"] = log.propensities
    if log.n_slots is not None:
        columns = {name: v.reshape(-1, log.n_slots) for name, v in columns.items()}
    if available is not None:
        columns["available"] = log_entries(available, log.n_rounds, log.actions)
    if keys is not None:
        columns["key"] = read_keys(keys, log.n_rounds)
    if times is not None:
        columns["time"] = read_times(times, log.n_rounds)
    packed = structured(columns, log.n_rounds)
    for index in indexes:
        if index is not None and len(index) == len(packed):
            return labelled(packed, index)
    return packed


def structured(columns: dict[str, Array], n_rows: int) -> Array:
    """Pack columns into one structured array, with a field for each."""
    table = np.empty(n_rows, [(k, v.dtype, v.shape[1:]) for k, v in columns.items()])
    for name, column in columns.items():
        table[name] = column
    return table


def _indexes(given: dict[str, Data]) -> list[Any]:
    """Return the row labels, or None, of each of a log's columns. They must agree."""
    check_aligned(**given)
    *columns, mask = given.values()
    columns += mask.values() if isinstance(mask, dict) else [by_round(mask)]
    return [*map(row_labels, columns)]


def _checked(actions: Data, rewards: Data, propensities: Data) -> Log:
    """Validate the main columns of a log, of single actions or of slates."""
    if is_slate(actions, rewards):
        rewards = slate_numbers(rewards, "rewards")
        if propensities is not None:
            propensities = slate_numbers(propensities, "propensities", rewards.shape)
            propensities = _probabilities(propensities.ravel(), rewards.size)
        labels, n_slots = slate_labels(actions, rewards.shape), rewards.shape[1]
        return Log(labels, rewards.ravel(), propensities, n_slots=n_slots)
    if len(shape := getattr(actions, "shape", ())) == 2:
        raise ValueError(
            f"actions must be one-dimensional, or else slates of the shape {shape} "
            "need rewards of that shape too, with NaN for a slot that was not seen."
        )
    actions = check_labels(actions, "actions")
    if not actions:
        raise ValueError("The log is empty: give at least one round.")
    rewards = check_vector(rewards, "rewards", len(actions))
    if propensities is not None:
        propensities = _probabilities(propensities, len(actions))
    return Log(actions, rewards, propensities)


def _probabilities(propensities: Data, n_rows: int) -> Array:
    propensities = check_vector(propensities, "propensities", n_rows)
    if propensities.min() <= 0 or propensities.max() > 1 + _ROUNDING:
        row = np.argmax((propensities <= 0) | (propensities > 1 + _ROUNDING))
        raise ValueError(
            f"propensities must be above 0 and at most 1; row {row} has "
            f"{propensities[row]:.8g}. Give the probability of the logged action."
        )
    return np.minimum(propensities, 1.0)


def check_log(log: Data, n_rounds: int | None = None) -> Log:
    """Read a log in any of its forms."""
    if log is None:
        raise ValueError(
            "This call requires y to be passed, but the target y is None. "
            "Give make_log(actions, rewards)."
        )
    names = column_names(log)
    if "action" not in names or "reward" not in names:
        found = f"the columns {names}" if names else f"a plain {type(log).__name__}"
        raise ValueError(
            "y must be a log: make_log(actions, rewards), or a data frame with the "
            "columns 'action', 'reward' and optionally 'propensity', spelt just so; "
            f"got {found}."
        )
    propensities = log["propensity"] if "propensity" in names else None
    if HAD_EXCLUDED_ARM in names and np.any(np.asarray(log[HAD_EXCLUDED_ARM]) == 1):
        propensities = None
    checked = _checked(log["action"], log["reward"], propensities)
    checked.names = names
    if "available" in names:
        checked.available = as_python(log["available"])
    if "arm_features" in names:
        entries = np.asarray(log["arm_features"]).ravel()
        if all(type(entry) is ShownFeatures for entry in entries):
            checked.arm_features = entries
    if "key" in names:
        checked.keys = read_keys(log["key"], checked.n_rounds)
    if "time" in names:
        checked.times = in_seconds(read_times(log["time"], checked.n_rounds))
    if n_rounds is not None:
        check_length(range(checked.n_rounds), "The log", n_rounds)
    return checked


class LabelledLog(np.ndarray):
    """A structured array with a pandas index, so that its alignment can be checked.

    The index, `row_labels`, follows slicing and copying. Other operations drop it.
    """

    row_labels: Any = None

    def __getitem__(self, key: Any) -> Any:
        part = np.asarray(self)[key]
        if self.row_labels is None or np.ndim(part) != 1 or not part.dtype.names:
            return part
        if part.dtype != self.dtype:  # some of the fields
            return labelled(part, self.row_labels)
        if isinstance(key, tuple):  # sklearn asks for log[rows, ...]
            key = next((k for k in key if k is not ...), ...)
        if not isinstance(key, slice):
            key = np.arange(len(self))[key]
        return labelled(part, self.row_labels[key])

    def copy(self, order: Any = "C") -> Any:
        return labelled(np.array(self, order=order), self.row_labels)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return labelled(np.asarray(self).__deepcopy__(memo), self.row_labels)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return labelled, (np.asarray(self), self.row_labels)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def labelled(log: Array, labels: Any) -> Array:
    """Return the log with these labels, or as it is if there are none."""
    if labels is None:
        return log
    view = log.view(LabelledLog)
    view.row_labels = labels
    return view
