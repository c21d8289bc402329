"""`replay`: a policy learns from a log as if online, by rejection sampling."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .._utils.pipelines import unwrap
from .._utils.random import as_seed, substream
from .._utils.typing import Array, Data, Seed
from ..data import as_table, check_aligned, check_distinct_arms, check_log, distinct
from ..evaluation._logged import read_logged
from ..evaluation._rejection import check_replay, replayed_rows
from ._simulate import player_for


@dataclass(frozen=True, eq=False, kw_only=True)
class ReplayResult:
    """What `replay` returns.

    Attributes
    ----------
    value : float
        The mean reward of the rounds that counted.
    n_used : int
        Their number: the length of the online run that they stand for.
    rows : ndarray of shape (n_used,)
        Their positions in the log.
    rewards : ndarray of shape (n_used,)
        Their rewards.
    policy : estimator
        The copy that played, having learned from them.

    Examples
    --------
    >>> from sknbandit import NTKUCB, make_log, replay
    >>> X, log = [[0.0]] * 100, make_log(["a", "b"] * 50, [0, 1] * 50, [0.5] * 100)
    >>> replay(NTKUCB(), X, log, random_state=0).policy.predict([[0.0]])
    array(['b'], dtype=object)
    """

    value: float
    n_used: int
    rows: Array = field(repr=False)
    rewards: Array = field(repr=False)
    policy: Any = field(repr=False)


def replay(
    policy: Any, X: Data, log: Data, *, rounds: Data = None, random_state: Seed = None
) -> ReplayResult:
    """Let a copy of a policy learn from a log as if it were online.

    A round counts if the policy takes the logged action, and then with probability
    ``p_min / p``, where `p` is its propensity and `p_min` the log's least. That is
    unbiased for any logging policy, but keeps only about `p_min` of the rounds.
    Fewer than 10 are an error, and so are far fewer than that share: the policy then
    takes actions that the log never tried.

    Parameters
    ----------
    policy : estimator
        As in `simulate`. With one context a round, a bare policy gets the log's arms.
    X : array-like of shape (n_rounds, n_features) or \
            (n_rounds, n_arms, n_features)
        The context of each round, or its candidates.
    log : log of shape (n_rounds,)
        Actions, rewards and propensities, from `make_log` or in a data frame.
    rounds : array-like of shape (n_rows,), default=None
        For a long table of candidates, as in `off_policy_value`.
    random_state : int, RandomState instance or None, default=None
        Seeds the sampling, and the policy if it has no seed of its own.

    Returns
    -------
    result : ReplayResult
        The mean reward, the rounds that counted, and the trained policy.

    Examples
    --------
    >>> import numpy as np
    >>> from sknbandit import NTKUCB, make_log, replay
    >>> rng = np.random.default_rng(0)
    >>> X, actions = rng.standard_normal((1000, 1)), rng.integers(2, size=1000)
    >>> log = make_log(actions, actions == (X[:, 0] > 0), np.full(1000, 0.5))
    >>> replay(NTKUCB(), X, log, random_state=0)
    ReplayResult(value=0.9..., n_used=...)
    """
    seed = as_seed(random_state)
    has_contexts = X is None or (rounds is None and len(as_table(X).shape) < 3)
    arms = distinct(check_log(log).actions) if has_contexts else None
    check_aligned(X=X, log=log)
    last = unwrap(policy)[1]
    if arms and getattr(last, "arms", None) is None and not hasattr(last, "arms_"):
        check_distinct_arms(arms)  # they become the arms of the player
    player = player_for(policy, arms, seed)
    logged = read_logged(unwrap(player)[1], X, log, rounds)
    rows = replayed_rows(player, logged, substream(seed, "rejection"))
    check_replay(len(rows), logged)
    rewards = logged.log.rewards[rows]
    return ReplayResult(
        value=float(rewards.mean()),
        n_used=len(rows),
        rows=rows,
        rewards=rewards,
        policy=player,
    )
