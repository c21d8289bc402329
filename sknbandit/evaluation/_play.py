"""The one loop in which every simulation, score and replay is played."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .._utils.typing import Array
from .._utils.validation import check_labels, number_labels, take_rows
from ._game import Game, Player
from ._log import make_log
from ._slates import SlotRewards


@dataclass(frozen=True)
class Outcome:
    """What happened in each round."""

    actions: Array  # columns of the game
    rewards: Array
    information_gain: Array


class PublicPlayer:
    """Plays through `select` and `partial_fit`, with as few options as it can."""

    def __init__(self, estimator: Any, game: Game) -> None:
        self.estimator, self.game = estimator, game
        labels = range(game.rewards.shape[1]) if game.arms is None else game.arms
        self.columns = number_labels(check_labels(labels, "arms"))

    def choose(self, start: int, stop: int) -> Array:
        game, select = self.game, self.estimator.select
        options: dict[str, Any] = {} if game.top_k is None else {"top_k": game.top_k}
        if game.arms is not None:
            if game.available is not None:
                options["available"] = game.available[start:stop]
            choices = select(
                take_rows(game.table, game.index[start:stop, 0]), **options
            )
            if game.top_k is None:
                return self._columns(choices)
            return np.array([self._columns(slate) for slate in choices])
        actions = []
        for t in range(start, stop):
            offered = np.arange(game.index.shape[1])
            if game.available is not None:
                offered = offered[game.available[t]]
            choice = select(take_rows(game.table, game.index[t, offered]), **options)
            columns = self._columns(choice) if options else self._columns([choice])[0]
            actions.append(offered[columns])
        return np.array(actions)

    def _columns(self, choices: Array | list[int]) -> Array:
        try:
            return np.array([self.columns[a] for a in check_labels(choices, "choices")])
        except KeyError as error:
            raise ValueError(f"select chose {error}, which is not on offer.") from None

    def learn(self, rounds: Array, actions: Array) -> None:
        game = self.game
        y, rows = game.rewards[rounds, actions.T].T, game.rows_of(rounds, actions.T).T
        if game.arms is not None:
            y = make_log(game.arms[actions], y)
        elif game.top_k is not None:
            y = SlotRewards.of(y.ravel(), slots=np.arange(y.size) % game.top_k)
        self.estimator.partial_fit(take_rows(game.table, rows.ravel()), y)

    def information_gain(self) -> float:
        return getattr(self.estimator, "information_gain_", math.nan)

    def finish(self) -> None:
        pass


def player_of(estimator: Any, game: Game) -> Player:
    """Return the estimator's own fast player, if it has one."""
    for method in ("select", "partial_fit"):
        if not hasattr(estimator, method):
            raise TypeError(
                f"{type(estimator).__name__} cannot play: it has no {method} method. "
                "Give a policy, an ArmBandit or a sknbandit.Pipeline."
            )
    fast = estimator._player(game) if hasattr(estimator, "_player") else None
    return fast or PublicPlayer(estimator, game)


def play(
    estimator: Any,
    game: Game,
    *,
    batch_size: int = 1,
    delay: int = 0,
    progress: bool = False,
) -> Outcome:
    """Let `estimator` itself play, and learn.

    It chooses for `batch_size` rounds at a time. Then it gets the rewards that are
    at least `delay` rounds old; after the last round, all that are left.
    """
    n_rounds, n_paid = len(game.index), 0
    slots = () if game.top_k is None else (game.top_k,)
    actions = np.empty((n_rounds, *slots), dtype=np.intp)
    rounds, gain = np.arange(n_rounds), np.empty(n_rounds)
    has_gaps = np.isnan(game.rewards).any()
    player = player_of(estimator, game)
    latest = player.information_gain()
    with tqdm(total=n_rounds, unit="round", disable=not progress) as bar:
        for start in range(0, n_rounds, batch_size):
            stop = min(start + batch_size, n_rounds)
            actions[start:stop] = player.choose(start, stop)
            gain[start:stop] = latest
            due = rounds[n_paid : stop if stop == n_rounds else max(0, stop - delay)]
            n_paid += len(due)
            if has_gaps:
                due = due[~np.isnan(game.rewards[due, actions[due]])]
            if len(due):
                player.learn(due, actions[due])
                latest = gain[stop - 1] = player.information_gain()
            bar.update(stop - start)
    player.finish()
    return Outcome(actions, game.rewards[rounds, actions.T].T, gain)
