"""The linear baseline."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._typing import Seed
from .._validation import check_flag, check_number, check_sigma
from ..posteriors import BlockPosterior, LinearBlock, LinearGeometry, RewardScale
from ._base import BasePolicy
from ._docs import documented


@documented
class LinUCB(BasePolicy):
    """Upper confidence bounds from ridge regression (Li et al. 2010).

    The weights have a standard normal prior, so the ridge penalty is ``sigma²``. A
    round costs O(n_features²), however many rows have been learned.

    Parameters
    ----------
    bias : float, default=1.0
        A constant feature that is appended to each row; 0 for no intercept.
    {parameters}

    {attributes}

    Examples
    --------
    >>> from sknbandit import LinUCB
    >>> policy = LinUCB().fit([[-1.0], [0.0], [1.0]], [0.0, 1.0, 2.0])
    >>> policy.select([[-0.5], [0.5]])
    1
    """

    def __init__(
        self,
        bias: float = 1.0,
        *,
        beta: Any = 1.0,
        sigma: float = 1.0,
        delta: float = 0.05,
        normalize_y: bool = True,
        epsilon: float = 0.0,
        random_state: Seed = None,
    ) -> None:
        self.bias = bias
        self.beta = beta
        self.sigma = sigma
        self.delta = delta
        self.normalize_y = normalize_y
        self.epsilon = epsilon
        self.random_state = random_state

    def _prior(
        self, n_features: int, *, arms: bool, seed: Callable[[], int]
    ) -> BlockPosterior:
        return BlockPosterior(
            geometry=LinearGeometry(check_number(self.bias, "bias")),
            prior=LinearBlock(),
            sigma=check_sigma(self.sigma),
            scale=RewardScale(check_flag(self.normalize_y, "normalize_y")),
        )
