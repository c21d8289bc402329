"""Policies whose mean and uncertainty are those of a Gaussian process."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from sklearn.gaussian_process.kernels import Kernel

from .._typing import Seed
from .._validation import check_flag, check_sigma
from ..kernels import NTK
from ..kernels._geometry import geometry_of
from ..posteriors import BlockPosterior, KernelBlock, RewardScale
from ._base import BasePolicy
from ._docs import documented


class KernelPolicy(BasePolicy):
    """A policy on the posterior of Equation 4. A subclass gives the kernel."""

    sigma: float
    normalize_y: bool

    @abstractmethod
    def _kernel(self) -> Kernel:
        """Return a kernel that nobody else holds."""

    def _prior(
        self, n_features: int, *, arms: bool, seed: Callable[[], int]
    ) -> BlockPosterior:
        return BlockPosterior(
            geometry=geometry_of(self._kernel(), n_features, arms=arms),
            prior=KernelBlock(),
            sigma=check_sigma(self.sigma),
            scale=RewardScale(check_flag(self.normalize_y, "normalize_y")),
        )


@documented
class NTKUCB(KernelPolicy):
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

    def __init__(
        self,
        depth: int = 2,
        *,
        bias: float = 1.0,
        length_scale: Any = 1.0,
        beta: Any = 1.0,
        sigma: float = 0.2,
        delta: float = 0.05,
        normalize_y: bool = True,
        epsilon: float = 0.0,
        random_state: Seed = None,
    ) -> None:
        self.depth = depth
        self.bias = bias
        self.length_scale = length_scale
        self.beta = beta
        self.sigma = sigma
        self.delta = delta
        self.normalize_y = normalize_y
        self.epsilon = epsilon
        self.random_state = random_state

    def _kernel(self) -> Kernel:
        return NTK(self.depth, bias=self.bias, length_scale=self.length_scale)


@documented
class KernelUCB(KernelPolicy):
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

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        beta: Any = 1.0,
        sigma: float = 0.2,
        delta: float = 0.05,
        normalize_y: bool = True,
        epsilon: float = 0.0,
        random_state: Seed = None,
    ) -> None:
        self.kernel = kernel
        self.beta = beta
        self.sigma = sigma
        self.delta = delta
        self.normalize_y = normalize_y
        self.epsilon = epsilon
        self.random_state = random_state

    def _kernel(self) -> Kernel:
        return NTK() if self.kernel is None else copy.deepcopy(self.kernel)
