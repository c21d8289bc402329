"""Policies that train a finite network."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any

from ..acquisition import Rule, thompson
from ._adaptive import Adaptive
from ._docs import documented
from ._models import ConvolutionModel, NetworkModel


@documented
class NNUCB(Adaptive, NetworkModel):
    """NN-UCB: a trained network for the mean, its initial gradients for the variance.

    This is Algorithm 3 of Kassraie and Krause (2022). As the width grows, it tends
    to `NTKUCB` with the same `beta` and `sigma`.

    Parameters
    ----------
    {parameters}

    {attributes}

    Examples
    --------
    >>> from sknbandit import NNUCB
    >>> policy = NNUCB(random_state=0).fit([[-1.0], [0.0], [1.0]], [0.0, 1.0, 0.0])
    >>> policy.select([[-1.0], [0.1], [1.0]])
    1
    """


@documented
class CNNUCB(Adaptive, ConvolutionModel):
    """CNN-UCB: `NNUCB` with the network averaged over cyclic shifts of its input.

    See Section 5 of Kassraie and Krause (2022). With the exact covariance, which
    stores a whole gradient for each row, it tends to `CNTKUCB` as the width grows.
    Your own `network` gets images as (n, channels, height, width).

    Parameters
    ----------
    {parameters}

    {attributes}

    Examples
    --------
    >>> from sknbandit import CNNUCB
    >>> policy = CNNUCB(random_state=0).fit([[1, 1, 0, 0], [1, 0, 1, 0]], [1.0, 0.0])
    >>> policy.select([[0, 1, 0, 1], [0, 0, 1, 1]])
    1
    """

    _: KW_ONLY
    beta: Any = 0.3  # that of its wide limit, CNTKUCB


@documented
class NeuralUCB(Adaptive, NetworkModel):
    """NeuralUCB (Zhou et al. 2020): `NNUCB` with gradients at the current weights.

    A row enters the variance with the gradient that it has when it is learned.

    Parameters
    ----------
    {parameters}

    {attributes}

    Examples
    --------
    >>> from sknbandit import NeuralUCB
    >>> policy = NeuralUCB(random_state=0).fit([[-1.0], [1.0]], [0.0, 1.0])
    >>> policy.select([[-1.0], [1.0]])
    1
    """

    _moving_gradients = True


@documented
class NeuralTS(Adaptive, NetworkModel):
    """Thompson sampling with the mean and variance of `NNUCB`.

    Each candidate's reward is drawn, independently of the others, from a normal
    distribution with that mean and `beta` times that variance.

    Parameters
    ----------
    {parameters}

    {attributes}

    Examples
    --------
    >>> from sknbandit import NeuralTS
    >>> NeuralTS(random_state=0).select_proba([[-1.0], [1.0]])
    array([0.5, 0.5])
    """

    _: KW_ONLY
    beta: Any = 0.1  # that of its wide limit, KernelTS

    def _rule(self) -> Rule:
        return thompson
