"""Rules that choose by upper confidence bounds, ``mean + sqrt(beta) * std``.

`UCB` takes the highest bound, and `SoftUCB` and `BatchUCB` randomise around it. The
exploration weight `beta` is a number or a schedule. Theorem numbers refer to Kassraie
and Krause (2022), where the bound is Equation 5.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .._utils.optional import loops
from .._utils.parameters import check_number
from .._utils.typing import Array
from ._belief import BaseRule, Belief

#: A constant, or a function of the round and the number of actions on offer.
Beta: TypeAlias = float | Callable[[int, int], float]


def gp_beta(t: int, n_arms: int, delta: float) -> float:
    """Return beta at round `t` for a reward drawn from a GP (Theorem 3.2)."""
    return 2.0 * math.log(n_arms * t**2 * math.pi**2 / (6.0 * delta))


def sup_beta(horizon: int, n_arms: int, delta: float) -> float:
    """Return the constant beta of the Sup policies (Theorems 3.3, 4.2 and 5.4)."""
    return 2.0 * math.log(2.0 * horizon * n_arms / delta)


def check_beta(
    beta: Any, delta: Any = None, theory: Callable[..., float] = gp_beta
) -> Beta:
    """Return `beta` as a number or a schedule; "theory" stands for `theory`."""
    if delta is not None:
        delta = check_number(delta, "delta", high=1.0, exclusive=True)
    if type(beta) is float and 0 <= beta < math.inf:
        return beta
    if isinstance(beta, str):
        if beta != "theory":
            raise ValueError(
                "beta must be a number >= 0, 'theory' or a function of (t, n_arms); "
                f"got {beta!r}."
            )
        return functools.partial(theory, delta=delta or 0.05)
    return beta if callable(beta) else check_number(beta, "beta")


# Bounds that are closer than this, relative to their size, differ only by rounding.
_TIE = 1e-9


class UCB(BaseRule):
    """Take the action with the highest ``mean + sqrt(beta) * std``.

    Tied actions share the probability. The model needs a std, unless `beta` is 0.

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

    def _check_parameters(self) -> Beta:
        return check_beta(self.beta)

    def probabilities(self, belief: Belief) -> Array:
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
    """Return probability 1 for the highest ``mean + bonus``, split evenly in a tie."""
    # This runs in every round, so it calls the ufuncs without numpy's wrappers.
    bounds = np.where(available, mean + bonus, -np.inf)
    best = np.maximum.reduce(bounds, 1, keepdims=True)
    size = np.maximum.reduce(bonus, 1, keepdims=True, where=available, initial=0.0)
    tied = (bounds >= best - _TIE * (abs(best) + size)).astype(float)
    if np.count_nonzero(tied) > len(tied):
        tied /= tied.sum(axis=1, keepdims=True)
    return tied


class SoftUCB(BaseRule):
    """Choose at random, mostly among the actions whose bound is near the highest.

    Under `UCB`, all rounds of a batch that look alike get the same action. Here they
    spread over the plausible ones, and less so as the stds shrink.

    Parameters
    ----------
    beta : float, "theory" or callable, default=1.25
        The bound is ``mean + sqrt(beta) * std``, as in `UCB`.
    temperature : float, default=0.03
        The gap to the highest bound that makes an action `e` times rarer. Its unit is
        the root mean square of the two actions' stds.

    Examples
    --------
    >>> import numpy as np
    >>> from sknbandit.rules import Belief, SoftUCB
    >>> mean, std = np.log([[3.0, 1.0]]), np.ones((1, 2))
    >>> SoftUCB(temperature=1.0).probabilities(Belief(mean, std, np.ones((1, 2), bool)))
    array([[0.75, 0.25]])
    """

    def __init__(self, beta: Any = 1.25, *, temperature: float = 0.03) -> None:
        self.beta = beta
        self.temperature = temperature

    def _check_parameters(self) -> float:
        check_beta(self.beta)
        return check_number(self.temperature, "temperature", exclusive=True)

    def probabilities(self, belief: Belief) -> Array:
        std = bonus_of(belief, 1.0)
        bounds = belief.mean - belief.offset + bonus_of(belief, self.beta)
        bounds = np.where(belief.available, bounds, -np.inf)
        best = np.arange(len(bounds)), bounds.argmax(axis=1)
        unit = np.hypot(std, std[best][:, None]) * np.sqrt(0.5) + 1e-9 * belief.scale
        weights = np.exp(
            (bounds - bounds[best][:, None]) / (self._check_parameters() * unit)
        )
        return weights / weights.sum(axis=1, keepdims=True)


class BatchUCB(BaseRule):
    """Upper confidence bounds for batched updates, with a minimum probability.

    A model that learns after each round plays the highest bound. In a large batch,
    that would send all similar rounds to one action. So the part of the variance that
    the batch itself will remove is left out of the bound, and randomises the choice
    instead, much as in Thompson sampling.

    No available action's probability falls below a floor, which shrinks slowly with
    the rounds and with the action's gap to the best. So drift is noticed, and the log
    supports off-policy estimates for every action. doc/mathematics.md has the formulas.

    Parameters
    ----------
    beta : float, "theory" or callable, default=1.25
        The weight of exploration, as in `UCB`.

    Examples
    --------
    >>> import numpy as np
    >>> from sknbandit.rules import BatchUCB, Belief
    >>> rates, std, both = np.array([[0.05, 0.06]]), np.full((1, 2), 0.01), [[True] * 2]
    >>> for batch in (1, 5000):
    ...     belief = Belief(rates, std, np.array(both), 1000, 0.23, batch=batch)
    ...     print(BatchUCB().probabilities(belief).round(2))
    [[0.07 0.93]]
    [[0.18 0.82]]
    """

    def __init__(self, beta: Any = 1.25) -> None:
        self.beta = beta

    def _check_parameters(self) -> Any:
        return check_beta(self.beta)

    def probabilities(self, belief: Belief) -> Array:
        mean, scale = belief.mean, belief.scale
        bonuses = bonus_of(belief, 1.0), bonus_of(belief, self.beta)
        proba, pace = np.empty(mean.shape), (belief.batch, belief.n_parameters)
        given = np.array([mean - belief.offset, *bonuses], dtype=float) / scale
        available = np.asarray(belief.available, dtype=bool)
        loops("rules._batch_ucb").probabilities(
            proba, given, available, belief.t, *pace
        )
        return proba
