"""What a rule is given."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from .._utils.typing import Array


@dataclass(slots=True, eq=False)
class Belief:
    """What a model expects of each action in some rounds.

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
        The spread of the rewards. Divide by it, and their unit will not matter.
    offset : float, default=0.0
        Their mean.
    offered : ndarray of bool of shape (n_rounds, n_actions), default=None
        In a later slot of a slate, what was available for the first.
    batch : float, default=1.0
        The number of rewards that have lately come between two updates of the model.
    n_parameters : float, default=1.0
        How many numbers the model has learned that set the actions apart. Only
        `AutoPolicy`'s model tells this and `batch`.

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
    def probabilities(self, belief: Belief) -> Array:
        """Return the probability of each action, of shape (n_rounds, n_actions)."""
