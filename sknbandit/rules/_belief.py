"""The interface between a model and a rule.

A model's predictions reach a rule as a `Belief`, and the rule returns the probability
of each action. `CheckedRule` enforces that contract on a rule that a user passes in.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from sklearn.base import BaseEstimator

from .._utils.typing import Array


@dataclass(slots=True, eq=False)
class Belief:
    """A model's predicted reward, and its uncertainty, for each action in some rounds.

    Parameters
    ----------
    mean : ndarray of shape (n_rounds, n_actions)
        The expected reward.
    std : ndarray of shape (n_rounds, n_actions) or None
        The uncertainty of `mean`, if the model has one.
    available : ndarray of bool of shape (n_rounds, n_actions)
        The actions that may be chosen; at least one in each round.
    t : int, default=1
        The number of rewards learned, plus one.
    scale : float, default=1.0
        The standard deviation of the rewards. Divide by it to remove their unit.
    offset : float, default=0.0
        The mean of the rewards.
    offered : ndarray of bool of shape (n_rounds, n_actions), default=None
        In a later slot of a slate, the actions that were available for the first.
    batch : float, default=1.0
        The number of rewards that have lately come between two updates of the model.
    n_parameters : float, default=1.0
        The number of fitted parameters in which the actions differ. Only
        `AutoPolicy`'s model sets this and `batch`.

    Examples
    --------
    >>> import numpy as np
    >>> from sknbandit.rules import UCB, Belief
    >>> mean, std = np.array([[1.0, 0.5]]), np.array([[0.1, 1.0]])
    >>> UCB(1.0).probabilities(Belief(mean, std, np.array([[True, True]])))
    array([[0., 1.]])
    """

    mean: Array
    std: Array | None
    available: Array
    t: int = 1
    scale: float = 1.0
    offset: float = 0.0
    offered: Array | None = None
    batch: float = 1.0
    n_parameters: float = 1.0


class Rule(Protocol):
    """Any object that turns a belief into probabilities."""

    def probabilities(self, belief: Belief) -> Array:
        """Return the probability of each action, of shape (n_rounds, n_actions)."""


class BaseRule(BaseEstimator):
    """Base of the built-in rules, whose parameters can be searched like a model's."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.probabilities.__doc__ is None:  # so that the API reference shows it
            cls.probabilities.__doc__ = BaseRule.probabilities.__doc__

    def _check_parameters(self) -> Any:
        """Raise if a parameter is invalid."""
        raise NotImplementedError

    def probabilities(self, belief: Belief) -> Array:
        """Return the probability with which the rule chooses each action.

        Parameters
        ----------
        belief : Belief
            The model's predictions. A rule with a `beta` needs their std.

        Returns
        -------
        proba : ndarray of shape (n_rounds, n_actions)
            The probability of each action.
        """
        raise NotImplementedError


@dataclass(slots=True)
class CheckedRule:
    """Wraps a user's rule, and validates the probabilities that it returns.

    Unavailable actions are set to 0, and each round is renormalised.
    """

    rule: Any

    def __post_init__(self) -> None:
        if isinstance(self.rule, type) or not hasattr(self.rule, "probabilities"):
            raise TypeError(
                "rule must be an object with probabilities(belief), such as "
                f"sknbandit.rules.UCB(); got {self.rule!r}."
            )
        if isinstance(self.rule, BaseRule):  # so that `fit` reports a bad parameter
            self.rule._check_parameters()

    @property
    def beta(self) -> Any:
        return getattr(self.rule, "beta", 0.0)

    def probabilities(self, belief: Belief) -> Array:
        name = f"{type(self.rule).__name__}.probabilities"
        if not belief.available.all():  # a model may skip the unavailable actions
            belief = _with_unavailable_last(belief)
        for array in (belief.mean, belief.std, belief.available):
            if array is not None:  # read-only, as later slots of a slate reuse them
                array.flags.writeable = False
        proba = np.asarray(self.rule.probabilities(belief), dtype=float)
        if proba.shape != belief.mean.shape:
            raise ValueError(
                f"{name} must return the shape (n_rounds, n_actions), here "
                f"{belief.mean.shape}; got {proba.shape}."
            )
        if not (proba.min() >= 0 and np.abs(proba.sum(axis=1) - 1).max() < 1e-4):
            raise ValueError(f"{name} must be at least 0, and sum to 1 in each round.")
        proba = proba * belief.available
        totals = proba.sum(axis=1, keepdims=True)
        if not totals.all():
            raise ValueError(
                f"{name} gave all of a round's probability to actions that are not "
                "available. Choose among those of belief.available."
            )
        return proba / totals


def _with_unavailable_last(belief: Belief) -> Belief:
    """Give the unavailable actions the lowest mean and std of their round."""

    def least(values: Array) -> Array:
        return values.min(1, keepdims=True, where=belief.available, initial=np.inf)

    mean, std, available = belief.mean, belief.std, belief.available
    return replace(
        belief,
        mean=np.where(available, mean, least(mean) - belief.scale),
        std=None if std is None else np.where(available, std, least(std)),
    )
