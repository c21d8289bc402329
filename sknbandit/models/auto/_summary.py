"""Few rows that stand for many."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from ..._utils.linalg import product, squared_norms
from ..._utils.typing import Array
from .._base import rows_by_arm
from ._history import ARM, POOLED, REWARD, WEIGHT
from ._posterior import Posterior


def summarised(posterior: Posterior, size: float, table: Array, *fit: Array) -> Array:
    """Keep about `size` rows by their leverage, so that some bear on each weight.

    `fit` has each row's design, residual and precision, and the slope of its link.
    """
    design, residuals, precisions, slopes = fit
    groups, leverages = rows_by_arm(table[:, ARM].astype(np.intp)), precisions.copy()
    for arm, i in groups:
        left, own = posterior.own_stage(arm, design[i])
        leverages[i] *= own + squared_norms(posterior.on_shared(arm, left))
    leverages, parts = leverages * (size / leverages.sum()), []
    for _, i in groups:
        chances = leverages[i].clip(min(4 / len(leverages[i]), 1), 1)
        kept = np.flatnonzero(np.diff(np.floor(chances.cumsum() + 0.5), prepend=0))
        rows, pooled = table[i][kept], 1 / chances[kept]
        moves = _moves(design[i, :-1], residuals[i], precisions[i], kept, pooled)
        rows[:, REWARD] += slopes[i][kept] * moves
        rows[:, [WEIGHT, POOLED]] *= pooled[:, None]
        parts.append(rows)
    return np.vstack(parts)


def _moves(
    design: Array, residuals: Array, precisions: Array, kept: Array, pooled: Array
) -> Array:
    """Scale the kept residuals to a mean's noise, and make them pull as all did."""
    new, weights = residuals[kept] / np.sqrt(pooled), precisions[kept] * pooled
    some, free = design[kept], 1 - 1 / pooled
    lacking = (precisions * residuals).dot(design) - (weights * new).dot(some)
    ridge = 1e-3 * np.einsum("i,ij,ij->j", precisions, design, design) + 1e-12
    some = some / np.sqrt(ridge)
    gram = product(some.T * (weights * free), some) + np.eye(len(ridge))
    step = linalg.solve(gram, lacking / np.sqrt(ridge), assume_a="pos")
    return new + free * some.dot(step) - residuals[kept]
