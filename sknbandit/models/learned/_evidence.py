"""What a posterior says of its own prior."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from ..._utils.linalg import inner, product, squared_norms
from ..._utils.typing import Array
from ._posterior import Posterior, compressed
from ._variances import COMMON, FEATURES, OWN, Evidence


class ArmFit(NamedTuple):
    """The last two are about the rows of the arm's detail, if it has any."""

    weights: Array  # all that act on the arm's features, and last -1
    unexplained: Array = np.zeros(0)  # in units of their noise
    determined: float = 0.0  # the degrees of freedom that the detail takes


def arm_fits(posterior: Posterior) -> dict[int, ArmFit]:
    fits, arms = {}, list(posterior.own)
    for arm, weights in zip(arms, posterior.arm_weights(arms), strict=True):
        has_detail = arm in posterior.details
        fits[arm] = (
            _in_detail(posterior, arm, weights) if has_detail else ArmFit(weights)
        )
    return fits


def _in_detail(posterior: Posterior, arm: int, weights: Array) -> ArmFit:
    """The rows have the covariance `C`: ``S = I + K``, plus that from the weights.

    The detail takes ``tr(K C^-1)`` degrees of freedom.
    """
    detail = posterior.details[arm]
    Q, upper = detail.whitened.features, detail.factor.dense().T
    solved = blas.dtrsm(1.0, upper, Q.T, side=1, trans_a=1).T
    alpha = -np.einsum("ij,j->i", solved, weights)
    less, more = (posterior.weights_variance(arm, compressed(A)) for A in (Q, solved))
    determined = len(Q) - _trace_of_inverse(upper) - less.sum() + more.sum()
    return ArmFit(weights, alpha, determined)


def _trace_of_inverse(upper: Array) -> float:
    """Return that of ``upper' upper``; if that is large, Hutchinson's estimate."""
    if len(upper) <= 512:
        return float(squared_norms(lapack.dtrtri(upper)[0]).sum())
    signs = np.where(np.random.default_rng(0).random((len(upper), 64)) < 0.5, -1.0, 1.0)
    solved = blas.dtrsm(1.0, upper, signs.T, side=1)
    return float(squared_norms(solved).mean())


def evidence_of(posterior: Posterior) -> tuple[Evidence, Evidence]:
    """Return the evidence by way of sharing and feature, and by the arms' features.

    The detail gives none on the NTK's variance: it is too much like noise.
    """
    prior, arms = posterior.prior, list(posterior.own)
    p, k = len(prior.kinds), len(prior.variances.directions)
    inverse = lapack.dtrtri(posterior.factor[:-1, :-1].T)[0]
    shared = np.array([posterior.weights**2, 1 - squared_norms(inverse)])
    crossed = shared[:, :-p].reshape(2, k, prior.n_crossed)
    both = np.zeros((2, 3, p))
    both[:, COMMON] = shared[:, -p:]
    both[:, FEATURES, : prior.n_crossed] = crossed.sum(axis=1)
    for arm, weights in zip(arms, posterior.shared_weights(arms), strict=True):
        Q = posterior.own[arm]
        V = posterior.on_shared(arm, Q)
        determined = Q - product(inner(V, V), Q)
        both[0, OWN] += (prior.own * Q.dot(weights).dot(Q) ** 2)[:-1]
        both[1, OWN] += (prior.own * np.einsum("ij,ij->j", Q, determined))[:-1]
    return Evidence(*both.clip(0)), Evidence(*crossed.sum(axis=2).clip(0))
