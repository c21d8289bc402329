"""The schedules of beta, and the one bound whose constant is known."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._utils.parameters import check_integer, check_number, check_sigma
from .._utils.typing import Array, Data
from ..data import check_vector
from ..rules import _beta


def check_rounds(t: Data, name: str) -> Array:
    """Return one round or several, as floats of the same shape."""
    values = check_vector(np.ravel(t), name)
    if values.min() < 1:
        raise ValueError(f"{name} must be at least 1: rounds count from 1.")
    return values.reshape(np.shape(t))


def _schedule(schedule: Any, t: Array, n_arms: int, delta: float) -> Any:
    n_arms = check_integer(n_arms, "n_arms")
    delta = check_number(delta, "delta", high=1.0, exclusive=True)
    return np.vectorize(schedule)(t, n_arms, delta)[()]


def gp_beta(t: Data, n_arms: int, *, delta: float = 0.05) -> Any:
    """Return ``2 log(n_arms t² pi² / (6 delta))``, the schedule of Theorem 3.2.

    Parameters
    ----------
    t : int or array-like
        The round, from 1.
    n_arms : int
        The number of actions in a round.
    delta : float, default=0.05
        The probability of failure.

    Returns
    -------
    beta : float or ndarray
        What ``beta="theory"`` means outside the Sup policies.

    Examples
    --------
    >>> from sknbandit import theory
    >>> theory.gp_beta([1, 1000], 10).round(1)
    array([11.6, 39.2])
    """
    return _schedule(_beta.gp_beta, check_rounds(t, "t"), n_arms, delta)


def sup_beta(horizon: Data, n_arms: int, *, delta: float = 0.05) -> Any:
    """Return ``2 log(2 horizon n_arms / delta)``, as in Theorems 3.3, 4.2 and 5.4.

    Parameters
    ----------
    horizon : int or array-like
        The number of rounds.
    n_arms : int
        The number of actions in a round.
    delta : float, default=0.05
        The probability of failure.

    Returns
    -------
    beta : float or ndarray
        What ``beta="theory"`` means in the Sup policies.

    Examples
    --------
    >>> from sknbandit import theory
    >>> print(theory.sup_beta(1000, 10).round(1))
    25.8
    """
    return _schedule(_beta.sup_beta, check_rounds(horizon, "horizon"), n_arms, delta)


def regret_bound(
    t: Data, gain: Data, n_arms: int, sigma: float, *, delta: float = 0.05
) -> Any:
    """Return Theorem 3.2's bound, ``C sqrt(t beta_t gain)``.

    `C` is ``sqrt(8 / log(1 + sigma^-2))``, which is what the proof derives. The bound
    holds with probability ``1 - delta`` if the rewards are drawn from the policy's
    own prior, with ``k(x, x) <= 1``, ``beta="theory"`` and ``normalize_y=False``.

    Parameters
    ----------
    t : int or array-like
        The number of rounds.
    gain : float or array-like
        The maximum information gain of so many rounds, or that of the run itself.
    n_arms : int
        The number of actions in a round.
    sigma : float
        The standard deviation of the noise.
    delta : float, default=0.05
        The probability of failure.

    Returns
    -------
    bound : float or ndarray
        On the cumulative regret.

    Examples
    --------
    >>> from sknbandit import theory
    >>> print(theory.regret_bound(1000, 50.0, 10, 0.1).round())
    1844.0
    """
    t, gains = check_rounds(t, "t"), check_vector(np.ravel(gain), "gain")
    if t.size > 1 and gains.size > 1 and np.shape(gain)[-1] != t.shape[-1]:
        raise ValueError(f"gain has {gains.size} values for the {t.size} rounds of t.")
    if gains.min() < 0:
        raise ValueError("gain must be >= 0.")
    squared = 8 / math.log1p(check_sigma(sigma) ** -2)
    beta = gp_beta(t, n_arms, delta=delta)
    return np.sqrt(squared * t * beta * gains.reshape(np.shape(gain)))
