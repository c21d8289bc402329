"""From the parameters of a policy to its model without data."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sklearn.gaussian_process.kernels import Kernel

from .._utils.parameters import (
    check_flag,
    check_integer,
    check_number,
    check_option,
    check_sigma,
)
from ..gp import ExactGP, IncrementalGP, LinearGP
from ..kernels import CNTK, NTK
from ..kernels._empirical import GradientProduct
from ..kernels._prepared import PreparedKernel, prepare
from ..models import (
    FIRST_SIGMA,
    Decay,
    DiagonalCovariance,
    ExactCovariance,
    GaussianProcess,
    LinearProcess,
    NetworkModel,
    NoiseEstimator,
    ReplayMemory,
    RewardScale,
)
from ..networks import Solver, build_network
from ._base import Problem


def set_parameters(policy: Any, arguments: dict[str, Any]) -> None:
    """Keep each of a constructor's ``locals()`` unchanged, as sklearn asks."""
    for name, value in arguments.items():
        if name != "self":
            setattr(policy, name, value)


def tangent_kernel(policy: Any) -> Kernel:
    """Return the kernel that a policy's network tends to as it grows wide."""
    if hasattr(policy, "pool_size"):
        shape, size = policy.image_shape, policy.pool_size
        return CNTK(policy.depth, bias=policy.bias, image_shape=shape, pool_size=size)
    length_scale = getattr(policy, "length_scale", 1.0)
    return NTK(policy.depth, bias=policy.bias, length_scale=length_scale)


def gaussian_process(
    policy: Any, kernel: PreparedKernel, solver: IncrementalGP
) -> GaussianProcess:
    """Read `sigma`, `normalize_y` and `decay`.

    A Sup policy has neither of the last two, nor an estimate of sigma: adapting to
    the rewards so far would tie its levels together.
    """
    if not hasattr(policy, "normalize_y"):
        return GaussianProcess(
            kernel, solver, check_sigma(policy.sigma), RewardScale(False)
        )
    scale = RewardScale(check_flag(policy.normalize_y, "normalize_y"))
    rate = check_number(getattr(policy, "decay", 1.0), "decay", low=0.5, high=1.0)
    decay = None if rate == 1 else Decay(rate)
    is_linear = isinstance(solver, LinearGP)
    kind = LinearProcess if is_linear else GaussianProcess
    if (sigma := sigma_or_none(policy.sigma)) is not None:
        return kind(kernel, solver, sigma, scale, decay)
    memory = None if rate == 1 else max(64, round(2 / (1 - rate)))
    estimator = NoiseEstimator(None if is_linear else kernel, memory)
    return kind(kernel, solver, FIRST_SIGMA, scale, decay, estimator)


def sigma_or_none(sigma: Any) -> float | None:
    """Return None if it is to be estimated."""
    if not isinstance(sigma, str):
        return check_sigma(sigma)
    if sigma != "auto":
        raise ValueError(f"sigma must be 'auto' or a number > 0; got {sigma!r}.")
    return None


def exact_solver(budget: Any) -> ExactGP:
    return ExactGP(None if budget is None else check_integer(budget, "budget"))


def network_model(policy: Any, problem: Problem) -> NetworkModel:
    """Return the network of Algorithm 3, which tends to its `tangent_kernel`."""
    kind = check_option(policy.covariance, "covariance", ["exact", "diag"])
    convolves = hasattr(policy, "pool_size")
    network = build_network(
        policy, problem.n_features, problem.seed(), convolves=convolves
    )
    solver = exact_solver(policy.budget)
    process = gaussian_process(policy, GradientProduct(network.layout), solver)
    estimator = None
    if process.estimator is not None:
        # Gradients can be too long to keep. The limit of wide networks stands in.
        limit = tangent_kernel(policy)
        stand_in = prepare(limit, problem.n_features, arms=problem.has_arms)
        process, estimator = replace(process, estimator=None), NoiseEstimator(stand_in)
    return NetworkModel(
        network,
        ExactCovariance(process)
        if kind == "exact"
        else DiagonalCovariance(process.sigma),
        process.scale,
        policy._moving_gradients,
        ReplayMemory(solver.budget and 10 * solver.budget),
        estimator,
    )


def solver_of(policy: Any) -> Solver:
    rate, steps, size = policy.learning_rate, policy.max_iter, policy.batch_size
    if rate is not None:
        rate = check_number(rate, "learning_rate", exclusive=True)
    return Solver(
        name=check_option(policy.solver, "solver", ["adam", "gd", "sgd"]),
        learning_rate=rate,
        max_iter=None if steps is None else check_integer(steps, "max_iter", low=0),
        batch_size=None if size is None else check_integer(size, "batch_size"),
        tol=check_number(policy.tol, "tol"),
    )
