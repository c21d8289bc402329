"""A log beside the contexts or the candidates that it was made on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils.pipelines import has_arms
from .._utils.typing import Array, Data
from ..data import (
    NoContext,
    as_table,
    check_distinct_arms,
    check_weights,
    column_names,
    distinct,
    label_array,
    number_labels,
)
from ..data._log import Log, check_log
from ..data._masks import candidates_mask, check_log_entries, read_logged_masks
from ..data._rounds import read_candidates
from ..data._slates import SlotRewards
from ._intervals import Clusters
from ._play import Episode, arms_on_offer


@dataclass(frozen=True)
class LoggedRounds:
    """A log as an episode, in which only the logged action's reward is known."""

    episode: Episode
    log: Log
    columns: Array  # the logged actions; -1 for an arm that is not on offer
    clusters: Clusters


def is_stack(X: Data, y: Data) -> bool:
    """Tell whether `y` is a log, and `X` has the candidates of its rounds."""
    return X is not None and "action" in column_names(y) and len(as_table(X).shape) == 3


def chosen_rows(X: Data, y: Data, weights: Data) -> tuple[Data, Data, Data]:
    """Turn candidates and their log into rows and rewards; leave other data be."""
    if not is_stack(X, y):
        return X, y, weights
    candidates = read_candidates(X)
    index, present = candidates.padded()
    log = check_log(y, len(index))
    columns = _candidate_columns(log, index, present, is_long=False)
    places, rounds, slots = log.seen()
    rewards = SlotRewards.of(
        log.rewards[places],
        slots=None if log.n_slots is None else slots,
        keys=None if log.keys is None else log.keys[rounds],
        times=None if log.times is None else log.times[rounds],
    )
    if log.n_slots is not None and weights is not None:
        weights = check_weights(weights, len(index), allow_all_zero=True)[rounds]
    return candidates.X[index[rounds, columns[places]]], rewards, weights


def read_logged(policy: Any, X: Data, y: Data, rounds: Data = None) -> LoggedRounds:
    """Read a log of the policy's arms or, if it has none, of candidates."""
    _, (first, *others) = read_slots(policy, X, y, rounds)
    if others:
        raise ValueError(
            "A replay takes a log of one action a round, and this one has slates. Use "
            "off_policy_value, or give make_log the first column of each field."
        )
    return first


def read_slots(
    policy: Any, X: Data, y: Data, rounds: Data = None
) -> tuple[Log, list[LoggedRounds]]:
    """Read a log slot by slot. In each, the actions above are no longer available."""
    arms = None
    if not has_arms(policy):
        table, index, available, log, columns = _of_candidates(X, y, rounds)
    else:
        table = NoContext.of(check_log(y).n_rounds) if X is None else as_table(X)
        if table.shape[1:] == (0,):
            table = NoContext.of(table.shape[0])
        if rounds is not None or len(table.shape) > 2:
            raise ValueError(
                "An ArmBandit takes one context a round, so neither `rounds` nor "
                "candidates. Use the bare policy."
            )
        index, log = np.arange(table.shape[0])[:, None], check_log(y, table.shape[0])
        arms, columns = _arm_columns(policy, log.actions)
        entries = check_log_entries(log.available or [])
        available = _arms_mask(policy, entries) if entries else None
    n_actions, slots = index.shape[1] if arms is None else len(arms), []
    clusters = Clusters(log.keys, log.n_rounds)
    for k, taken in enumerate(columns.reshape(len(index), -1).T):
        slot, played = log.slot(k), taken[:, None] == np.arange(n_actions)
        if available is not None and (played & ~available).any():
            t = int((played & ~available).any(axis=1).argmax())
            raise ValueError(
                f"The log's action {slot.actions[t]!r} of round {t} was not available, "
                "by the log's own mask. Give make_log the `available` of select."
            )
        rewards = np.where(played, slot.rewards[:, None], np.nan)
        episode = Episode(table, index, rewards, arms, available)
        slots.append(LoggedRounds(episode, slot, taken, clusters))
        available = ~played if available is None else available & ~played
    return log, slots


def _of_candidates(
    X: Data, y: Data, rounds: Data
) -> tuple[Data, Array, Array | None, Log, Array]:
    candidates = read_candidates(X, rounds)
    if candidates.is_single:
        raise ValueError(
            "With a log, a policy needs the candidates of each round: X of shape "
            "(n_rounds, n_arms, n_features), or a long table and `rounds`. For "
            "one context a round, use an ArmBandit, or give a policy of your own "
            "an `arms` attribute."
        )
    index, present = candidates.padded()
    log, available = check_log(y, len(index)), None if present.all() else present
    columns = _candidate_columns(log, index, present, candidates.is_long)
    if entries := check_log_entries(log.available or []):
        available = present & candidates_mask(entries, index, present.sum(axis=1))
    return candidates.X, index, available, log, columns


def _arms_mask(bandit: Any, entries: list[Any]) -> Array:
    if not hasattr(bandit, "_on_offer"):
        raise TypeError(
            f"The log says which arms were available, which {type(bandit).__name__} "
            "cannot be told. Use an ArmBandit, or a log without `available`."
        )
    return read_logged_masks(bandit._on_offer(), entries)


def _candidate_columns(log: Log, index: Array, present: Array, is_long: bool) -> Array:
    """Read actions as what `select` returns or, failing that, as places in a round."""
    numbers = np.array([a if isinstance(a, int | float) else -1 for a in log.actions])
    index, offered = (v.repeat(log.n_slots or 1, axis=0) for v in (index, present))
    places = np.arange(index.shape[1])
    for names in (index, places) if is_long else (places,):
        matches = (numbers[:, None] == names) & offered
        if matches.any(axis=1).all():
            return matches.argmax(axis=1)
    t = int(matches.any(axis=1).argmin())
    raise ValueError(
        f"The action {log.actions[t]!r} of round {t} is not the index of one of its "
        f"{offered[t].sum()} candidates. Log what select returned."
    )


def _arm_columns(bandit: Any, actions: list[Any]) -> tuple[Array, Array]:
    """Return the arms on offer, and the place of each logged action among them."""
    if is_ours := hasattr(bandit, "_on_offer"):
        bandit._on_offer().check_logged(actions)
    arms = arms_on_offer(bandit)
    if not is_ours:
        check_distinct_arms([a for a in distinct(actions) if a not in arms], named=arms)
    places = number_labels(arms)
    return label_array(arms), np.array([places.get(action, -1) for action in actions])
