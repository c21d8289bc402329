"""Rules for models without a std: they use each mean's gap to the best mean."""

from __future__ import annotations

import numpy as np

from .._utils.parameters import check_number
from .._utils.typing import Array
from ._belief import BaseRule, Belief


def _gaps(belief: Belief) -> Array:
    """Return how far each mean is below the best; infinity if it is not available."""
    mean = np.where(belief.available, belief.mean, -np.inf)
    return (mean.max(axis=1, keepdims=True) - mean) / belief.scale


class InverseGap(BaseRule):
    """SquareCB (Foster and Rakhlin 2020): the worse an action looks, the rarer it is.

    Of `K` available actions, one that is `gap` below the best gets the probability
    ``1 / (K + gamma * sqrt(K * t) * gap / scale)``. The best get the rest.

    Parameters
    ----------
    gamma : float, default=3.0
        How greedy it is; 0 is uniform choice.

    Examples
    --------
    >>> import numpy as np
    >>> from sknbandit.rules import Belief, InverseGap
    >>> belief = Belief(np.array([[1.0, 0.0]]), None, np.ones((1, 2), bool), t=32)
    >>> InverseGap(1.0).probabilities(belief)
    array([[0.9, 0.1]])
    """

    def __init__(self, gamma: float = 3.0) -> None:
        self.gamma = gamma

    def _check_parameters(self) -> float:
        return check_number(self.gamma, "gamma")

    def probabilities(self, belief: Belief) -> Array:
        gaps, K = _gaps(belief), belief.available.sum(axis=1, keepdims=True)
        rate = self._check_parameters() * np.sqrt(K * belief.t)
        proba = belief.available / (K + rate * np.where(belief.available, gaps, 0.0))
        best, rest = gaps == 0, 1 - proba.sum(axis=1, keepdims=True)
        return proba + best * rest / best.sum(axis=1, keepdims=True)


class Softmax(BaseRule):
    """Choose in proportion to ``exp(mean / (temperature * scale))``.

    Parameters
    ----------
    temperature : float, default=0.1
        The gap, in units of the rewards' std, that makes an action `e` times rarer.

    Examples
    --------
    >>> import numpy as np
    >>> from sknbandit.rules import Belief, Softmax
    >>> belief = Belief(np.log([[3.0, 1.0]]), None, np.ones((1, 2), bool))
    >>> Softmax(1.0).probabilities(belief)
    array([[0.75, 0.25]])
    """

    def __init__(self, temperature: float = 0.1) -> None:
        self.temperature = temperature

    def _check_parameters(self) -> float:
        return check_number(self.temperature, "temperature", exclusive=True)

    def probabilities(self, belief: Belief) -> Array:
        weights = np.exp(-_gaps(belief) / self._check_parameters())
        return weights / weights.sum(axis=1, keepdims=True)
