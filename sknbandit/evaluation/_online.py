"""Scoring a policy by what it earns while it learns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from .._utils.parameters import check_flag, check_integer
from .._utils.pipelines import has_arms
from .._utils.random import as_seed, seeded_copy, substream
from .._utils.typing import Array, Data, Seed
from ..data import (
    as_table,
    check_aligned,
    check_vector,
    check_weights,
    column_names,
    column_values,
    find_column,
)
from ..data._rounds import number_rounds
from ..data._transformers import split_pipeline, transform
from ._estimates import snips_score
from ._logged import read_logged
from ._off_policy import WeightedScorer
from ._play import Episode, play
from ._rejection import check_replay, replayed_rows


@dataclass(frozen=True)
class OnlineScorer(WeightedScorer):
    """See `online_scorer`."""

    cold_start: bool = False
    n_candidates: int = 10
    n_rounds: int | None = None
    n_repeats: int = 5
    rounds: Any = None
    random_state: int = 0

    def __call__(
        self, estimator: Any, X: Data, y: Data, sample_weight: Data = None
    ) -> float:
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        steps, last, X = split_pipeline(estimator, X)
        rng = substream(self.random_state, "dealing")
        is_classifier = hasattr(last, "_labelled_episode")
        is_log = has_arms(last) or "action" in column_names(y)
        if self.rounds is not None and (is_classifier or is_log):
            raise ValueError(
                "`rounds` is for rows with rewards. Logs and labelled rows are rounds "
                "already: leave it out. A log on a long table cannot be split with "
                "it; use replay(..., rounds=...)."
            )
        if is_classifier:
            bandit, episode = last._labelled_episode(transform(steps, X), y)
            weights = check_weights(sample_weight, len(episode.index))
            return self._accuracy(bandit, episode, weights, rng)
        if is_log:
            logged = read_logged(last, X, y)
            table = as_table(transform(steps, logged.episode.table))
            logged = replace(logged, episode=replace(logged.episode, table=table))
            counts = np.zeros(len(logged.columns))
            weights = check_weights(sample_weight, len(counts))
            runs = [replayed_rows(p, logged, rng) for p in self._players(last)]
            check_replay(max(map(len, runs)), logged)
            for rows in runs:
                counts[rows[: self.n_rounds]] += 1
            return snips_score(counts * weights, logged.log.rewards)
        table = as_table(transform(steps, X))
        y = check_vector(y, "y", table.shape[0])
        weights = check_weights(sample_weight, len(y))
        return self._gain(last, table, y, weights, self._groups(X, weights), rng)

    def _players(self, estimator: Any) -> Iterator[Any]:
        """Yield a copy for each repeat."""
        if self.cold_start:
            arms = getattr(estimator, "arms_", None)
            estimator = clone(estimator, safe=False)
            if arms is not None:
                estimator.arms = arms
        for repeat in range(self.n_repeats):
            yield seeded_copy(estimator, self.random_state + repeat)

    def _groups(self, X: Data, weights: Array) -> list[Array]:
        """Return the sets of rows within which they compete."""
        rows = np.flatnonzero(weights)
        if self.rounds is None:
            return [rows]
        table = as_table(X)
        ids = column_values(table, find_column(table, self.rounds, "rounds")[0])
        numbers = number_rounds(ids, len(weights))[rows]
        order = np.argsort(numbers, kind="stable")
        groups = np.split(rows[order], np.flatnonzero(np.diff(numbers[order])) + 1)
        if rivals := [group for group in groups if len(group) > 1]:
            return rivals
        raise ValueError(
            f"No id in the column {self.rounds!r} has two rows, so nothing competes. "
            "Name a coarser id, or leave `rounds` out."
        )

    def _gain(
        self,
        policy: Any,
        X: Data,
        y: Array,
        weights: Array,
        groups: list[Array],
        rng: np.random.Generator,
    ) -> float:
        n_rounds = self.n_rounds or (len(y) if self.cold_start else None)
        totals = np.zeros(2)
        for player in self._players(policy):
            index, available = _deal(groups, self.n_candidates, n_rounds, rng)
            mask = None if available.all() else available
            earned = play(player, Episode(X, index, y[index], available=mask)).rewards
            weight = weights[index].mean(axis=1, where=available)
            totals += np.dot(_gains(y[index], available, earned), weight)
        return float(totals[0] / totals[1]) if totals[1] else 0.0

    def _accuracy(
        self, bandit: Any, episode: Episode, weights: Array, rng: np.random.Generator
    ) -> float:
        totals = np.zeros(2)
        for player in self._players(bandit):
            order = _deal([np.flatnonzero(weights)], 1, self.n_rounds, rng)[0]
            dealt = replace(episode, index=order, rewards=episode.rewards[order[:, 0]])
            weight = weights[order[:, 0]]
            totals += weight @ play(player, dealt).rewards, weight.sum()
        return float(totals[0] / totals[1])


def _deal(
    groups: list[Array],
    n_candidates: int,
    n_rounds: int | None,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return sets of rows, each from one group, padded, and which of them count.

    By default there are as many sets as one shuffle of the rows gives.
    """
    size = min(n_candidates, max(map(len, groups)))
    hands: list[Array] = []
    while len(hands) < (n_rounds or 1):
        shuffle = []
        for rows in map(rng.permutation, groups):
            stops = range(size, max(size, len(rows)) + 1, size)
            shuffle += [rows[stop - size : stop] for stop in stops]
        hands += [shuffle[k] for k in rng.permutation(len(shuffle))]
    hands = hands[:n_rounds]
    available = np.arange(size) < np.array([len(hand) for hand in hands])[:, None]
    return np.array([np.resize(hand, size) for hand in hands]), available


