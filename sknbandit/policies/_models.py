"""The models of the reward, each with its parameters and its prior.

A policy is one of these, plus a rule. Parameters are dataclass fields, so that each is
declared once; the constructors only store them, as sklearn requires.
"""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from typing import Any

from sklearn.gaussian_process.kernels import Kernel

from .._protocols import Posterior
from .._random import seeded_copy, unseeded
from .._validation import check_integer, check_number, check_option
from ..kernels import CNTK, NTK
from ..kernels._factored import FactoredGeometry
from ..kernels._geometry import geometry_of
from ..networks import Solver, build_network
from ..posteriors import (
    DiagonalCovariance,
    ExactCovariance,
    KernelBlock,
    NeuralPosterior,
    NoiseEstimator,
    ReplayMemory,
)
from ._base import BasePolicy
from ._default_part import DefaultPart
from ._docs import parameters


@parameters
class Budgeted(BasePolicy):
    """A model that keeps rows."""

    _: KW_ONLY
    budget: int | None = 2000

    def _block(self) -> KernelBlock:
        budget = self.budget
        return KernelBlock(None if budget is None else check_integer(budget, "budget"))


class KernelModel(Budgeted):
    """The Gaussian process of Equation 4."""

    @abstractmethod
    def _kernel(self) -> Kernel:
        """Return a kernel that nobody else holds."""

    def _prior(
        self, n_features: int, *, arms: bool, seed: Callable[[], int]
    ) -> Posterior:
        kernel = self._kernel()
        if unseeded(kernel):
            kernel = seeded_copy(kernel, seed())
        return self._process(geometry_of(kernel, n_features, arms=arms), self._block())


@parameters
class NTKModel(KernelModel):
    depth: int = 2
    _: KW_ONLY
    bias: float = 1.0
    length_scale: Any = 1.0

    def _kernel(self) -> Kernel:
        return NTK(self.depth, bias=self.bias, length_scale=self.length_scale)


@parameters
class CNTKModel(KernelModel):
    depth: int = 1
    _: KW_ONLY
    bias: float = 1.0
    image_shape: tuple[int, ...] | None = None
    pool_size: int | None = None

    def _kernel(self) -> Kernel:
        shape, size = self.image_shape, self.pool_size
        return CNTK(self.depth, bias=self.bias, image_shape=shape, pool_size=size)


@parameters
class AnyKernelModel(KernelModel, DefaultPart):
    kernel: Kernel | None = None

    _default_part = "kernel", NTK

    def _kernel(self) -> Kernel:
        return NTK() if self.kernel is None else copy.deepcopy(self.kernel)


@parameters
class NetworkModel(Budgeted):
    """The trained network and the variance of Algorithm 3."""

    depth: int = 1
    _: KW_ONLY
    width: int = 128
    bias: float = 1.0
    network: Any = None
    covariance: str = "exact"
    solver: str = "adam"
    learning_rate: float | None = None
    max_iter: int | None = None
    batch_size: int | None = None
    tol: float = 1e-3
    device: Any = "cpu"

    _convolves = False
    _moving_gradients = False
    _adjustable = BasePolicy._adjustable | {
        "solver",
        "learning_rate",
        "max_iter",
        "batch_size",
        "tol",
        "device",
    }

    @property
    def n_iter_(self) -> int:
        """The steps that have led from the initial weights to the current ones."""
        posterior: Any = self._fitted()
        parts = getattr(posterior, "levels", {1: posterior})
        return sum(part.training.n_steps for part in parts.values())

    def _prior(
        self, n_features: int, *, arms: bool, seed: Callable[[], int]
    ) -> Posterior:
        self._solver()  # so that a mistake shows at the first choice
        kind = check_option(self.covariance, "covariance", ["exact", "diag"])
        network = build_network(self, n_features, seed(), convolves=self._convolves)
        block = self._block()
        process = self._process(FactoredGeometry(network.layout), block)
        estimator = None
        if process.estimator is not None:
            # Gradients can be too long to keep. The limit of wide networks stands in.
            limit = geometry_of(self._limit(), n_features, arms=arms)
            process, estimator = replace(process, estimator=None), NoiseEstimator(limit)
        return NeuralPosterior(
            network,
            ExactCovariance(process)
            if kind == "exact"
            else DiagonalCovariance(process.sigma),
            process.scale,
            self._moving_gradients,
            ReplayMemory(block.budget and 10 * block.budget),
            estimator,
        )

    def _adjust(self, posterior: Any) -> None:
        getattr(posterior, "prior", posterior).network.move_to(self.device)

    def _limit(self) -> Kernel:
        return NTK(self.depth, bias=self.bias)

    def _train(self, posterior: Any, *, converge: bool) -> Posterior:
        return posterior.trained(self._solver(), converge=converge)

    def _solver(self) -> Solver:
        rate, steps, size = self.learning_rate, self.max_iter, self.batch_size
        if rate is not None:
            rate = check_number(rate, "learning_rate", exclusive=True)
        return Solver(
            name=check_option(self.solver, "solver", ["adam", "gd", "sgd"]),
            learning_rate=rate,
            max_iter=None if steps is None else check_integer(steps, "max_iter", low=0),
            batch_size=None if size is None else check_integer(size, "batch_size"),
            tol=check_number(self.tol, "tol"),
        )


@parameters
class ConvolutionModel(NetworkModel):
    _: KW_ONLY
    image_shape: tuple[int, ...] | None = None
    pool_size: int | None = None
    covariance: str = "diag"

    _convolves = True

    def _limit(self) -> Kernel:
        shape, size = self.image_shape, self.pool_size
        return CNTK(self.depth, bias=self.bias, image_shape=shape, pool_size=size)
