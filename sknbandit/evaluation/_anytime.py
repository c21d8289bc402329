"""Intervals that hold at all times at once. doc/mathematics.md derives them."""

from __future__ import annotations

import math

import numpy as np

from .._utils.typing import Array
from ._intervals import Clusters

# The boundary is within 1.8 times a single test's from about so many rounds, up to 800
# times as many. It must be chosen before the data are seen.
_ROUNDS = 1000


def boundary(n_rounds: float, confidence: float) -> float:
    """Return the standard errors that a mean ever strays by, but for a small chance.

    It is Robbins's normal mixture, as in Waudby-Smith et al. (arXiv:2103.06476).
    """
    age = n_rounds / _ROUNDS
    return math.sqrt((1 + 1 / age) * (math.log1p(age) - 2 * math.log(1 - confidence)))


def anytime_interval(
    terms: Array, slopes: Array, residuals: Array, units: Clusters, confidence: float
) -> tuple[float, float]:
    """Return that of the mean of some terms, each a slope times a residual and more.

    A few large terms skew the mean, and where they have not come yet, the terms do not
    show it. But all rounds show the skew of the slopes, and that of the residuals.
    """
    z, centre = boundary(len(terms), confidence), float(terms.mean())
    gaps, noise = units.sums(terms - centre), units.sums(residuals - residuals.mean())
    slopes = units.sums(slopes) / units.sizes
    if not (slopes.any() or gaps.any()):
        return centre, centre
    if len(gaps) < 2 or np.ptp(residuals) == 0:
        return -math.inf, math.inf
    # As Student's t does, this allows for a variance that rests on few units.
    variance = gaps @ gaps + z * z / 2 * _lean(slopes**2, 1) * np.mean(noise**2)
    skews = _lean(gaps, 2), _lean(slopes, 2) * _lean(noise, 2)
    down, up = (z * z * skew / 3 for skew in sorted(skews))
    low = down - math.sqrt(down**2 + z * z * variance)
    high = up + math.sqrt(up**2 + z * z * variance)
    return centre + low / len(terms), centre + high / len(terms)


def _lean(values: Array, power: int) -> float:
    """Return the mean of some values, weighted by a power of them."""
    weights = values**power
    return float(weights @ values / (weights.sum() or 1.0))