def _gains(rewards: Array, available: Array, earned: Array) -> tuple[Array, Array]:
    """Return how far each round's reward, and its best, are above random choice."""
    best = rewards.max(axis=1)
    # Differences first, so that equal rewards leave exactly nothing to gain.
    attainable = (best[:, None] - rewards).mean(axis=1, where=available)
    return attainable - (best - earned), attainable


def online_scorer(
    cold_start: bool = False,
    *,
    n_candidates: int = 10,
    n_rounds: int | None = None,
    n_repeats: int = 5,
    rounds: str | int | None = None,
    random_state: Seed = 0,
) -> OnlineScorer:
    """Make a scorer that lets a copy of the estimator play, and learn as it goes.

    For a policy with rewards, the rows are dealt into sets of candidates, and the
    score is the share of the attainable gain: 0 for random choice, 1 for the best.
    For a log it is the mean reward of a `replay`, and for a `BanditClassifier` the
    online accuracy. The transformers of a pipeline are used as they were fitted.

    Parameters
    ----------
    cold_start : bool, default=False
        Play a fresh clone. **Tune beta this way**: a trained model has little left
        to explore.
    n_candidates : int, default=10
        The number of rows in a set; fewer if there are not so many.
    n_rounds : int, default=None
        The rounds in a run, for which rows are dealt again if need be; of a log, the
        most that count. By default each row is dealt once, or with `cold_start`
        there are as many sets as rows.
    n_repeats : int, default=5
        The number of runs.
    rounds : str or int, default=None
        The column of `X` with a request's or a user's id. Rows then compete only
        within an id. Without it, the score also rewards picking good *users*. The
        estimator still gets that column: drop it with a ``ColumnTransformer``.
    random_state : int, RandomState instance or None, default=0
        Seeds the dealings, which are the same for every model that is scored.

    Returns
    -------
    scorer : callable
        For the `scoring` of sklearn's searches and cross-validation.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sknbandit import NTKUCB, online_scorer
    >>> X, y = make_friedman1(200, n_features=5, random_state=0)
    >>> scorer = online_scorer(cold_start=True)
    >>> search = GridSearchCV(NTKUCB(), {"beta": [1, 1000]}, scoring=scorer, cv=2)
    >>> search.fit(X - 0.5, y).best_params_
    {'beta': 1}
    """
    if not isinstance(rounds, str | int | None):
        raise TypeError(
            "rounds must be the name or the position of a column of X, so that "
            "splitters slice it with the rows."
        )
    return OnlineScorer(
        cold_start=check_flag(cold_start, "cold_start"),
        n_candidates=check_integer(n_candidates, "n_candidates", low=2),
        n_rounds=None if n_rounds is None else check_integer(n_rounds, "n_rounds"),
        n_repeats=check_integer(n_repeats, "n_repeats"),
        rounds=rounds,
        random_state=as_seed(random_state),
    )
