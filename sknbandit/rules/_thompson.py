"""Thompson sampling, as the probability that each action's draw is the highest."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import log_ndtr

from .._utils.linalg import batches
from .._utils.typing import Array
from ._belief import BaseRule, Belief
from ._ucb import Beta, bonus_of, check_beta, highest_bound

_N_POINTS = 256  # of the quadrature
# A draw is never more than so many standard deviations from its mean.
_REACH = 7.0


class Thompson(BaseRule):
    """Draw each action's reward from ``N(mean, beta * std²)``, and take the highest.

    The probability of each action is found by quadrature, to about 1e-3. The choice is
    then drawn from these numbers, so they are its exact propensities. The model needs
    a std, unless `beta` is 0.

    Parameters
    ----------
    beta : float, "theory" or callable, default=0.1
        What the variance is multiplied by. The default is lower than that of `UCB`,
        because independent draws reorder the actions far more than a bonus does.

    Examples
    --------
    >>> from sknbandit import LinUCB, Policy
    >>> from sknbandit.rules import Thompson
    >>> Policy(LinUCB(), rule=Thompson()).select_proba([[-1.0], [1.0]])
    array([0.5, 0.5])
    """

    def __init__(self, beta: Any = 0.1) -> None:
        self.beta = beta

    def _check_parameters(self) -> Beta:
        return check_beta(self.beta)

    def probabilities(self, belief: Belief) -> Array:
        mean = belief.mean - belief.offset
        return highest_draw(mean, bonus_of(belief, self.beta), belief.available)


def highest_draw(mean: Array, std: Array, available: Array) -> Array:
    """Return the probability that each independent normal draw is the highest."""
    proba = highest_bound(mean, 0.0 * std, available)  # if nothing is uncertain
    mean, std = np.where(available, mean, -np.inf), np.where(available, std, 0)
    uncertain = np.flatnonzero(std.max(axis=1) > 0)
    if len(uncertain):
        for i in batches(len(uncertain), max(1, 4096 // mean.shape[1])):
            proba[uncertain[i]] = _quadrature(mean[uncertain[i]], std[uncertain[i]])
    return proba


def _quadrature(mean: Array, std: Array) -> Array:
    """Integrate ``G d(log F_i)``, where ``G = prod(F)`` is the maximum's cdf."""
    unit = std.max(axis=1, keepdims=True)
    with np.errstate(over="ignore"):
        mean = np.maximum((mean - mean.max(axis=1, keepdims=True)) / unit, -100.0)
    std = np.maximum(std / unit, 1e-6)
    # Whatever its std, an action that can win does so within 14 stds of `low`.
    # So points that are spaced geometrically from there resolve all actions alike.
    low = (mean - _REACH * std).max(axis=1, keepdims=True)
    ends = mean + _REACH * std - low
    first = 0.5 * np.where(ends > 0, std, 1.0).min(axis=1, keepdims=True)
    ratio = ends.max(axis=1, keepdims=True) / first
    x = low + first * ratio ** np.linspace(0.0, 1.0, _N_POINTS)

    log_cdf = log_ndtr((x[:, None] - mean[..., None]) / std[..., None])
    steps = np.maximum(np.diff(log_cdf), 0.0)
    mass = np.maximum(np.diff(np.exp(log_cdf.sum(axis=1))), 0.0)
    share = mass / np.maximum(steps.sum(axis=1), 1e-300)
    proba = np.einsum("rap,rp->ra", steps, share) * (ends > 0)
    return proba / proba.sum(axis=1, keepdims=True)
