"""Telling whether rounds of one arm are missing from a log.

Each arm's rounds, weighted by one over their propensities, should add up to the rounds
in which it was available. Less than that proves nothing, since the arm may at times
have had no chance. But lost rounds leave too large a share to the *other* arms.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._utils.typing import Array
from ._intervals import Clusters, upper_bound


def lost_rounds(
    arms: Array,
    propensities: Array,
    available: Array,
    units: Clusters,
    labels: list[Any],
    risk: float = 0.006,
) -> str | None:
    """Return a sentence that names the arm whose rounds are missing, if any.

    A clean log is accused with the chance `risk` at most.
    """
    weights, n_arms = 1 / propensities, len(labels)
    expected = available.sum(axis=0)
    found, squares = (np.bincount(arms, w, n_arms) for w in (weights, weights**2))
    deviates = (found - expected) / np.sqrt(np.maximum(squares - found, 0) + 1)
    # An arm counts by its typical propensity, since its weights tell that much.
    typical = found / np.maximum(squares, 1)
    for k in np.argsort(np.where(found > 0, deviates, 0))[:3]:
        others = typical * (np.arange(n_arms) != k)
        due = available @ others
        if deviates[k] > -2 or not due.any():
            continue
        terms = others[arms] * weights - due
        excess, own = terms.sum() / due.sum(), found[k] / expected[k]
        contrast = terms / due.mean()
        contrast -= (weights * (arms == k) - available[:, k]) / available[:, k].mean()
        if (
            contrast.mean() > 2.5 * units.standard_error(contrast)
            and upper_bound(-terms, units, due.max(), risk / n_arms) < 0
        ):
            return (
                f"Rounds of the arm {labels[k]!r} are missing: it has "
                f"{1 - own / (1 + excess):.0%} fewer than its propensities call for, "
                "beside the other arms (a sample-ratio mismatch). If those were its "
                "rounds without a reward, the arm looks better than it is."
            )
    return None
