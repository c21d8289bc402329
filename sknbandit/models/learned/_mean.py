"""The posterior's mean alone, which needs no triangular solve for each row."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._utils.batches import batches
from ..._utils.linalg import inner, product
from ..._utils.typing import Array
from ._posterior import Posterior


def latent_mean(
    posterior: Posterior, X: Array, arms: Sequence[int], time: int
) -> Array:
    """Return it, of shape (n_rows, n_arms), as a sum of features and of kernels."""
    prior, weights = posterior.prior, posterior.arm_weights(arms)
    by_leading = np.zeros((len(arms), prior.basis.projection.shape[1]))
    expansions = []
    for k, arm in enumerate(arms):
        if (detail := posterior.details.get(arm)) is not None:
            known = detail.whitened
            alpha = detail.factor.weights(inner(weights[k : k + 1], known.features)[0])
            alpha = (-prior.detail * detail.roots * alpha)[None]
            by_leading[k] = product(alpha, known.leading)[0]
            expansions.append((k, known.rows, alpha))
    mean = np.empty((len(X), len(arms)))
    for i in batches(len(X), 1024):
        rows = prior.embed(X[i], time)
        mean[i] = inner(rows.features, weights) - inner(rows.leading, by_leading)
        for k, centres, alpha in expansions:
            mean[i, k] += inner(alpha, prior.basis.kernel.gram(rows.rows, centres))[0]
    return mean
