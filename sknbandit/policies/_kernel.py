"""Policies whose mean and uncertainty are those of a Gaussian process."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

from sklearn.gaussian_process.kernels import Kernel

from .._random import seeded_copy, unseeded
from .._typing import Seed
from .._validation import check_flag, check_sigma
from ..acquisition import thompson
from ..kernels import CNTK, NTK
from ..kernels._geometry import geometry_of
from ..posteriors import BlockPosterior, KernelBlock, RewardScale
from ._base import BasePolicy
from ._docs import documented
from ._settings import with_default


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
        kernel = self._kernel()
        if unseeded(kernel):
            kernel = seeded_copy(kernel, seed())
        return BlockPosterior(
            geometry=geometry_of(kernel, n_features, arms=arms),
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
class CNTKUCB(KernelPolicy):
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

    def __init__(
        self,
        depth: int = 1,
        *,
        bias: float = 1.0,
        image_shape: tuple[int, ...] | None = None,
        pool_size: int | None = None,
        beta: Any = 1.0,
        sigma: float = 0.2,
        delta: float = 0.05,
        normalize_y: bool = True,
        epsilon: float = 0.0,
        random_state: Seed = None,
    ) -> None:
        self.depth = depth
        self.bias = bias
        self.image_shape = image_shape
        self.pool_size = pool_size
        self.beta = beta
        self.sigma = sigma
        self.delta = delta
        self.normalize_y = normalize_y
        self.epsilon = epsilon
        self.random_state = random_state

    def _kernel(self) -> Kernel:
        pooling: Any = {"image_shape": self.image_shape, "pool_size": self.pool_size}
        return CNTK(self.depth, bias=self.bias, **pooling)


class AnyKernelPolicy(KernelPolicy):
    """A policy whose kernel is a parameter."""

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

    def set_params(self, **params: Any) -> Self:
        """Set parameters; ``kernel__depth`` works with the default kernel too."""
        return super().set_params(**with_default(self, "kernel", NTK, params))

    def _kernel(self) -> Kernel:
        return NTK() if self.kernel is None else copy.deepcopy(self.kernel)


@documented
class KernelUCB(AnyKernelPolicy):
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
class KernelTS(AnyKernelPolicy):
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

    _rule = staticmethod(thompson)
