"""Confidence intervals for the mean of a log's importance-weighted terms.

Such terms are skewed, and the largest may not have occurred yet, so a normal interval
would be too narrow. `upper_bound` is for a log of fixed length, and `anytime_interval`
for one that is monitored as it grows. Both treat a key's rounds as one cluster.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from .._utils.samples import effective_size
from .._utils.typing import Array
from ..data._rounds import number_rounds


class Clusters:
    """The independent groups of a log's rounds: those of a key, or else each round.

    `numbers` has each round's cluster, and `sizes` each cluster's number of rounds.
    """

    def __init__(self, keys: Array | None, n_rounds: int) -> None:
        self.numbers = np.arange(n_rounds)
        if keys is not None:
            self.numbers = number_rounds(keys, n_rounds)  # in order of first appearance
        self.sizes = np.bincount(self.numbers)

    def where(self, i: Array) -> Clusters:
        """Return the clusters of the rounds that the mask `i` selects."""
        numbers, some = self.numbers[i], Clusters(None, 0)
        sizes = np.bincount(numbers)
        some.numbers, some.sizes = np.cumsum(sizes > 0)[numbers] - 1, sizes[sizes > 0]
        return some

    def sums(self, values: Array) -> Array:
        return np.bincount(self.numbers, values)

    def effective_size(self, weights: Array) -> float:
        return effective_size(self.sums(weights))

    def standard_error(self, values: Array) -> float:
        """Return the cluster-robust standard error of the mean; infinity if unknown."""
        if (n_clusters := len(self.sizes)) < 2 or not np.isfinite(values).all():
            return math.inf
        residuals = self.sums(values - values.mean())
        return float(residuals.std(ddof=1) * math.sqrt(n_clusters) / len(values))


def upper_bound(terms: Array, clusters: Clusters, most: float, risk: float) -> float:
    """Return Gaffke's (2005) upper bound on a mean; for clicks, Clopper-Pearson's.

    It fails with the chance `risk`. One more cluster is added, as large as that of a
    typical round, whose terms are the `most` that any could have been. The bound is a
    quantile of the mean term under uniformly random weights of the clusters (the
    Bayesian bootstrap). That is found by a saddlepoint approximation, whose leading
    term is the ratio of empirical likelihood.
    """
    means, sizes = clusters.sums(terms) / clusters.sizes, clusters.sizes
    return upper_bound_of_counts(means, sizes, np.ones(len(sizes)), most, risk)


def upper_bound_of_counts(
    means: Array, sizes: Array, counts: Array, most: float, risk: float
) -> float:
    """Return `upper_bound`, given the `counts` of clusters with each mean and size."""
    typical = np.average(sizes, weights=counts * sizes)
    # Equal clusters are counted, not repeated. A complex number holds the pair.
    pairs = np.append(means + 1j * sizes, most + 1j * typical)
    pairs, which = np.unique(pairs, return_inverse=True)
    values, sizes, counts = pairs.real, pairs.imag, np.bincount(which, np.r_[counts, 1])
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


# The anytime boundary is within 1.8 times a single test's from about so many rounds, up
# to 800 times as many. It must be chosen before the data are seen.
_TUNED_ROUNDS = 1000


def anytime_boundary(clock: Any, confidence: float) -> Any:
    """Return the half-width of a confidence sequence, in standard errors.

    It is Robbins's normal mixture, as in Waudby-Smith et al. (arXiv:2103.06476). Its
    `clock` is the variance of the sum so far, over that of one of the first rounds.
    """
    age = clock / _TUNED_ROUNDS
    return np.sqrt((1 + 1 / age) * (np.log1p(age) - 2 * math.log(1 - confidence)))


class Noise(NamedTuple):
    """The moments of a log's residuals, in a `unit` in which no power overflows."""

    unit: float
    variance: float  # of a cluster's sum
    skew: float  # its third moment over its second
    n_early: int  # the number of first rounds, which set the unit of the clock
    early_variance: float  # of one of those rounds

    @classmethod
    def of(cls, residuals: Array, rewards: Array, clusters: Clusters) -> Noise:
        unit = float(np.abs(residuals).max()) or 1.0
        residuals = residuals / unit
        sums = clusters.sums(residuals - residuals.mean())
        square, cube = sums @ sums, sums @ sums**2
        # Where rewards are rare, it takes more rounds to tell their variance.
        tenth = np.flatnonzero(rewards != np.median(rewards[:_TUNED_ROUNDS]))[9:10]
        n_early = max(_TUNED_ROUNDS, tenth[0] + 1) if len(tenth) else len(rewards)
        n_early = min(int(n_early), len(rewards))
        early = float(residuals[:n_early].var())
        return cls(unit, square / len(sums), cube / (square or 1.0), n_early, early)


