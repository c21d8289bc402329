"""The interface of a simulated environment, and one made from labelled data."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Protocol

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from .._utils.parameters import check_flag, check_n_rounds
from .._utils.random import as_seed
from .._utils.typing import Array, Data, Seed
from ..data import (
    as_table,
    check_aligned,
    check_labels,
    check_length,
    label_array,
    table_shape,
    take_rows,
)


@dataclass(frozen=True)
class Rounds:
    """The contexts of some rounds, and what every action would earn in them.

    An environment is any object whose ``sample(n_rounds, random_state=...)`` returns
    this. It holds every reward in advance, so that all policies get the same noise.

    Parameters
    ----------
    contexts : array-like
        Of shape (n_rounds, n_arms, n_features): the candidates. Or with `arms`, of
        shape (n_rounds, n_features), which may be a data frame.
    expected_rewards : ndarray of shape (n_rounds, n_arms)
        What regret is measured by.
    rewards : ndarray of shape (n_rounds, n_arms)
        What a policy is told, of the action that it chose.
    arms : array-like of shape (n_arms,), default=None
        The labels of the arms, if each round has one context.

    Examples
    --------
    >>> from sknbandit.environments import FunctionEnv
    >>> rounds = FunctionEnv(lambda X: X[:, 0], n_features=3).sample(100)
    >>> rounds.contexts.shape, rounds.rewards.shape
    ((100, 10, 3), (100, 10))
    """

    contexts: Data
    expected_rewards: Array
    rewards: Array
    _: KW_ONLY
    arms: Data = None


class Environment(Protocol):
    """A source of rounds for `simulate` and `compare`."""

    def sample(self, n_rounds: int, *, random_state: Seed = None) -> Rounds:
        """Draw rounds.

        Parameters
        ----------
        n_rounds : int
            How many.
        random_state : int, RandomState instance or None, default=None
            An integer gives the same rounds each time.

        Returns
        -------
        rounds : Rounds
            The contexts, and the rewards of all actions.
        """


class ClassificationEnv:
    """A labelled data set as a bandit, in which choosing a row's class earns 1.

    Each row is a context, and the sorted classes are the arms. Regret is then
    the number of mistakes (Kassraie and Krause 2022, Appendix A.1).

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame, dicts} of shape (n_samples, n_features)
        Contexts.
    y : array-like of shape (n_samples,)
        Their classes.
    shuffle : bool, default=True
        Whether to play the rows in random order. Either way, none comes again
        before all have been played.

    Examples
    --------
    >>> from sknbandit.environments import ClassificationEnv
    >>> env = ClassificationEnv([[0.0], [1.0]], ["cat", "dog"], shuffle=False)
    >>> env.sample(3).rewards
    array([[1., 0.],
           [0., 1.],
           [1., 0.]])
    """

    def __init__(self, X: Data, y: Data, *, shuffle: bool = True) -> None:
        check_aligned(X=X, y=y)
        self.X = as_table(X)
        if len(table_shape(self.X)) != 2:
            raise ValueError(
                f"X must have shape (n_samples, n_features); got {self.X.shape}. "
                "Flatten each sample."
            )
        self.y = label_array(check_labels(y, "y"))
        check_length(self.y, "y", self.X.shape[0])
        check_classification_targets(self.y)
        self.shuffle = check_flag(shuffle, "shuffle")

    def sample(self, n_rounds: int, *, random_state: Seed = None) -> Rounds:
        n_rounds, n_rows = check_n_rounds(n_rounds), len(self.y)
        order = np.arange(n_rounds) % n_rows
        if self.shuffle:
            rng = np.random.default_rng(as_seed(random_state))
            passes = [rng.permutation(n_rows) for _ in range(0, n_rounds, n_rows)]
            order = np.concatenate(passes)[:n_rounds]
        arms, truth = np.unique(self.y, return_inverse=True)
        rewards = (truth[order, None] == np.arange(len(arms))).astype(float)
        return Rounds(take_rows(self.X, order), rewards, rewards.copy(), arms=arms)

    sample.__doc__ = Environment.sample.__doc__
