"""Policies that train a finite network."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._typing import Seed
from .._validation import (
    check_flag,
    check_integer,
    check_number,
    check_option,
    check_sigma,
)
from ..acquisition import thompson
from ..kernels._factored import FactoredGeometry
from ..networks import Solver, build_network
from ..posteriors import (
    BlockPosterior,
    DiagonalCovariance,
    ExactCovariance,
    KernelBlock,
    NeuralPosterior,
    RewardScale,
)
from ._base import BasePolicy
from ._docs import documented


class NeuralPolicy(BasePolicy):
    """A policy on the network and the variance of Algorithm 3."""

    _convolves = False
    _moving_gradients = False
    _adjustable = BasePolicy._adjustable | {
        "solver",
        "learning_rate",
        "max_iter",
        "batch_size",
        "tol",
    }

    def __init__(
        self,
        depth: int = 2,
        *,
        width: int = 128,
        bias: float = 1.0,
        network: Any = None,
        covariance: str = "exact",
        solver: str = "adam",
        learning_rate: float | None = None,
        max_iter: int | None = None,
        batch_size: int | None = None,
        tol: float = 1e-3,
        device: Any = "cpu",
        beta: Any = 1.0,
        sigma: float = 0.2,
        delta: float = 0.05,
        normalize_y: bool = True,
        epsilon: float = 0.0,
        random_state: Seed = None,
    ) -> None:
        self.depth = depth
        self.width = width
        self.bias = bias
        self.network = network
        self.covariance = covariance
        self.solver = solver
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.tol = tol
        self.device = device
        self.beta = beta
        self.sigma = sigma
        self.delta = delta
        self.normalize_y = normalize_y
        self.epsilon = epsilon
        self.random_state = random_state

    @property
    def n_iter_(self) -> int:
        """The steps that have led from the initial weights to the current ones."""
        posterior: Any = self._fitted()
        return posterior.training.n_steps

    def _prior(
        self, n_features: int, *, arms: bool, seed: Callable[[], int]
    ) -> NeuralPosterior:
        sigma = check_sigma(self.sigma)
        scale = RewardScale(check_flag(self.normalize_y, "normalize_y"))
        exact = (
            check_option(self.covariance, "covariance", ["exact", "diag"]) == "exact"
        )
        network = build_network(self, n_features, seed(), convolves=self._convolves)
        process = BlockPosterior(
            FactoredGeometry(network.layout), KernelBlock(), sigma, scale
        )
        covariance = ExactCovariance(process) if exact else DiagonalCovariance(sigma)
        return NeuralPosterior(network, covariance, scale, self._moving_gradients)

    def _train(self, posterior: Any, *, converge: bool) -> Any:
        rate, steps, size = self.learning_rate, self.max_iter, self.batch_size
        if rate is not None:
            rate = check_number(rate, "learning_rate", exclusive=True)
        solver = Solver(
            name=check_option(self.solver, "solver", ["adam", "gd", "sgd"]),
            learning_rate=rate,
            max_iter=None if steps is None else check_integer(steps, "max_iter", low=0),
            batch_size=None if size is None else check_integer(size, "batch_size"),
            tol=check_number(self.tol, "tol"),
        )
        return posterior.trained(solver, converge=converge)


@documented
class NNUCB(NeuralPolicy):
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
class NeuralUCB(NeuralPolicy):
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
class NeuralTS(NeuralPolicy):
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

    _rule = staticmethod(thompson)


@documented
class CNNUCB(NeuralPolicy):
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

    _convolves = True

    def __init__(
        self,
        depth: int = 1,
        *,
        width: int = 128,
        bias: float = 1.0,
        image_shape: tuple[int, ...] | None = None,
        pool_size: int | None = None,
        network: Any = None,
        covariance: str = "diag",
        solver: str = "adam",
        learning_rate: float | None = None,
        max_iter: int | None = None,
        batch_size: int | None = None,
        tol: float = 1e-3,
        device: Any = "cpu",
        beta: Any = 1.0,
        sigma: float = 0.2,
        delta: float = 0.05,
        normalize_y: bool = True,
        epsilon: float = 0.0,
        random_state: Seed = None,
    ) -> None:
        self.depth = depth
        self.width = width
        self.bias = bias
        self.image_shape = image_shape
        self.pool_size = pool_size
        self.network = network
        self.covariance = covariance
        self.solver = solver
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.tol = tol
        self.device = device
        self.beta = beta
        self.sigma = sigma
        self.delta = delta
        self.normalize_y = normalize_y
        self.epsilon = epsilon
        self.random_state = random_state
