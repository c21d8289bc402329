"""Upper confidence bounds, with near ties shared out."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._utils.parameters import check_number
from .._utils.typing import Array
from ._belief import Belief
from ._beta import check_beta
from ._ucb import bonus_of


class SoftUCB(BaseEstimator):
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

    def _parameter(self) -> float:
        check_beta(self.beta)
        return check_number(self.temperature, "temperature", exclusive=True)

    def probabilities(self, belief: Belief) -> Array:
        """Weigh each action by the exponential of its bound.

        Parameters
        ----------
        belief : Belief
            It needs a std.

        Returns
        -------
        proba : ndarray of shape (n_rounds, n_actions)
            The probability of each action.
        """
        std = bonus_of(belief, 1.0)
        bounds = belief.mean - belief.offset + bonus_of(belief, self.beta)
        bounds = np.where(belief.available, bounds, -np.inf)
        best = np.arange(len(bounds)), bounds.argmax(axis=1)
        unit = np.hypot(std, std[best][:, None]) * np.sqrt(0.5) + 1e-9 * belief.scale
        weights = np.exp((bounds - bounds[best][:, None]) / (self._parameter() * unit))
        return weights / weights.sum(axis=1, keepdims=True)
