"""Policies whose mean and uncertainty are those of a Gaussian process."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any

from ..acquisition import Rule, thompson
from ._adaptive import Forgetting
from ._docs import documented
from ._models import AnyKernelModel, CNTKModel, NTKModel


@documented
class NTKUCB(Forgetting, NTKModel):
    """NTK-UCB: upper confidence bounds from an infinitely wide ReLU network.

    The mean and standard deviation are those of a Gaussian process with the kernel
    `NTK` (Kassraie and Krause 2022, Section 3). Centre and scale the features.

    Parameters
    ----------
    {parameters}

    {attributes}

    Examples
    --------
    >>> from sknbandit import NTKUCB
    >>> Z = [[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0]]  # a row for each action
    >>> policy = NTKUCB(random_state=0)
    >>> for _ in range(10):
    ...     a = policy.select(Z)
    ...     policy = policy.partial_fit([Z[a]], [Z[a][1]])
    >>> policy.select(Z)
    1
    """


@documented
class CNTKUCB(Forgetting, CNTKModel):
    """CNTK-UCB: upper confidence bounds from an infinitely wide convolutional network.

    The kernel is `CNTK` (Kassraie and Krause 2022, Section 5), for rewards that
    change little or not at all when a signal or an image is shifted.

    Parameters
    ----------
    {parameters}

    {attributes}

    Examples
    --------
    >>> from sknbandit import CNTKUCB
    >>> policy = CNTKUCB().fit([[1, 1, 0, 0], [1, 0, 1, 0]], [1.0, 0.0])
    >>> policy.select([[0, 1, 0, 1], [0, 0, 1, 1]])
    1
    """

    _: KW_ONLY
    # With the other policies' beta, it explores for too long on images.
    beta: Any = 0.3


@documented
class KernelUCB(Forgetting, AnyKernelModel):
    """Upper confidence bounds from a Gaussian process with any sklearn kernel.

    Parameters
    ----------
    {parameters}

    {attributes}

    Examples
    --------
    >>> from sklearn.gaussian_process.kernels import RBF
    >>> from sknbandit import KernelUCB
    >>> policy = KernelUCB(RBF(1.0)).fit([[0.0], [1.0], [2.0]], [0.0, 1.0, 0.0])
    >>> policy.select([[0.0], [1.1], [2.0]])
    1
    """


@documented
class KernelTS(Forgetting, AnyKernelModel):
    """Thompson sampling from a Gaussian process with any sklearn kernel.

    Each candidate's reward is drawn, independently of the others, from a normal
    distribution with the posterior's mean and `beta` times its variance.

    Parameters
    ----------
    {parameters}

    {attributes}

    Examples
    --------
    >>> from sknbandit import KernelTS
    >>> policy = KernelTS().fit([[-1.0], [1.0]], [0.0, 1.0])
    >>> policy.select_proba([[0.0], [0.0]])
    array([0.5, 0.5])
    """

    _: KW_ONLY
    # Draws reorder the actions far more than a bonus does, which all of them get.
    beta: Any = 0.1

    def _rule(self) -> Rule:
        return thompson