def power_sums(gaps: Array, slopes: Array) -> Array:
    """Return the sums of powers that `anytime_margins` needs, over some clusters.

    A cluster's gap is the sum of its centred terms, and its slope their mean slope.
    """
    g2, s2 = gaps * gaps, slopes * slopes
    return np.array([g2.sum(), g2 @ gaps, s2.sum(), s2 @ slopes, s2 @ s2])


def anytime_margins(
    sums: Array, early_slopes: float, noise: Noise, n_rounds: int, confidence: float
) -> Array:
    """Return the ends of `anytime_interval`, less its centre.

    `sums` are the `power_sums`, in the noise's unit. `early_slopes` is the sum of the
    squared slopes of the first rounds.
    """
    g2, g3, s2, s3, s4 = sums
    tick = max(early_slopes / noise.n_early, 1.0) * noise.early_variance
    clock = max(g2 / tick if tick else n_rounds, min(n_rounds, _TUNED_ROUNDS))
    z = anytime_boundary(clock, confidence)
    # As Student's t does, this allows for a variance that rests on few clusters.
    variance = g2 + z * z / 2 * s4 / (s2 or 1.0) * noise.variance
    shifts = z * z / 3 * np.sort([g3 / (g2 or 1.0), s3 / (s2 or 1.0) * noise.skew])
    ends = shifts + np.array([-1, 1]) * np.sqrt(shifts**2 + z * z * variance)
    return ends * noise.unit / n_rounds


def anytime_interval(
    terms: Array, slopes: Array, residuals: Array, clusters: Clusters, confidence: float
) -> tuple[float, float]:
    """Return an interval for the mean term that holds at all times at once.

    Each term is a slope (its importance weight) times a residual, plus a part without
    noise. A few large terms skew the mean, and before they have come the terms do not
    show it. So the skew is also estimated from the slopes and the residuals apart.
    """
    centre, noise = float(terms.mean()), Noise.of(residuals, residuals, clusters)
    gaps = clusters.sums(terms - centre) / noise.unit
    if not (slopes.any() or gaps.any()):
        return centre, centre
    if len(gaps) < 2 or np.ptp(residuals) == 0:
        return -math.inf, math.inf
    sums = power_sums(gaps, clusters.sums(slopes) / clusters.sizes)
    early = np.sum(slopes[: noise.n_early] ** 2)
    low, high = centre + anytime_margins(sums, early, noise, len(terms), confidence)
    return float(low), float(high)


def are_clicks(rewards: Array) -> bool:
    return bool(len(rewards) and np.isin(rewards, (0, 1)).all())


def reward_range(rewards: Array) -> tuple[float, float]:
    """Return the assumed bounds of a reward: 0 and 1 for clicks, else those observed.

    With a long tail they are widened, since larger rewards are still to come.
    """
    if are_clicks(rewards):
        return 0.0, 1.0
    ends, middle = np.array([rewards.min(), rewards.max()]), np.median(rewards)
    if _has_long_tail(gaps := np.abs(rewards - middle)):
        ends += 2 * (ends - middle) * (np.abs(ends - middle) > gaps.max() / 4)
    return ends[0], ends[1]


def _has_long_tail(gaps: Array) -> bool:
    """Tell whether a few of these absolute deviations make up most of the variance."""
    if len(np.unique(gaps)) <= 2:
        return False
    count = effective_size((gaps / gaps.max()) ** 2)
    return count < min(30, 0.2 * effective_size(gaps))  # a normal tail has half
