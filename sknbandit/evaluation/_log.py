"""The log of a bandit: what was chosen, what it earned, and how likely it was."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._typing import Array, Data
from .._validation import check_labels, check_length, check_vector, label_array


@dataclass(slots=True)
class Log:
    """A log that has been checked."""

    actions: list[Any]
    rewards: Array
    propensities: Array | None

    def required_propensities(self) -> Array:
        if self.propensities is None:
            raise ValueError(
                "The log has no propensities, and they cannot be assumed. Record "
                "those of select(..., return_proba=True) and give them to make_log."
            )
        return self.propensities


def make_log(actions: Data, rewards: Data, propensities: Data = None) -> Array:
    """Pack what happened in each round into one array, to be passed as `y`.

    That way sklearn's splitters slice the log with `X`. A data frame with the
    columns ``action``, ``reward`` and ``propensity`` is a log as it is.

    Parameters
    ----------
    actions : array-like of shape (n_rounds,)
        The arm that was played or, among candidates, its index.
    rewards : array-like of shape (n_rounds,)
        What it earned.
    propensities : array-like of shape (n_rounds,), default=None
        The probability with which it was chosen. Learning does not need them;
        off-policy evaluation does.

    Returns
    -------
    log : structured ndarray of shape (n_rounds,)
        With the fields ``action``, ``reward`` and, if given, ``propensity``.

    Examples
    --------
    >>> from sknbandit import make_log
    >>> log = make_log(["sms", "email"], [True, False], [0.9, 0.1])
    >>> log["reward"]
    array([1., 0.])
    """
    log = _checked(actions, rewards, propensities)
    columns = {"action": label_array(log.actions), "reward": log.rewards}
    if log.propensities is not None:
        columns["propensity"] = log.propensities
    packed = np.empty(len(log.rewards), [(k, v.dtype) for k, v in columns.items()])
    for name, column in columns.items():
        packed[name] = column
    return packed


def _checked(actions: Data, rewards: Data, propensities: Data) -> Log:
    actions = check_labels(actions, "actions")
    if not actions:
        raise ValueError("The log is empty: give at least one round.")
    rewards = check_vector(rewards, "rewards", len(actions))
    if propensities is not None:
        propensities = check_vector(propensities, "propensities", len(actions))
        if propensities.min() <= 0 or propensities.max() > 1 + 1e-9:
            row = np.argmax((propensities <= 0) | (propensities > 1 + 1e-9))
            raise ValueError(
                f"propensities must be above 0 and at most 1; row {row} has "
                f"{propensities[row]:g}. Give the probability of the logged action."
            )
    return Log(actions, rewards, propensities)


def column_names(table: Data) -> list[Any]:
    """Return those of a structured array, a data frame or a dict; else none."""
    if isinstance(table, np.ndarray):
        return list(table.dtype.names or ())
    if isinstance(table, Mapping):
        return list(table)
    return list(getattr(table, "column_names", getattr(table, "columns", ())))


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
            f"columns 'action', 'reward' and optionally 'propensity'; got {found}."
        )
    propensities = log["propensity"] if "propensity" in names else None
    checked = _checked(log["action"], log["reward"], propensities)
    if n_rounds is not None:
        check_length(checked.rewards, "The log", n_rounds)
    return checked
