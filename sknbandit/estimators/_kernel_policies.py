"""Policies whose mean and uncertainty are those of a Gaussian process.

The kernel is the NTK, the CNTK, any sklearn kernel or, in `LinUCB`, the linear one.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import ConstantKernel, Kernel

from .._utils.mixins import DefaultPart
from .._utils.parameters import check_number
from .._utils.random import seeded_copy, unseeded
from .._utils.typing import Array, Seed
from ..gp import LinearGP, LinearKernel
from ..kernels import NTK
from ..kernels._prepared import prepare
from ..models import ArmFeatureModel, Model
from ..rules import Thompson
from ..rules._belief import Rule
from ..rules._ucb import check_beta
from ._base import Problem
from ._base_policy import BasePolicy, BatchPolicy
from ._priors import exact_solver, gaussian_process, set_parameters, tangent_kernel


class KernelPolicy(BatchPolicy):
    """Base of the policies whose model is a Gaussian process with a fixed kernel."""

    budget: int | None

    def _make_kernel(self) -> Kernel:
        """Return a new kernel object, which the model may keep."""
        return tangent_kernel(self)

    def _seeded_kernel(self, problem: Problem) -> Kernel:
        kernel = self._make_kernel()
        return seeded_copy(kernel, problem.seed()) if unseeded(kernel) else kernel

    def _make_model(self, problem: Problem) -> Model:
        kernel = self._seeded_kernel(problem)
        prepared = prepare(kernel, problem.n_features, arms=problem.has_arms)
        return gaussian_process(self, prepared, exact_solver(self.budget))

    @property
    def kernel_(self) -> Kernel:
        """The kernel times its fitted amplitude, in the unit of `sigma_`."""
        amplitude = getattr(self._fitted(), "amplitude", 1.0)
        self._check_settings()
        kernel = self._seeded_kernel(self._problem(self.n_features_in_))
        return ConstantKernel(amplitude**2, "fixed") * kernel


class AnyKernelPolicy(KernelPolicy, DefaultPart):
    """Base of the kernel policies that take their kernel as a parameter."""

    kernel: Kernel | None

    def _make_kernel(self) -> Kernel:
        return NTK() if self.kernel is None else copy.deepcopy(self.kernel)

    def _default_part(self, name: str) -> Kernel:
        return NTK()


class NTKUCB(KernelPolicy):
    """NTK-UCB: upper confidence bounds from an infinitely wide ReLU network.

    The mean and standard deviation are those of a Gaussian process with the kernel
    `NTK` (Kassraie and Krause 2022, Section 3). Centre and scale the features.

    Parameters
    ----------
    depth : int, default=2
        Number of hidden layers.
    beta : float, "theory" or callable, default=0.75
        The weight of exploration: the bonus is ``sqrt(beta) * std``. "theory" is the
        paper's schedule, which explores far more than pays in practice. A callable gets
        ``(t, n_arms)``, where `t` is the rows learned plus one. It may change between
        calls.
    sigma : float or "auto", default="auto"
        The standard deviation of the noise; with `normalize_y`, relative to that of the
        rewards. "auto" estimates it from time to time, by marginal likelihood.
    delta : float, default=0.05
        The probability with which the bounds of ``beta="theory"`` may fail.
    epsilon : float, default=0.0
        The share of uniformly random choices, which keeps a log usable for off-policy
        evaluation.
    random_state : int, RandomState instance or None, default=None
        Seeds the choices, and the weights of a network.
    budget : int or None, default=2000
        The posterior is exact up to so many rows (for each arm; for a network, in all),
        and then keeps so many inducing rows, at a constant cost. A network is trained
        on a sample of ten times as many. None is no limit.
    bias : float, default=1.0
        A constant feature that is appended to each row. With 0, as in the paper, only
        the direction of a row counts.
    length_scale : float or array-like of shape (n_features,), default=1.0
        What the features are divided by.
    normalize_y : bool, default=True
        Whether to centre and scale the rewards by their running mean and standard
        deviation, so that their unit does not matter.
    decay : float, default=1.0
        Each row multiplies the weight of all earlier ones by this, from 0.5 to 1. The
        policy remembers about ``1 / (1 - decay)`` rows.

    Attributes
    ----------
    kernel_ : Kernel
        The kernel times its fitted amplitude. With the noise `sigma_`, it gives the
        posterior of the normalised rewards.
    sigma_ : float
        The noise level in use.
    information_gain_ : float
        ``1/2 log det(I + K / sigma²)`` of the rows learned.
    n_features_in_ : int
        Number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names that are all strings.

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
        beta: Any = 0.75,
        sigma: float | str = "auto",
        delta: float = 0.05,
        epsilon: float = 0.0,
        random_state: Seed = None,
        budget: int | None = 2000,
        bias: float = 1.0,
        length_scale: Any = 1.0,
        normalize_y: bool = True,
        decay: float = 1.0,
    ) -> None:
        set_parameters(self, locals())


