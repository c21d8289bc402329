"""The effects of the categories that are too rare to have a feature."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from ..._utils.typing import Array
from ._basis import LINEAR
from ._hyperprior import EVERYWHERE, OWN
from ._prior import Prior


@dataclass(slots=True)
class Effects:
    """A random intercept for each arm and category, fitted to what the rest leaves.

    Its prior is that of an indicator's weights. It never changes.
    """

    keys: Array = field(default_factory=lambda: np.array([np.iinfo(np.int64).max]))
    #: For each key, the precision of its residuals, and their sum weighted by it.
    sums: Array = field(default_factory=lambda: np.zeros((1, 2)))

    def _at(self, keys: Array, variance: Array) -> tuple[Array, Array]:
        places = self.keys.searchsorted(keys)
        is_known = self.keys[places] == keys
        variance = variance / (1 + variance * self.sums[places, 0] * is_known)
        return variance * self.sums[places, 1] * is_known, variance

    def add_to(self, moments: Array, prior: Prior, X: Array, arms: Array) -> None:
        """Add to a mean and a variance of the shape (n_rows, n_arms)."""
        rows, keys, variance = _rare(prior, X)
        if len(rows):
            found = self._at(keys[:, None] + arms, variance[:, None])
            np.add.at(moments.swapaxes(0, 1), rows, np.swapaxes(found, 0, 1))

    def covariance(self, prior: Prior, X: Array, arm: int) -> Array:
        """Return that of an arm's rows, from their effects."""
        rows, keys, variance = _rare(prior, X)
        distinct, places = np.unique(keys, return_inverse=True)
        stds = np.sqrt(self._at(keys + arm, variance)[1])
        roots = sparse.csr_matrix((stds, (rows, places)), (len(X), len(distinct)))
        return (roots @ roots.T).toarray()

    def extended(
        self, prior: Prior, X: Array, arms: Array, residuals: Array, precisions: Array
    ) -> Effects:
        rows, keys, variance = _rare(prior, X)
        effects, keys = self, keys + arms[rows]
        for column in np.unique(keys >> 48):  # each takes what the others leave
            is_own, means = keys >> 48 == column, effects._at(keys, variance)[0]
            left = residuals - np.bincount(rows, means * ~is_own, len(X))
            new = np.c_[precisions, precisions * left][rows[is_own]]
            both = np.r_[effects.keys, keys[is_own]]
            every, places = np.unique(both, return_inverse=True)
            sums = np.zeros((len(every), 2))
            np.add.at(sums, places, np.vstack([effects.sums, new]))
            effects = Effects(every, sums)
        return effects


def _rare(prior: Prior, X: Array) -> tuple[Array, Array, Array]:
    """Return the row, the key less the arm, and the prior variance of each effect."""
    rows, columns, codes = prior.basis.columns.rare(X)
    relevance = prior.theta["relevance"][:, columns]
    shares = np.exp(relevance[: OWN + 1 : OWN] + relevance[EVERYWHERE])
    variance = prior.parts[::OWN, LINEAR].dot(shares) / prior.basis.size**2
    return rows, columns << 48 | codes << 20, variance
