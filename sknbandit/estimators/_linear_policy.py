"""The linear baseline."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._utils.parameters import check_number
from .._utils.typing import Array, Seed
from ..models import LinearBlock, LinearKernel, Model, Paired
from ._base import Problem
from ._base_policy import BasePolicy
from ._priors import gaussian_process, set_parameters


class LinUCB(BasePolicy):
    """Upper confidence bounds from ridge regression (Li et al. 2010).

    The weights have a standard normal prior, so the ridge penalty is ``sigma²``. A
    round costs O(n_features²), however many rows have been learned.

    Parameters
    ----------
    bias : float, default=1.0
        A constant feature that is appended to each row; 0 for no intercept.
    beta, sigma, delta, epsilon, random_state, normalize_y, decay : as in NTKUCB
        See `NTKUCB`.

    Attributes
    ----------
    coef_ : ndarray of shape (`n_features_in_`,)
        The weight of each feature, in the rewards' unit.
    intercept_ : float
        The expected reward of a row of zeros.

    Examples
    --------
    >>> from sknbandit import LinUCB
    >>> policy = LinUCB().fit([[-1.0], [0.0], [1.0]], [0.0, 1.0, 2.0])
    >>> policy.select([[-0.5], [0.5]])
    1
    """

    bias: float

    _crosses = True

    def __init__(
        self,
        bias: float = 1.0,
        *,
        beta: Any = 0.75,
        sigma: float | str = "auto",
        delta: float = 0.05,
        epsilon: float = 0.0,
        random_state: Seed = None,
        normalize_y: bool = True,
        decay: float = 1.0,
    ) -> None:
        set_parameters(self, locals())

    def _make_model(self, problem: Problem) -> Model:
        kernel = LinearKernel(check_number(self.bias, "bias"))
        return gaussian_process(self, kernel, LinearBlock())

    @property
    def coef_(self) -> Array:
        """The weight of each feature, in the rewards' unit."""
        return linear_weights(self._fitted(), [0])[0, :-1]

    @property
    def intercept_(self) -> float:
        """The expected reward of a row of zeros."""
        return float(linear_weights(self._fitted(), [0])[0, -1])


def linear_weights(model: Any, arms: list[int]) -> Array:
    """Return the weights of each arm, and last its intercept."""
    if isinstance(model, Paired):
        weights, F = linear_weights(model.model, [0])[0], model.features[arms]
        k = F.shape[1]
        d = (len(weights) - 1 - k) // (k + 1)
        slopes = weights[:d] + F @ weights[d + k : -1].reshape(d, k).T
        return np.column_stack([slopes, weights[-1] + F @ weights[d : d + k]])
    if not isinstance(getattr(model, "kernel", None), LinearKernel):
        raise AttributeError("Only a linear policy, LinUCB, has coef_ and intercept_.")
    width = next(iter(model.blocks.values())).weights.shape[1]
    weights = np.zeros((len(arms), width))
    for row, arm in zip(weights, arms, strict=True):
        if arm in model.blocks:
            reward, one, _ = model.blocks[arm].weights
            row[:] = reward - model.scale.mean * one
    weights[:, -1] = model.scale.offset + model.kernel.bias * weights[:, -1]
    return weights
