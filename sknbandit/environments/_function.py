"""A reward function of the user's."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._utils.typing import Array, Data
from ..data import check_labels, label_array
from ._synthetic import SyntheticEnv


class FunctionEnv(SyntheticEnv):
    """Random contexts, whose expected reward is a known function.

    Parameters
    ----------
    reward_fn : callable
        Maps rows of shape (n, n_features) to their expected rewards, of shape (n,)
        or, with `arms`, (n, n_arms).
    n_features : int, default=None
        Rows are drawn uniformly from the unit sphere of this dimension.
    n_arms : int, default=None
        The number of candidates in a round: by default 10, or all of a smaller pool.
    arms : array-like of labels, default=None
        Give each round one context and these arms, in place of candidates.
    pool : array-like of shape (n_rows, n_features), default=None
        Draw the rows from here, in place of the sphere; no row twice in a round.
    noise : float or "bernoulli", default=0.1
        The standard deviation of Gaussian noise, or clicks with the expected reward
        as their probability.

    Examples
    --------
    >>> from sknbandit import NTKUCB, simulate
    >>> from sknbandit.environments import FunctionEnv
    >>> env = FunctionEnv(lambda X: X[:, 0] * X[:, 1], n_features=4)
    >>> regret = simulate(NTKUCB(), env, 400, random_state=0).regret
    >>> print(regret[399] - regret[199] < regret[199] / 2)
    True
    """

    def __init__(
        self,
        reward_fn: Callable[[Array], Data],
        *,
        n_features: int | None = None,
        n_arms: int | None = None,
        arms: Data = None,
        pool: Data = None,
        noise: float | str = 0.1,
    ) -> None:
        if not callable(reward_fn):
            raise TypeError(f"reward_fn must be a function; got {reward_fn!r}.")
        self.reward_fn = reward_fn
        if arms is not None:
            self.arms = label_array(check_labels(arms, "arms"))
            if n_arms not in (None, len(self.arms)):
                raise ValueError("n_arms is not the length of arms. Leave it out.")
            n_arms = len(self.arms)
        super().__init__(n_features, n_arms, pool, noise)

    def _expected(self, X: Array, seed: int) -> Array:
        expected = np.array(self.reward_fn(X.copy()), dtype=float)
        shape = (len(X),) if self.arms is None else (len(X), self.n_arms)
        if expected.shape != shape:
            raise ValueError(
                f"reward_fn must take all rows at once, and return shape {shape} for "
                f"shape {X.shape}; it returned shape {expected.shape}."
            )
        if not np.isfinite(expected).all():
            raise ValueError("reward_fn returned NaN or infinity.")
        return expected
