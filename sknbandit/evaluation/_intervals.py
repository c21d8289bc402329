"""How sure a mean over a log is, allowing for large terms not yet seen."""

from __future__ import annotations

import math

import numpy as np
from scipy import optimize, special

from .._utils.samples import effective_size
from .._utils.typing import Array
from ..data._rounds import number_rounds


class Clusters:
    """The independent units of a log: all the rounds of a key, or else each round."""

    def __init__(self, keys: Array | None, n_rounds: int) -> None:
        self.numbers = np.arange(n_rounds)
        if keys is not None:
            self.numbers = number_rounds(keys, n_rounds)  # in order of first appearance
        self.sizes = np.bincount(self.numbers)

    def where(self, i: Array) -> Clusters:
        """Return those of some of the rounds."""
        numbers, some = self.numbers[i], Clusters(None, 0)
        sizes = np.bincount(numbers)
        some.numbers, some.sizes = np.cumsum(sizes > 0)[numbers] - 1, sizes[sizes > 0]
        return some

    def sums(self, values: Array) -> Array:
        return np.bincount(self.numbers, values)

    def effective_size(self, weights: Array) -> float:
        return effective_size(self.sums(weights))

    def standard_error(self, values: Array) -> float:
        """Return that of the mean over the rounds, or infinity if it is unknown."""
        if (n_units := len(self.sizes)) < 2 or not np.isfinite(values).all():
            return math.inf
        residuals = self.sums(values - values.mean())
        return float(residuals.std(ddof=1) * math.sqrt(n_units) / len(values))


def upper_bound(terms: Array, units: Clusters, most: float, risk: float) -> float:
    """Return Gaffke's (2005) bound, which for clicks is Clopper and Pearson's.

    The units are joined by one more, whose terms are the `most` that any could have
    been, and as many as the unit of a typical round has. The bound is a quantile of the
    mean term under uniformly random weights of the units (the Bayesian bootstrap). That
    is found by a saddlepoint approximation, whose leading term is the ratio of
    empirical likelihood.
    """
    means = np.append(units.sums(terms) / units.sizes, most)
    sizes = np.append(units.sizes, np.average(units.sizes, weights=units.sizes))
    pairs, counts = np.unique(means + 1j * sizes, return_counts=True)
    values, sizes = pairs.real, pairs.imag
    centre = float(np.average(values, weights=counts * sizes))
    if (span := values[-1] - centre) <= 1e-12 * abs(centre):
        return float(values[-1])
    values, target = (values - centre) / span, -special.ndtri(risk)
    spread = math.sqrt(counts @ (sizes * values) ** 2) / float(counts @ sizes)
    low, high = 0.01 * spread, 1 - 1e-9

    def excess(mean: float) -> float:
        return _deviate(sizes * (values - mean), counts) - target

    if excess(high) <= 0:
        return centre + span
    if excess(low) >= 0:
        return centre
    return centre + span * optimize.brentq(excess, low, high, xtol=1e-13)


def _deviate(gaps: Array, counts: Array) -> float:
    """Return the normal deviate of the chance that the weighted gaps sum to over 0.

    That is the chance that ``sum(E * gaps) > 0``, for standard exponential `E`. This is
    Barndorff-Nielsen's r*.
    """
    tilt = optimize.brentq(
        lambda t: np.sum(counts * gaps / (1 - t * gaps)),
        0.0,
        (1 - 0.25 / counts.sum()) / gaps.max(),
        xtol=1e-15,
    )
    signed_root = math.sqrt(2 * np.sum(counts * np.log1p(-tilt * gaps)))
    wald = tilt * math.sqrt(np.sum(counts * (gaps / (1 - tilt * gaps)) ** 2))
    return signed_root + math.log(wald / signed_root) / signed_root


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
