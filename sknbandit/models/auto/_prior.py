"""The prior that some hyperparameters give."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._utils.typing import Array
from ._basis import CONSTANT, DRIFT, JITTER, LINEAR, NTK, SLOT, Basis, Embedded
from ._columns import Columns
from ._hyperprior import ABSENT, COMMON, EVERYWHERE, FEATURES, IN_NTK, OWN, Theta

#: The median variance of each part, over that of the rewards: constant, linear, NTK,
#: drift and slot.
MEDIANS = np.array(
    [[1, 0.03, 0.1, 0.05, 0.1], [0.25, 0.03, 0.03, 0, 0], [0.25, 0.25, 0.6, 0.15, 0]]
)
MEDIAN_NOISE, MEDIAN_RADIUS = 0.5, 2.5
# At most so many numbers of a context have a weight, and so many eigenfunctions; then
# the eigenfunctions of an arm's features, and the weights through those features.
N_LINEAR, N_NTK, N_ARM_NTK, N_CROSSED = 192, 48, 6, 400
# Arms with features have this share of their own parts.
BESIDE_FEATURES = 0.05
# An arm with no rows need not be like the others: its constant has so much more.
NEWCOMER = 3.0


def scales_of(theta: Theta, columns: Columns) -> Array:
    """Return those of the NTK's inputs, at which a typical row has the radius."""
    relevance = theta["relevance"]
    logs = (relevance[EVERYWHERE] + relevance[IN_NTK]) / 2
    scales = np.exp(logs[columns.sources(len(logs) // 2)])
    size = np.linalg.norm(scales * columns.spread) or 1.0
    return scales * (MEDIAN_RADIUS * np.exp(theta["radius"]) / size)


def arm_basis_of(features: Array | None, depth: int) -> Basis | None:
    if features is None:
        return None
    columns = Columns.of(features)
    inputs, size = columns.inputs(features), np.linalg.norm(columns.spread) or 1.0
    scales = np.full(inputs.shape[1], MEDIAN_RADIUS / size)
    linear = np.argsort(-columns.spread.round(6), kind="stable")[:N_LINEAR]
    basis = Basis.of(columns, inputs, depth, 1.0, linear, scales, N_ARM_NTK)
    return basis if len(basis.kinds) > 1 else None


@dataclass
class Prior:
    """The latent reward is ``features . (common + u_a W + own_a) + remainder_a``.

    `u_a` are the features of arm `a` in `arm_basis`, and `W` acts on the leading
    features of the context. Every weight is independent and normal.
    """

    theta: Theta
    basis: Basis
    arm_basis: Basis | None
    has_arms: bool
    played: Array  # the arms that had rows
    unit: float  # the median noise variance
    signal: float  # below 1 for rare clicks, whose rate can vary only so much
    unexplained: float = 0.0  # the remainder's mean share of the NTK, times a weight
    least_noises: Array | float = 0.0  # added to each arm's

    def __post_init__(self) -> None:
        theta, basis, relevance = self.theta, self.basis, self.theta["relevance"]
        self.parts = self.signal * MEDIANS * np.exp(theta["parts"])
        self.rarity = max(1 - 2 * self.signal, 0.0)
        self.parts[OWN, [LINEAR, NTK]] *= (1 - self.rarity) ** 2.5 / self.signal
        if self.arm_basis is not None:
            self.parts[OWN] *= BESIDE_FEATURES
        if not self.has_arms:  # nothing tells the one arm's own parts from the common
            self.parts[COMMON, [LINEAR, NTK]] = self.parts[OWN, [CONSTANT, DRIFT]] = 0.0
        self.sources = basis.columns.sources(relevance.shape[1] // 2)
        logs = (relevance[:EVERYWHERE] + relevance[EVERYWHERE])[:, self.sources]
        #: The variance of each feature's weight, by way of sharing.
        self.variances = self.parts[:, basis.kinds]
        self.variances[:, basis.at_linear] *= np.exp(logs[:, basis.linear])
        # Roughness tilts the NTK's spectrum, and so carries on to the remainder.
        self.ranks = np.log1p(np.arange(len(basis.at_ntk))) / np.log(10 * N_NTK)
        self.variances[:, basis.at_ntk] *= np.exp(theta["roughness"] * self.ranks)
        self.is_drift = np.append(basis.kinds == DRIFT, False)
        drifts = np.exp(np.append(theta["drifts"], ABSENT["drifts"][0]))[:, None]
        #: That of each arm's own weights, and last of any other arm's.
        self.owns = np.append(self.variances[OWN], 0.0) * drifts**self.is_drift
        # Only ratios: else all arms could rise above the remainder that they share.
        sizes = np.exp(theta["sizes"] - theta["sizes"].mean())
        self.owns[:-1, basis.at_ntk] *= sizes[:, None]
        self.owns[np.setdiff1d(np.arange(len(drifts)), self.played), 0] *= NEWCOMER
        self.width = len(self.is_drift)
        self.remainder = self.parts[OWN, NTK] * np.exp(theta["roughness"]).item()
        n_directions = len(theta["directions"])
        self.n_crossed = min(basis.n_context, N_CROSSED // max(n_directions, 1))
        crossed = self.variances[FEATURES, : self.n_crossed]
        crossed = np.outer(np.exp(theta["directions"]), crossed)
        #: The std of the shared weights: those of `W`, and then the common.
        self.shared = np.sqrt(np.r_[crossed.ravel(), self.variances[COMMON]])
        # The hyperparameter is about the sum of the noise and the remainder. The data
        # tell that far better than either, so it is climbed much faster.
        totals = self.unit * np.exp(theta["noise"] + np.append(theta["arms"], 0))
        self.beside = self.remainder * self.unexplained
        self.fitted = totals**2 / (np.hypot(totals, self.beside) + self.beside)
        #: The noise variance of each arm, and last that of any other.
        self.noises = self.fitted + self.least_noises

    def own(self, arm: int) -> Array:
        return self.owns[min(arm, len(self.owns) - 1)]

    def noise(self, arms: Array | int) -> Array:
        return self.noises[np.minimum(arms, len(self.noises) - 1)]

    def remainder_variance(self, rows: Embedded) -> Array:
        return self.remainder * self.basis.remainder_diag(rows)

    def remainder_covariance(self, rows: Embedded) -> Array:
        K = self.basis.remainder(rows, rows)
        K.flat[:: len(K) + 1] += JITTER
        K *= self.remainder
        return K

    def directions(self, arm_features: Array | None) -> Array | None:
        """Return `u` for each arm."""
        if self.arm_basis is None or arm_features is None:
            return None
        return self.arm_basis.embed(arm_features, 0.0).design[:, 1:-1]

    def chained(self, own: Array, shared: Array) -> Theta:
        """Sum what belongs to each weight's log variance, for each hyperparameter."""
        basis, p = self.basis, len(self.basis.kinds)
        crossed, by_feature = shared[:-p].reshape(-1, self.n_crossed), np.zeros((3, p))
        by_feature[COMMON], by_feature[OWN] = shared[-p:], own[:, :-1].sum(axis=0)
        by_feature[FEATURES, : self.n_crossed] = crossed.sum(axis=0)
        relevance = np.zeros_like(self.theta["relevance"])
        sources = self.sources[basis.linear]
        np.add.at(relevance.T[:, :EVERYWHERE], sources, by_feature.T[basis.at_linear])
        relevance[EVERYWHERE] = relevance.sum(axis=0)
        return {
            "parts": by_feature.dot(basis.kinds[:, None] == np.arange(SLOT + 1)),
            "relevance": relevance,
            "directions": crossed.sum(axis=1),
            "roughness": by_feature[:, basis.at_ntk].dot(self.ranks).sum(keepdims=True),
            "sizes": own[:, basis.at_ntk].sum(axis=1),
            "drifts": own[:, self.is_drift].sum(axis=1),
        }
