"""Rounds that are known in advance, who can play them, and the loop in which they do.

Every simulation, score and replay is an `Episode`, and is played by `play`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from tqdm.auto import tqdm

from .._utils.typing import Array, Data
from ..data import check_labels, make_log, number_labels, take_rows
from ..data._slates import SlotRewards


@dataclass(frozen=True)
class Episode:
    """Rounds whose contexts and rewards are all fixed before play starts.

    Each round offers ``n_actions`` actions, which are known by their column.
    """

    #: Every row that a round refers to, in whatever form the player takes.
    table: Data
    #: Positions in `table`: a candidate for each action, or with arms one context.
    index: Array
    #: (n_rounds, n_actions). NaN means that the action would get no feedback.
    rewards: Array
    #: The label of each action, if the actions are arms.
    arms: Array | None = None
    #: (n_rounds, n_actions), if some actions are not on offer.
    available: Array | None = None
    #: If each round fills a slate, its length. Actions then have a last axis for it.
    top_k: int | None = None

    def rows_of(self, rounds: Any, actions: Any) -> Any:
        """Return where the rows that describe these actions are in the table."""
        return self.index[rounds, actions if self.arms is None else 0]


def arms_on_offer(bandit: Any) -> list[Any]:
    """Return those of any estimator with `arms`, whether it is fitted or not."""
    return check_labels(getattr(bandit, "arms_", bandit.arms), "arms")


class Player(Protocol):
    """An estimator in the course of one episode."""

    def choose(self, start: int, stop: int) -> Array:
        """Return an action for each of these rounds, which follow the last ones."""

    def learn(self, rounds: Array, actions: Array) -> None:
        """Take the rewards of some actions that were chosen."""

    def information_gain(self) -> float:
        """Return that of the rewards taken so far; NaN if it is not known."""

    def finish(self) -> None:
        """Bring the estimator up to date with all the rewards taken."""


@dataclass(frozen=True)
class Outcome:
    """What happened in each round."""

    actions: Array  # columns of the episode
    rewards: Array
    information_gain: Array


class PublicPlayer:
    """Plays through `select` and `partial_fit`, with as few options as it can."""

    def __init__(self, estimator: Any, episode: Episode) -> None:
        self.estimator, self.episode = estimator, episode
        labels = (
            range(episode.rewards.shape[1]) if episode.arms is None else episode.arms
        )
        self.columns = number_labels(check_labels(labels, "arms"))

    def choose(self, start: int, stop: int) -> Array:
        episode, select = self.episode, self.estimator.select
        options: dict[str, Any] = (
            {} if episode.top_k is None else {"top_k": episode.top_k}
        )
        if episode.arms is not None:
            if episode.available is not None:
                options["available"] = episode.available[start:stop]
            choices = select(
                take_rows(episode.table, episode.index[start:stop, 0]), **options
            )
            if episode.top_k is None:
                return self._columns(choices)
            return np.array([self._columns(slate) for slate in choices])
        actions = []
        for t in range(start, stop):
            offered = np.arange(episode.index.shape[1])
            if episode.available is not None:
                offered = offered[episode.available[t]]
            choice = select(
                take_rows(episode.table, episode.index[t, offered]), **options
            )
            columns = self._columns(choice) if options else self._columns([choice])[0]
            actions.append(offered[columns])
        return np.array(actions)

    def _columns(self, choices: Array | list[int]) -> Array:
        try:
            return np.array([self.columns[a] for a in check_labels(choices, "choices")])
        except KeyError as error:
            raise ValueError(f"select chose {error}, which is not on offer.") from None

    def learn(self, rounds: Array, actions: Array) -> None:
        episode = self.episode
        y = episode.rewards[rounds, actions.T].T
        rows = episode.rows_of(rounds, actions.T).T
        if episode.arms is not None:
            y = make_log(episode.arms[actions], y)
        elif episode.top_k is not None:
            y = SlotRewards.of(y.ravel(), slots=np.arange(y.size) % episode.top_k)
        self.estimator.partial_fit(take_rows(episode.table, rows.ravel()), y)

    def information_gain(self) -> float:
        return getattr(self.estimator, "information_gain_", math.nan)

    def finish(self) -> None:
        pass


def player_of(estimator: Any, episode: Episode) -> Player:
    """Return the estimator's own fast player, if it has one."""
    for method in ("select", "partial_fit"):
        if not hasattr(estimator, method):
            raise TypeError(
                f"{type(estimator).__name__} cannot play: it has no {method} method. "
                "Give a policy, an ArmBandit or a sknbandit.Pipeline."
            )
    fast = estimator._player(episode) if hasattr(estimator, "_player") else None
    return fast or PublicPlayer(estimator, episode)


def play(
    estimator: Any,
    episode: Episode,
    *,
    batch_size: int = 1,
    delay: int = 0,
    progress: bool = False,
) -> Outcome:
    """Let `estimator` itself play, and learn.

    It chooses for `batch_size` rounds at a time. Then it gets the rewards that are
    at least `delay` rounds old; after the last round, all that are left.
    """
    n_rounds, n_paid = len(episode.index), 0
    slots = () if episode.top_k is None else (episode.top_k,)
    actions = np.empty((n_rounds, *slots), dtype=np.intp)
    rounds, gain = np.arange(n_rounds), np.empty(n_rounds)
    has_gaps = np.isnan(episode.rewards).any()
    player = player_of(estimator, episode)
    latest = player.information_gain()
    with tqdm(total=n_rounds, unit="round", disable=not progress) as bar:
        for start in range(0, n_rounds, batch_size):
            stop = min(start + batch_size, n_rounds)
            actions[start:stop] = player.choose(start, stop)
            gain[start:stop] = latest
            due = rounds[n_paid : stop if stop == n_rounds else max(0, stop - delay)]
            n_paid += len(due)
            if has_gaps:
                due = due[~np.isnan(episode.rewards[due, actions[due]])]
            if len(due):
                player.learn(due, actions[due])
                latest = gain[stop - 1] = player.information_gain()
            bar.update(stop - start)
    player.finish()
    return Outcome(actions, episode.rewards[rounds, actions.T].T, gain)
