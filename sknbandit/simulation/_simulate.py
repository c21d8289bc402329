"""`simulate`: one policy plays an environment, and its regret is measured."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._utils.optional import require
from .._utils.parameters import check_integer, check_n_rounds
from .._utils.pipelines import has_arms, unwrap
from .._utils.random import as_seed, seeded_copy
from .._utils.typing import Array, Seed
from ..data import as_table, check_labels, check_matrix, label_array, table_shape
from ..data._rounds import check_choice
from ..environments._base import Environment, Rounds
from ..estimators import ArmBandit
from ..evaluation._play import Episode, arms_on_offer, play


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SimulationResult:
    """What `simulate` returns.

    Attributes
    ----------
    actions : ndarray of shape (n_rounds,) or (n_rounds, top_k)
        The chosen arm, or the index of the chosen candidate.
    rewards : ndarray of the shape of `actions`
        The reward of each action.
    regret : ndarray of shape (n_rounds,)
        The expected reward lost against the best action, summed up to each round.
    information_gain : ndarray of shape (n_rounds,)
        The information gain of the rewards learned by the end of each round; NaN for a
        policy that does not report it.
    policy : estimator
        The copy that played, having learned every reward.

    Examples
    --------
    >>> from sknbandit import NTKUCB, simulate
    >>> from sknbandit.environments import FunctionEnv
    >>> env = FunctionEnv(lambda X: X[:, 0], n_features=3)
    >>> simulate(NTKUCB(), env, 50).regret.shape
    (50,)
    """

    actions: Array
    rewards: Array
    regret: Array
    information_gain: Array
    policy: Any

    def to_frame(self) -> Any:
        """Return a table of the rounds, which are counted from 1.

        Returns
        -------
        frame : pandas.DataFrame of shape (n_rounds, 4)
            With ``action``, ``reward``, ``regret`` and ``information_gain``. For
            slates, the first two hold a list for each round, as in a log.
        """
        pandas, is_slate = require("pandas", "to_frame"), self.actions.ndim > 1
        columns = {
            "action": self.actions.tolist() if is_slate else self.actions,
            "reward": self.rewards.tolist() if is_slate else self.rewards,
            "regret": self.regret,
            "information_gain": self.information_gain,
        }
        index = pandas.RangeIndex(1, len(self.regret) + 1, name="round")
        return pandas.DataFrame(columns, index=index)

    def __repr__(self) -> str:
        n_rounds, regret = len(self.regret), self.regret[-1]
        return f"<SimulationResult: regret {regret:.6g} in {n_rounds} rounds>"


def simulate(
    policy: Any,
    env: Environment,
    n_rounds: int,
    *,
    batch_size: int = 1,
    delay: int = 0,
    progress: bool = False,
    random_state: Seed = None,
    top_k: int | None = None,
) -> SimulationResult:
    """Let a copy of a policy play an environment.

    The choices are those of a loop of `select` and `partial_fit` over
    ``env.sample(n_rounds, random_state=random_state)``, only faster.

    Parameters
    ----------
    policy : estimator
        Anything with `select` and `partial_fit`. A fitted one plays on from what it
        knows. For an environment with arms, a bare, unfitted policy is put in an
        `ArmBandit`. A pipeline's unfitted transformers are first fitted to all the
        contexts, without rewards.
    env : environment
        See :mod:`sknbandit.environments`.
    n_rounds : int
        The number of rounds.
    batch_size : int, default=1
        So many rounds are chosen before any is learned from.
    delay : int, default=0
        A reward comes so many rounds late. Those outstanding at the end come then.
    progress : bool, default=False
        Whether to show a progress bar.
    random_state : int, RandomState instance or None, default=None
        Seeds the environment, and the policy if it has no seed of its own.
    top_k : int, default=None
        Fill a slate of so many actions in each round. Every slot is seen, and earns
        its action's reward. The regret is against the best slate.

    Returns
    -------
    result : SimulationResult
        The actions, rewards, regret and information gain, and the trained policy.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sknbandit import NTKUCB, simulate
    >>> from sknbandit.environments import ClassificationEnv
    >>> X, y = load_digits(return_X_y=True)
    >>> simulate(NTKUCB(), ClassificationEnv(X / 16, y), 1000, random_state=0)
    <SimulationResult: regret ... in 1000 rounds>
    """
    n_rounds = check_n_rounds(n_rounds)
    batch_size = check_integer(batch_size, "batch_size")
    delay = check_integer(delay, "delay", low=0)
    if not hasattr(env, "sample") or hasattr(env, "shape"):  # a table has both
        raise TypeError(
            "env must be an environment, such as ClassificationEnv(X, y); "
            f"got a {type(env).__name__}."
        )
    seed = as_seed(random_state)
    rounds = env.sample(n_rounds, random_state=seed)
    player, episode, columns = _set_up(policy, rounds, n_rounds, seed)
    if top_k is not None:
        episode = replace(episode, top_k=check_choice(len(columns), top_k))
    try:
        outcome = play(
            player, episode, batch_size=batch_size, delay=delay, progress=progress
        )
    except ValueError as error:
        error.add_note("Any rows are counted in the order in which they are played.")
        raise

    actions = outcome.actions
    expected = check_matrix(rounds.expected_rewards, "expected_rewards")
    slates = columns[actions].reshape(n_rounds, -1)
    chosen = np.sort(np.take_along_axis(expected, slates, axis=1))
    best = np.sort(expected)[:, -slates.shape[1] :]
    return SimulationResult(
        actions=actions if episode.arms is None else episode.arms[actions],
        rewards=outcome.rewards,
        regret=np.cumsum((best - chosen).sum(axis=1)),
        information_gain=outcome.information_gain,
        policy=player,
    )


def player_for(policy: Any, arms: list[Any] | None, seed: int) -> Any:
    """Return a seeded copy of a policy; for rounds with `arms`, as an `ArmBandit`."""
    if isinstance(policy, type):
        raise TypeError(f"policy must be an instance: write {policy.__name__}().")
    if arms is None:
        return seeded_copy(policy, seed)
    if not has_arms(policy):
        if hasattr(policy, "information_gain_"):
            raise ValueError(
                "The policy is fitted to rows without arms, which is of no use in "
                "rounds with arms. Give a fitted ArmBandit, or clone(policy)."
            )
        policy = ArmBandit(policy)
    player = seeded_copy(policy, seed)
    bandit = unwrap(player)[1]
    if bandit.arms is None and not hasattr(bandit, "arms_"):
        bandit.arms = arms
    return player


def _set_up(
    policy: Any, rounds: Rounds, n_rounds: int, seed: int
) -> tuple[Any, Episode, Array]:
    """Return the player, its episode, and each action's column in `rounds.rewards`."""
    contexts = as_table(rounds.contexts, "contexts")
    rewards = check_matrix(rounds.rewards, "rewards")
    layout = table_shape(contexts)[:-1]
    if rounds.arms is not None:
        layout = (*layout, len(rounds.arms))
    shapes_agree = layout == rewards.shape == np.shape(rounds.expected_rewards)
    if not shapes_agree or len(rewards) != n_rounds:
        raise ValueError(
            f"The environment's rounds do not fit together: for {n_rounds} rounds it "
            f"gave contexts of shape {contexts.shape} and rewards of shape "
            f"{rewards.shape}. See Rounds."
        )
    if rounds.arms is None:
        index = np.arange(rewards.size).reshape(rewards.shape)
        episode = Episode(contexts.reshape(rewards.size, -1), index, rewards)
        return player_for(policy, None, seed), episode, index[0]

    offered = check_labels(rounds.arms, "arms")
    player = player_for(policy, offered, seed)
    arms = arms_on_offer(unwrap(player)[1])
    if unknown := [arm for arm in arms if arm not in offered]:
        raise ValueError(
            f"The bandit has the arm {unknown[0]!r}, but the environment only has "
            f"{offered}. Give it those arms, or none."
        )
    columns = np.array([offered.index(arm) for arm in arms], dtype=np.intp)
    index = np.arange(n_rounds)[:, None]
    episode = Episode(contexts, index, rewards[:, columns], label_array(arms))
    return player, episode, columns
