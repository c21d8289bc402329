"""The hyperparameters, their hyperprior, and the prior that they define.

The latent function is a sum of independent *parts*: one for each kind of feature
(constant, linear, NTK, drift, slot) and each way in which arms share weights (`COMMON`,
`FEATURES`, `OWN`). The hyperparameters, `theta`, are arrays by name:

- parts: the variance of each part, by way of sharing and kind of feature.
- relevance: of each group of inputs, which is mostly a column, and then of each
  column's missing flag.
- radius: the length of a typical input of the NTK.
- roughness: shifts the NTK's variance towards its finer eigenfunctions.
- directions: the variance through each feature of the arms.
- noise, arms: the noise variance, and each arm's factor on it.
- drifts: each arm's factor on its own drift.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..._utils.typing import Array
from ...data._encoding import Encoding
from ._features import (
    CONSTANT,
    DRIFT,
    JITTER,
    LINEAR,
    NTK,
    SLOT_STEP,
    EmbeddedRows,
    FeatureMap,
    InputMap,
)

#: How arms share a weight: all alike, through their features, or not at all.
COMMON, FEATURES, OWN = range(3)
#: The rows of ``theta["relevance"]``: one for all parts, and one for the NTK alone.
EVERYWHERE = 0

#: Each hyperparameter is the log of a quantity over its hyperprior's median.
Theta: TypeAlias = dict[str, Array]

#: Each hyperprior is normal, with these stds.
STDS: dict[str, Any] = {
    "parts": np.array([[1e-3, 2, 2, 2, 2], [1.5, 2, 2, 1, 1], [0.7, 1.2, 1.0, 1, 1]]),
    "roughness": 1.4,
    "radius": 1.0,
    "relevance": np.array([[1.2], [1.0]]),
    "directions": 1.0,
    "noise": 2.0,
    "arms": 0.5,
    "drifts": 2.0,
}
#: Some hyperpriors are mixtures, with a second mode in which the part is all but absent
#: (spike and slab). `ABSENT` has that mode's centre and log odds.
_PARTS = np.full(STDS["parts"].shape, -np.inf)
_PARTS[FEATURES:, [LINEAR, NTK]], _PARTS[COMMON, DRIFT] = [0, -1], 1
ABSENT: dict[str, Any] = {"parts": (-4.0, _PARTS), "drifts": (-5.5, 2.0)}
ABSENT_STD = 2.0
# Chance alone makes patterns in a few clicks. So the rarest clicks add `CAUTION` to the
# log odds that a part is absent, and the arms' own parts shrink with `RARE_POWER`.
CAUTION, RARE_POWER = 1.5, 2.5
# A part is tried in its other mode where the rewards determine about this many weights.
JUMP_WEIGHTS = 40.0

#: The median variance of each part, over that of the rewards: constant, linear, NTK,
#: drift and slot.
MEDIANS = np.array(
    [[1, 0.03, 0.1, 0.05, 0.1], [0.25, 0.03, 0.03, 0, 0], [0.25, 0.25, 0.6, 0.15, 0]]
)
MEDIAN_NOISE, MEDIAN_RADIUS = 0.5, 2.5
# The most numeric inputs with a linear weight, eigenfunctions of a context,
# eigenfunctions of an arm's features, and its indicators or components of text.
N_LINEAR, N_NTK, N_ARM_NTK, N_ARM_DERIVED = 192, 48, 6, 32
# `W` has about `N_CROSSED` entries, or up to twice that to cover `MIN_CROSSED` features
# of the context.
N_CROSSED, MIN_CROSSED = 400, 16
# Multiplies the variances of the arms' own parts, if the arms have features.
BESIDE_FEATURES = 0.05
# Multiplies the variance of an unplayed arm's constant: it may be unlike the others.
NEWCOMER = 3.0


def initial_theta(n_groups: int) -> Theta:
    """Return the hyperparameters before any fit, with no entries for arms yet."""
    shapes = {"parts": _PARTS.shape, "relevance": (2, 2 * n_groups)}
    sizes = {"directions": 0, "arms": 0, "drifts": 0}
    theta = {name: np.zeros(shapes.get(name, sizes.get(name, 1))) for name in STDS}
    theta["parts"][COMMON, DRIFT] = ABSENT["parts"][0]
    return theta


def resized(theta: Theta, n_arms: int, n_directions: int) -> Theta:
    """Return `theta` with entries for this many arms and features of arms."""
    sizes = dict.fromkeys(["arms", "drifts"], n_arms)
    sizes["directions"] = n_directions
    return theta | {
        name: np.r_[theta[name], np.full(n, ABSENT.get(name, [0])[0])][:n]
        for name, n in sizes.items()
    }


def regrouped(theta: Theta, n_kept: int, n_groups: int) -> Theta:
    """Return `theta` for `n_groups` relevance groups, of which the first are kept."""
    old = theta["relevance"].reshape(2, 2, -1)[..., :n_kept]
    relevance = np.pad(old, ((0, 0), (0, 0), (0, n_groups - n_kept)))
    return theta | {"relevance": relevance.reshape(2, -1)}


def hyperprior(theta: Theta, rarity: float) -> tuple[float, Theta]:
    """Return the hyperprior's log density, up to a constant, and its gradient.

    `rarity` is 0, except for clicks: it rises to 1 as their rate falls to 0.
    """
    logs = {name: -0.5 * (theta[name] / std) ** 2 for name, std in STDS.items()}
    slopes = {name: -theta[name] / std**2 for name, std in STDS.items()}
    for name, (centre, odds) in ABSENT.items():
        z = (theta[name] - centre) / ABSENT_STD
        absent = odds + CAUTION * rarity * (name == "parts")
        absent = absent - 0.5 * z**2 + np.log(STDS[name] / ABSENT_STD)
        logs[name] = np.logaddexp(logs[name], absent)
        slopes[name] -= np.exp(absent - logs[name]) * (z / ABSENT_STD + slopes[name])
    return sum(log.sum() for log in logs.values()), slopes


def mode_jumps(
    theta: Theta, rarity: float, slope: Theta, known: Theta
) -> Iterator[Theta]:
    """Yield changes of `theta` that move a part to the other mode of its hyperprior.

    A gradient step cannot cross between the modes. With rare clicks, the arms' own
    parts may be switched off. The absent part that the rewards favour most may be
    switched on. `slope` and `known` are as `MarginalLikelihood` returns them.
    """
    centre, is_weak = ABSENT["parts"][0], np.zeros(_PARTS.shape, dtype=bool)
    is_weak[OWN, [LINEAR, NTK]] = rarity > 0.5
    is_weak &= (theta["parts"] > centre / 2) & (
        abs(known["parts"] - JUMP_WEIGHTS) < JUMP_WEIGHTS - 1
    )
    if is_weak.any():
        yield {"parts": np.where(is_weak, centre, theta["parts"])}
    by_hyperprior = hyperprior(theta, rarity)[1]
    for name, (centre, odds) in ABSENT.items():
        count = abs(known[name]) + 1e-9
        scores = (slope[name] - by_hyperprior[name]) / count**0.75
        scores *= (theta[name] < centre / 2) & np.isfinite(odds)
        if scores.max() > 0.01:
            start = (theta[name] + np.log(JUMP_WEIGHTS / count)).clip(
                theta[name] + 1, -0.5
            )
            yield {name: np.where(scores == scores.max(), start, theta[name])}


def scales_of(theta: Theta, columns: InputMap) -> Array:
    """Return the scale of each input of the NTK. A typical row gets the radius."""
    logs = theta["relevance"].sum(axis=0) / 2
    scales = np.exp(logs[columns.sources(len(logs) // 2)])
    size = np.linalg.norm(scales * columns.spread) or 1.0
    return scales * (MEDIAN_RADIUS * np.exp(theta["radius"]) / size)


def arm_basis_of(features: Array, encoding: Encoding, depth: int) -> FeatureMap | None:
    """Return the feature map of the arms' features, or None if they do not vary."""
    columns = InputMap.of(features, encoding)
    inputs, size = columns.inputs(features), np.linalg.norm(columns.spread) or 1.0
    scales = np.full(inputs.shape[1], MEDIAN_RADIUS / size)
    order = np.argsort(-columns.spread.round(6), kind="stable")
    # Text and categories have many inputs each, so only the leading ones are crossed.
    is_derived = order >= len(columns.numbers) + len(columns.gaps)
    is_indicator = order >= len(order) - len(columns.codes)
    ranks = np.where(
        is_indicator, *np.cumsum([is_indicator, ~is_indicator & is_derived], 1)
    )
    linear = order[~is_derived | (ranks <= N_ARM_DERIVED)][:N_LINEAR]
    basis = FeatureMap.of(columns, inputs, depth, 1.0, linear, scales, N_ARM_NTK)
    return basis if len(basis.kinds) > 1 else None


