"""Playing an episode quickly, with the same choices as `select` and `partial_fit`.

Since the coming contexts are known, the model predicts a window of them at once, and
each reward updates only that window.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._learner import Learner, pick
from .._utils.typing import Array
from ..models import Feedback, Model, Window
from ._play import Episode

# The rows in a window. More of them make the products faster, the updates slower.
_WINDOW_ROWS = 256


class LookAhead:
    """A `Player` that validates its rows once, and looks ahead if the model can.

    The rewards of a `Window` are held until it closes. They then go to `commit`, which
    updates the estimator, as one batch.
    """

    def __init__(
        self,
        learner: Learner,
        uniforms: Callable[[tuple[int, int]], Array],
        commit: Callable[[Feedback], Model],
        episode: Episode,
        X: Array,
        arms: list[int],
    ) -> None:
        self.learner, self.uniforms, self.commit = learner, uniforms, commit
        self.episode, self.X, self.arms = episode, X, arms
        self.window: Window | None = None
        self.longest = max(1, _WINDOW_ROWS // episode.index.shape[1])  # 0: no windows
        self.start, self.stop = -self.longest, 0  # the rounds in the window
        self.places: dict[int, int] = {}  # from rows of the table to the window's
        self.actions = np.empty(len(episode.index), dtype=np.intp)
        self.first_unpaid = 0  # the earliest round whose reward may yet come
        self.held: list[tuple[int, int]] = []

    def choose(self, start: int, stop: int) -> Array:
        episode, n_rounds = self.episode, stop - start
        if stop > self.stop:
            self.finish()
        if self.window is None and 4 * n_rounds <= self.longest:  # else a large product
            self._open(start, stop)
        if self.window is None:
            rows = self.X[episode.index[start:stop].ravel()]
            mean, std = self.learner.model.compare(rows, self.arms)
        else:
            rows = self.index[start - self.start : stop - self.start]
            mean, std = self.window.compare(rows)
        belief = self.learner.belief(
            mean.reshape(n_rounds, -1),
            None if std is None else std.reshape(n_rounds, -1),
            None if episode.available is None else episode.available[start:stop],
            self.window,
        )
        proba = self.learner.probabilities(belief)
        chosen = pick(proba, self.uniforms((n_rounds, 1)))
        self.actions[start:stop] = chosen
        return chosen

    def _open(self, start: int, stop: int) -> None:
        # Windows that closed early were wasted work, so the next one is shorter.
        length = min(self.longest, 2 * (start - self.start))
        self.start, self.stop = start, max(stop, start + length)
        ahead = self.episode.index[start : self.stop]
        late = np.arange(self.first_unpaid, min(start, self.first_unpaid + length))
        rows = np.union1d(ahead, self.episode.rows_of(late, self.actions[late]))
        self.index = np.searchsorted(rows, ahead)
        self.places = {row: place for place, row in enumerate(rows.tolist())}
        self.window = self.learner.model.window(self.X[rows], self.arms)
        if self.window is None:
            self.longest = 0

    def learn(self, rounds: Array, actions: Array) -> None:
        episode, window = self.episode, self.window
        for t, action in zip(rounds.tolist(), actions.tolist(), strict=True):
            self.held.append((t, action))
            if window is not None:
                place = self.places.get(episode.rows_of(t, action))
                arm = 0 if episode.arms is None else action
                reward = episode.rewards.item(t, action)
                if place is None or not window.observe(place, arm, reward):
                    window = None
        self.first_unpaid = t + 1
        if window is None:
            self.finish()

    def information_gain(self) -> float:
        return (self.window or self.learner.model).information_gain

    def finish(self) -> None:
        held, self.held, self.window = self.held, [], None
        if held:
            episode, (rounds, actions) = self.episode, np.array(held).T
            arms = np.take(self.arms, 0 * actions if episode.arms is None else actions)
            X = self.X[episode.rows_of(rounds, actions)]
            y = episode.rewards[rounds, actions]
            self.learner.model = self.commit(Feedback(X, arms, y, np.ones(len(y))))