class CNTKUCB(KernelPolicy):
    """CNTK-UCB: upper confidence bounds from an infinitely wide convolutional network.

    The kernel is `CNTK` (Kassraie and Krause 2022, Section 5), for rewards that
    change little or not at all when a signal or an image is shifted.

    Parameters
    ----------
    depth : int, default=1
        Number of hidden layers.
    beta : float, "theory" or callable, default=0.3
        As in `NTKUCB`, whose default explores for too long on images.
    sigma, delta, epsilon, random_state, budget, bias : as in NTKUCB
        See `NTKUCB`.
    image_shape : tuple of int, default=None
        What a row is the flat form of: ``(height, width)`` or ``(height, width,
        channels)``. By default it is a signal with one channel.
    pool_size : int, default=None
        Average over so many shifts along each axis; by default over all.
    normalize_y, decay : as in NTKUCB
        See `NTKUCB`.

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
        beta: Any = 0.3,
        sigma: float | str = "auto",
        delta: float = 0.05,
        epsilon: float = 0.0,
        random_state: Seed = None,
        budget: int | None = 2000,
        bias: float = 1.0,
        image_shape: tuple[int, ...] | None = None,
        pool_size: int | None = None,
        normalize_y: bool = True,
        decay: float = 1.0,
    ) -> None:
        set_parameters(self, locals())


class KernelUCB(AnyKernelPolicy):
    """Upper confidence bounds from a Gaussian process with any sklearn kernel.

    Parameters
    ----------
    kernel : sklearn.gaussian_process.kernels.Kernel, default=None
        The prior covariance of the rewards; ``NTK()`` by default. Its hyperparameters
        are used as they are. In an `ArmBandit`, a bare `NTK` or `CNTK` has the arms
        share a little; under any other kernel they are independent.
    beta, sigma, delta, epsilon, random_state, budget, normalize_y, decay : as in NTKUCB
        See `NTKUCB`.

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
        beta: Any = 0.75,
        sigma: float | str = "auto",
        delta: float = 0.05,
        epsilon: float = 0.0,
        random_state: Seed = None,
        budget: int | None = 2000,
        normalize_y: bool = True,
        decay: float = 1.0,
    ) -> None:
        set_parameters(self, locals())


class KernelTS(AnyKernelPolicy):
    """Thompson sampling from a Gaussian process with any sklearn kernel.

    Each candidate's reward is drawn, independently of the others, from a normal
    distribution with the posterior's mean and `beta` times its variance.

    Parameters
    ----------
    kernel : as in KernelUCB
        See `KernelUCB`.
    beta : float, "theory" or callable, default=0.1
        What the variance is multiplied by.
    sigma, delta, epsilon, random_state, budget, normalize_y, decay : as in KernelUCB
        See `KernelUCB`.

    Examples
    --------
    >>> from sknbandit import KernelTS
    >>> policy = KernelTS().fit([[-1.0], [1.0]], [0.0, 1.0])
    >>> policy.select_proba([[0.0], [0.0]])
    array([0.5, 0.5])
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        beta: Any = 0.1,
        sigma: float | str = "auto",
        delta: float = 0.05,
        epsilon: float = 0.0,
        random_state: Seed = None,
        budget: int | None = 2000,
        normalize_y: bool = True,
        decay: float = 1.0,
    ) -> None:
        set_parameters(self, locals())

    def _make_rule(self) -> Rule:
        return Thompson(check_beta(self.beta, self.delta))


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
        return gaussian_process(self, kernel, LinearGP())

    @property
    def coef_(self) -> Array:
        """The weight of each feature, in the rewards' unit."""
        return linear_weights(self._fitted(), [0])[0, :-1]

    @property
    def intercept_(self) -> float:
        """The expected reward of a row of zeros."""
        return float(linear_weights(self._fitted(), [0])[0, -1])


def linear_weights(model: Any, arms: list[int]) -> Array:
    """Return a row for each arm of a linear model: its weights, then its intercept."""
    if isinstance(model, ArmFeatureModel):
        # One model of the context, the arm's features and their products.
        weights, F = linear_weights(model.model, [0])[0], model.features[arms]
        k = F.shape[1]
        d = (len(weights) - 1 - k) // (k + 1)
        slopes = weights[:d] + F @ weights[d + k : -1].reshape(d, k).T
        return np.column_stack([slopes, weights[-1] + F @ weights[d : d + k]])
    if not isinstance(getattr(model, "kernel", None), LinearKernel):
        raise AttributeError("Only a linear policy, LinUCB, has coef_ and intercept_.")
    width = next(iter(model.posteriors.values())).weights.shape[1]
    weights = np.zeros((len(arms), width))
    for row, arm in zip(weights, arms, strict=True):
        if arm in model.posteriors:
            reward, one, _ = model.posteriors[arm].weights
            row[:] = reward - model.scale.mean * one
    weights[:, -1] = model.scale.offset + model.kernel.bias * weights[:, -1]
    return weights