@dataclass
class LatentPrior:
    """The prior of one latent function: the variances that follow from `theta`.

    For arm `a` the function is ``features . (common + u_a W + own_a) + residual_a``.
    `u_a` are the arm's features in `arm_basis`, and `W` acts on the leading features of
    the context. All weights are independent and Gaussian. `residual_a` is a Gaussian
    process with the kernel of the Nystroem residual.
    """

    theta: Theta
    basis: FeatureMap
    arm_basis: FeatureMap | None
    has_arms: bool
    played: Array  # the arms that had rows
    unit: float  # the median noise variance
    signal: float  # below 1 for rare clicks, whose rate can vary only so much
    unexplained: float = 0.0  # the residual's mean variance, times a row's mean weight
    least_noises: Array | float = 0.0  # added to each arm's noise variance

    def __post_init__(self) -> None:
        theta, basis, relevance = self.theta, self.basis, self.theta["relevance"]
        self.parts = self.signal * MEDIANS * np.exp(theta["parts"])
        self.rarity = max(1 - 2 * self.signal, 0.0)
        self.parts[OWN, [LINEAR, NTK]] *= (1 - self.rarity) ** RARE_POWER / self.signal
        if self.arm_basis is not None:
            self.parts[OWN] *= BESIDE_FEATURES
        if not self.has_arms:  # nothing tells the one arm's own parts from the common
            self.parts[COMMON, [LINEAR, NTK]] = self.parts[OWN, [CONSTANT, DRIFT]] = 0.0
        self.sources = basis.columns.sources(relevance.shape[1] // 2)
        logs = relevance[EVERYWHERE, self.sources[basis.linear]]
        #: The variance of each feature's weight, by way of sharing.
        self.variances = self.parts[:, basis.kinds]
        self.variances[:, basis.at_linear] *= np.exp(logs)
        # Roughness tilts the NTK's spectrum, and so carries on to the residual.
        self.ranks = np.log1p(np.arange(len(basis.at_ntk))) / np.log(10 * N_NTK)
        self.variances[:, basis.at_ntk] *= np.exp(theta["roughness"] * self.ranks)
        self.is_drift = np.append(basis.kinds == DRIFT, False)
        drifts = np.exp(np.append(theta["drifts"], ABSENT["drifts"][0]))[:, None]
        #: The variances of each arm's own weights. The last row is for any new arm.
        self.owns = np.append(self.variances[OWN], 0.0) * drifts**self.is_drift
        self.owns[np.setdiff1d(np.arange(len(drifts)), self.played), 0] *= NEWCOMER
        self.width = len(self.is_drift)
        self.residual_scale = self.parts[OWN, NTK] * np.exp(theta["roughness"]).item()
        room = N_CROSSED // max(len(theta["directions"]), 1)
        self.n_crossed = min(basis.n_context, max(room, min(2 * room, MIN_CROSSED)))
        crossed = self.variances[FEATURES, : self.n_crossed]
        crossed = np.outer(np.exp(theta["directions"]), crossed)
        #: The std of the shared weights: those of `W`, and then the common.
        self.shared = np.sqrt(np.r_[crossed.ravel(), self.variances[COMMON]])
        # The hyperparameter is roughly the sum of the noise and the residual. The data
        # determine the sum far better than either, so the optimiser converges faster.
        totals = self.unit * np.exp(theta["noise"] + np.append(theta["arms"], 0))
        self.beside = self.residual_scale * self.unexplained
        self.fitted = totals**2 / (np.hypot(totals, self.beside) + self.beside)
        #: The noise variance of each arm. The last is for any new arm.
        self.noises = self.fitted + self.least_noises

    def own(self, arm: int) -> Array:
        """Return the variances of an arm's own weights, and 0 for the target."""
        return self.owns[min(arm, len(self.owns) - 1)]

    def noise(self, arms: Array | int) -> Array:
        return self.noises[np.minimum(arms, len(self.noises) - 1)]

    def residual_variance(self, rows: EmbeddedRows) -> Array:
        return self.residual_scale * self.basis.residual_diag(rows)

    def residual_covariance(self, rows: EmbeddedRows) -> Array:
        K = self.basis.residual_gram(rows, rows)
        K.flat[:: len(K) + 1] += JITTER
        K *= self.residual_scale
        return K

    def directions(self, arm_features: Array | None) -> Array | None:
        """Return `u_a`, the embedded features, of each arm."""
        if self.arm_basis is None or arm_features is None:
            return None
        return self.arm_basis.embed(arm_features, 0.0).design[:, 1:-1]

    def by_hyperparameter(self, own: Array, shared: Array) -> Theta:
        """Apply the chain rule from the weights' log variances to the hyperparameters.

        `own` has a value for each arm and weight, and `shared` for each shared weight.
        """
        basis, p = self.basis, len(self.basis.kinds)
        crossed, by_feature = shared[:-p].reshape(-1, self.n_crossed), np.zeros((3, p))
        by_feature[COMMON], by_feature[OWN] = shared[-p:], own[:, :-1].sum(axis=0)
        by_feature[FEATURES, : self.n_crossed] = crossed.sum(axis=0)
        relevance = np.zeros_like(self.theta["relevance"])
        sources = self.sources[basis.linear]
        np.add.at(relevance[EVERYWHERE], sources, by_feature.sum(0)[basis.at_linear])
        return {
            "parts": by_feature.dot(basis.kinds[:, None] == np.arange(SLOT_STEP + 1)),
            "relevance": relevance,
            "directions": crossed.sum(axis=1),
            "roughness": by_feature[:, basis.at_ntk].dot(self.ranks).sum(keepdims=True),
            "drifts": own[:, self.is_drift].sum(axis=1),
        }
