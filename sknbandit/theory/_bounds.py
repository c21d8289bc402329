"""Schedules of beta, regret bounds and growth rates, from Kassraie and Krause (2022).

Only `regret_bound` has a known constant. The other results are rates, which can be
compared with the power law that `fit_power_law` fits to a run.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .._utils.parameters import check_integer, check_number, check_sigma
from .._utils.typing import Array, Data
from ..data import check_vector
from ..rules import _ucb


def check_rounds(t: Data, name: str) -> Array:
    """Return one round or several, as floats of the same shape."""
    values = check_vector(np.ravel(t), name)
    if values.min() < 1:
        raise ValueError(f"{name} must be at least 1: rounds count from 1.")
    return values.reshape(np.shape(t))


def _schedule(schedule: Any, t: Array, n_arms: int, delta: float) -> Any:
    """Check the arguments, and evaluate a schedule of beta at each round."""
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
    return _schedule(_ucb.gp_beta, check_rounds(t, "t"), n_arms, delta)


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
    return _schedule(_ucb.sup_beta, check_rounds(horizon, "horizon"), n_arms, delta)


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


def information_gain_rate(
    t: Data, n_features: int, sigma: float, *, convolutional: bool = False
) -> Any:
    """Return the growth of the maximum information gain, with every constant 1.

    This is a rate, not a bound: only ratios of its values mean anything.

    Parameters
    ----------
    t : int or array-like
        The number of rounds.
    n_features : int
        `d`, the dimension of the rows.
    sigma : float
        The standard deviation of the noise.
    convolutional : bool, default=False
        Proposition 5.2, for the CNTK, in place of Theorem 3.1, for the NTK.

    Returns
    -------
    rate : float or ndarray
        ``t**((d - 1) / d)``, times logarithms.

    Examples
    --------
    >>> from sknbandit import theory
    >>> theory.information_gain_rate([100, 10_000], 2, 1.0).round()
    array([ 29., 419.])
    """
    t, d = check_rounds(t, "t"), check_integer(n_features, "n_features", low=2)
    signal = t / check_sigma(sigma) ** 2
    size = (t / (np.log1p(signal) * (d if convolutional else 1))) ** ((d - 1) / d)
    return size * np.log1p(signal * size)


def regret_rate(t: Data, n_features: int, *, convolutional: bool = False) -> Any:
    """Return the growth of the regret, without constants and logarithms.

    This is a rate, not a bound: only ratios of its values mean anything.

    Parameters
    ----------
    t : int or array-like
        The number of rounds.
    n_features : int
        `d`, the dimension of the rows.
    convolutional : bool, default=False
        Corollaries 5.3 and 5.5, in place of 3.4 and 4.4.

    Returns
    -------
    rate : float or ndarray
        ``t**((2d - 1) / 2d)``; if `convolutional`, over ``d**((d - 1) / 2d)``.

    Examples
    --------
    >>> from sknbandit import theory
    >>> theory.regret_rate([16, 81], 2)
    array([ 8., 27.])
    """
    t, d = check_rounds(t, "t"), check_integer(n_features, "n_features", low=2)
    return t ** (1 - 0.5 / d) / (d ** (0.5 - 0.5 / d) if convolutional else 1)


class PowerLaw(NamedTuple):
    """What `fit_power_law` returns: ``coefficient * t**exponent``.

    Attributes
    ----------
    exponent : float
        The slope on logarithmic axes.
    coefficient : float
        The value at ``t = 1``.

    Examples
    --------
    >>> from sknbandit import theory
    >>> round(theory.fit_power_law([3, 12, 27, 48]).coefficient, 6)
    3.0
    """

    exponent: float
    coefficient: float


def fit_power_law(
    values: Data, *, t: Data = None, start: float | None = None
) -> PowerLaw:
    """Fit a power law by least squares on the logarithms of the positive values.

    Parameters
    ----------
    values : array-like of shape (n_rounds,)
        Cumulative regret or information gain, say.
    t : array-like of shape (n_rounds,), default=None
        Their rounds; by default 1, 2, ...
    start : float, default=None
        The first round that counts. By default it is a tenth of the last, because
        early rounds follow no such law.

    Returns
    -------
    law : PowerLaw
        The exponent and the coefficient.

    Examples
    --------
    >>> from sknbandit import theory
    >>> round(theory.fit_power_law([3, 12, 27, 48]).exponent, 6)
    2.0
    """
    values = check_vector(values, "values")
    n = len(values)
    t = np.arange(1, n + 1) if t is None else check_vector(t, "t", n)
    used = (t >= (t.max() / 10 if start is None else start)) & (t > 0) & (values > 0)
    if len(np.unique(t[used])) < 2:
        raise ValueError("A power law needs two positive values from `start` on.")
    exponent, intercept = np.polyfit(np.log(t[used]), np.log(values[used]), 1)
    return PowerLaw(float(exponent), float(np.exp(intercept)))
