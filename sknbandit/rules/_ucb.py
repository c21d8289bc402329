"""The upper confidence bound rule (Equation 5)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._utils.parameters import check_number
from .._utils.typing import Array
from ._belief import Belief
from ._beta import Beta, check_beta

# Bounds that are closer than this, relative to their size, differ only by rounding.
_TIE = 1e-9


class UCB(BaseEstimator):
    """Take the action with the highest ``mean + sqrt(beta) * std``.

    Parameters
    ----------
    beta : float, "theory" or callable, default=0.75
        The weight of exploration, as in `NTKUCB`.

    Examples
    --------
    >>> from sklearn.linear_model import BayesianRidge
    >>> from sknbandit import Policy
    >>> from sknbandit.rules import UCB
    >>> policy = Policy(BayesianRidge(), rule=UCB(0.5))
    >>> policy.fit([[0.0], [1.0], [2.0]], [0.0, 1.0, 2.0]).select([[0.5], [1.5]])
    1
    """

    def __init__(self, beta: Any = 0.75) -> None:
        self.beta = beta

    def _parameter(self) -> Beta:
        return check_beta(self.beta)

    def probabilities(self, belief: Belief) -> Array:
        """Share each round's probability among the actions with the highest bound.

        Parameters
        ----------
        belief : Belief
            It needs a std, unless `beta` is 0.

        Returns
        -------
        proba : ndarray of shape (n_rounds, n_actions)
            The probability of each action.
        """
        mean = belief.mean - belief.offset
        return highest_bound(mean, bonus_of(belief, self.beta), belief.available)


def bonus_of(belief: Belief, beta: Any) -> Array:
    """Return ``sqrt(beta) * std``; a schedule gets each round's number of actions."""
    beta = check_beta(beta)
    if belief.std is None:
        if beta:
            raise ValueError(
                "This rule needs the model's std, but the estimator has none. Use "
                "InverseGap or Softmax, a forest, or a predict with return_std."
            )
        return np.zeros_like(belief.mean)
    if not callable(beta):
        return math.sqrt(beta) * belief.std
    offered = belief.available if belief.offered is None else belief.offered
    counts, which = np.unique(offered.sum(axis=1), return_inverse=True)
    values = [
        check_number(beta(belief.t, n), "beta(t, n_arms)") for n in counts.tolist()
    ]
    return (np.sqrt(values)[which] * belief.std.T).T


def highest_bound(mean: Array, bonus: Array, available: Array) -> Array:
    # This runs in every round, so it calls the ufuncs without numpy's wrappers.
    bounds = np.where(available, mean + bonus, -np.inf)
    best = np.maximum.reduce(bounds, 1, keepdims=True)
    size = np.maximum.reduce(bonus, 1, keepdims=True, where=available, initial=0.0)
    tied = (bounds >= best - _TIE * (abs(best) + size)).astype(float)
    if np.count_nonzero(tied) > len(tied):
        tied /= tied.sum(axis=1, keepdims=True)
    return tied
