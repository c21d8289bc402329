"""Bounds for a single round, draws for a batch, and a floor: `AutoPolicy`'s rule."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import ndtr
from sklearn.base import BaseEstimator

from .._utils.typing import Array
from ._belief import Belief
from ._beta import check_beta
from ._ucb import bonus_of

# A batch spreads by this share of the variance that it will remove.
_SPREAD = 0.7
# The floor; see doc/mathematics.md.
_SHARE, _CROWD, _STEEP, _WIDEST = 5.0, 1.6, 1.25, 4.0


class BatchUCB(BaseEstimator):
    """Upper confidence bounds that allow for the batch, above a floor.

    A model that learns after each round plays the highest bound. In a large batch,
    that would send all rounds that look alike to one action. So the part of the doubt
    that the batch itself will remove leaves the bound, and spreads the rounds instead,
    much as in Thompson sampling.

    No available action's probability falls below a floor, which shrinks slowly with
    the rounds and with the action's gap to the best. So a change is noticed, and the
    log can judge every action. doc/mathematics.md has the formulas.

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

    def _parameter(self) -> Any:
        return check_beta(self.beta)

    def probabilities(self, belief: Belief) -> Array:
        """Give each action odds on the highest bound, and raise them to the floor.

        Parameters
        ----------
        belief : Belief
            It needs a std.

        Returns
        -------
        proba : ndarray of shape (n_rounds, n_actions)
            The probability of each action.
        """
        available, scale, batch = belief.available, belief.scale, belief.batch
        n_actions = np.add.reduce(available, 1, keepdims=True)
        mean = np.where(available, (belief.mean - belief.offset) / scale, -np.inf)
        variance = (bonus_of(belief, 1.0) / scale) ** 2
        per_parameter = batch / np.maximum(n_actions, belief.n_parameters)
        share = 1 / (1 + variance * per_parameter)
        neglect = share * variance * (belief.t / n_actions)
        optimism = np.minimum(np.log1p(neglect), np.maximum(per_parameter, 1.0))
        optimism /= 1 + math.log(batch) / 3
        bounds = mean + bonus_of(belief, self.beta) / scale * np.sqrt(share * optimism)
        best = np.arange(len(bounds)), bounds.argmax(axis=1)
        moves = _SPREAD * variance * (1 - share) + 1e-18
        z = (bounds - bounds[best][:, None]) / np.sqrt(moves + moves[best][:, None])
        odds = ndtr(z)
        odds /= 1 - odds

        gaps = np.maximum.reduce(mean, 1, keepdims=True) - mean
        gaps = np.minimum(gaps**3, _WIDEST / batch**0.75) * (_STEEP * belief.t**0.5)
        floor = available / (_SHARE * n_actions**_CROWD * (1 + gaps))
        above = np.maximum(odds / np.add.reduce(odds, 1, keepdims=True) - floor, 0.0)
        free = 1 - np.add.reduce(floor, 1, keepdims=True)
        return floor + above * (free / np.add.reduce(above, 1, keepdims=True))
