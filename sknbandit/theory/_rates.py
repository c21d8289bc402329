"""Growth rates: the paper's, whose constants are unknown, and those of a run."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._utils.parameters import check_integer, check_sigma
from .._utils.typing import Data
from ..data import check_vector
from ._bounds import check_rounds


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
    t = (
        np.arange(1, len(values) + 1)
        if t is None
        else check_vector(t, "t", len(values))
    )
    used = (t >= (t.max() / 10 if start is None else start)) & (t > 0) & (values > 0)
    if len(np.unique(t[used])) < 2:
        raise ValueError("A power law needs two positive values from `start` on.")
    exponent, intercept = np.polyfit(np.log(t[used]), np.log(values[used]), 1)
    return PowerLaw(float(exponent), float(np.exp(intercept)))
