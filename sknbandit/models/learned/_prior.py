"""All that a refit chooses, and that stands until the next."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..._utils.typing import Array
from ._basis import LEVEL, NTK, SLOT, Basis, Embedded
from ._likelihood import Likelihood
from ._variances import COMMON, FEATURES, OWN, Variances

#: The common level is a random walk of so many steps, from the oldest row kept.
N_STEPS = 16
# The effect of a slate's slot may change at each of these.
_SLOTS = np.array([1, 2, 3, 5, 8])
# The weights through the arms' features are at most about so many.
_N_CROSSED = 400


@dataclass
class Prior:
    """The latent reward is ``features . (common + u_a W + own_a) + detail_a``.

    `u_a` are the features of arm `a` in `arm_basis`; they act on the leading
    features of the context. A row of a design has the features, and last a target.
    """

    basis: Basis
    arm_basis: Basis | None
    variances: Variances
    likelihood: Likelihood
    steps: Array  # the rows at which the level moves
    weight_unit: float  # the weight that counts as one reward
    has_detail: bool = False  # if not, it is too faint to learn, and counts as noise
    inflation: float = 1.0  # of the variance that a rule is given
    #: Each arm's weights on the context's features, as the refit found them.
    anchors: dict[int, Array] = field(default_factory=dict)
    #: And the weights on the level's steps and on the slots.
    effects: Array = field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        basis, variances = self.basis, self.variances
        self.kinds = np.r_[basis.kinds, [LEVEL] * N_STEPS, [SLOT] * len(_SLOTS)]
        self.columns = basis.columns.kept[basis.linear]
        by_feature = variances.by_feature(self.kinds, self.columns)
        self.own = np.append(by_feature[OWN], 0.0)
        self.detail = float(variances.parts[OWN, NTK])
        self.n_crossed = min(
            len(basis.kinds), _N_CROSSED // max(1, len(variances.directions))
        )
        crossed = np.outer(variances.directions, by_feature[FEATURES, : self.n_crossed])
        #: The std of the shared weights: those through the features, then the common.
        self.shared = np.sqrt(np.r_[crossed.ravel(), by_feature[COMMON]])

    def embed(self, X: Array, times: Array | int, slots: Array | int = 0) -> Embedded:
        return self.widened(self.basis.embed(X), times, slots)

    def widened(
        self, contexts: Embedded, times: Array | int, slots: Array | int
    ) -> Embedded:
        """Return the contexts with rows of a design, whose targets are 0."""
        design, p = np.zeros((len(contexts), len(self.own))), len(self.basis.kinds)
        design[:, :p] = contexts.features
        design[:, p : p + N_STEPS] = self.level(times)
        design[:, p + N_STEPS : -1] = np.asarray(slots)[..., None] >= _SLOTS
        return Embedded(design, contexts.rows, contexts.leading)

    def detail_variance(self, rows: Embedded) -> Array:
        return self.detail * self.basis.detail_diag(rows)

    def detail_covariance(self, rows: Embedded) -> Array:
        K = self.basis.detail(rows, rows)
        K *= self.detail
        return K

    def expected(self, arm: int, design: Array) -> Array:
        """Return the rewards about which the likelihood of an arm's rows is expanded.

        The detail is left out, or each row would be expanded about its own reward.
        """
        if (weights := self.anchors.get(arm)) is None:
            return np.full(len(design), self.likelihood.offset)
        latent = np.einsum("ij,j->i", design[:, : len(weights)], weights)
        return self.likelihood.reward(latent)

    def for_rule(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Return the mean and std to choose by, from the latent's moments."""
        return self.likelihood.bounds(mean, self.inflation * variance)

    def level(self, times: Array | int) -> Array:
        return (np.asarray(times)[..., None] >= self.steps) / np.sqrt(N_STEPS)

    def directions(self, arm_features: Array | None) -> Array | None:
        """Return `u` for each arm."""
        if self.arm_basis is None or arm_features is None:
            return None
        return self.arm_basis.embed(arm_features).features[:, 1:]
