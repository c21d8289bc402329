"""Estimates from an experiment's decisions: each arm's value, and the bandit's lift.

They are doubly robust and self-normalised. Their intervals are confidence sequences,
which stay valid however often a report is read.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._utils.samples import effective_size
from ..._utils.typing import Array
from ...evaluation import OffPolicyEstimate
from ...evaluation._intervals import (
    Clusters,
    Noise,
    anytime_margins,
    are_clicks,
    power_sums,
    reward_range,
    upper_bound_of_counts,
)
from .._settings import Settings
from ..store import Rows, cluster_keys, unpack_masks

# An estimate from an effective sample smaller than this tells next to nothing.
_FEW_ROUNDS = 10
# The chance that one report takes an arm's bad luck for a lack of chances. It is a
# tenth of that for a whole experiment, since a report is read again and again.
_RISK_OF_A_LOOK = 1e-4
# So many subsets of the rounds are kept, for the arms that share them.
_N_SUBSETS = 8


@dataclass(frozen=True)
class ClosedRounds:
    """The rounds whose reward window has closed, in order of time.

    Each array but `masks` has an entry for each round. What the arms' estimates share
    is cached, so that each of them takes time only for the arm's own rounds.
    """

    time: Array
    arm: Array
    propensity: Array
    reward: Array
    expected: Array  # a control variate: the reward predicted from earlier rounds
    held_out: Array  # whether it got the control, whatever the bandit would choose
    is_selected: Array  # whether it is left only since an excluded arm was not chosen
    baseline: Array  # its importance weights if the rows gave them, or else NaN
    mask: Array  # the row of `masks` that tells which arms were available
    masks: Array  # of shape (n_masks, n_arms)
    clusters: Clusters

    @classmethod
    def from_rows(cls, rows: Rows, n_arms: int) -> ClosedRounds:
        masks, which = unpack_masks(rows["available"], n_arms)
        keys = cluster_keys(rows)
        return cls(
            rows["time"],
            rows["arm"],
            rows["propensity"],
            rows["reward"],
            _calibrated(rows["expected"], rows["reward"]),
            rows["held_out"],
            rows.get("is_selected", np.zeros(len(which), dtype=bool)),
            rows.get("baseline", np.full(len(which), np.nan)),
            which,
            masks,
            Clusters(None if keys is None else np.array(keys, object), len(which)),
        )

    def __len__(self) -> int:
        return len(self.time)

    @property
    def n_arms(self) -> int:
        return self.masks.shape[1]

    def where(self, mask: Array) -> ClosedRounds:
        if mask.all():
            return self
        arrays = {f.name: getattr(self, f.name)[mask] for f in fields(self)[:-2]}
        return replace(self, **arrays, clusters=self.clusters.where(mask))

    @cached_property
    def n_available(self) -> Array:
        """Each arm's number of rounds in which it was available."""
        uses = np.bincount(self.mask, minlength=len(self.masks))
        return np.einsum("m,mk", uses, self.masks)

    def offering(self, *arms: int) -> ClosedRounds:
        """Return the rounds in which all of these arms were available."""
        fits: Array = np.asarray(self.masks[:, arms].all(axis=1))
        if fits.all():
            return self
        subsets, key = self._subsets, fits.tobytes()
        subsets[key] = (
            subsets.pop(key) if key in subsets else self.where(fits[self.mask])
        )
        if len(subsets) > _N_SUBSETS:
            del subsets[next(iter(subsets))]  # the least recently used
        return subsets[key]

    def of_arm(self, arm: int) -> Array:
        """Return the positions of the rounds that chose this arm."""
        order, starts = self._by_arm
        return order[starts[arm] : starts[arm + 1]]

    def weights(self, arm: int) -> Array:
        """Return the importance weights of the policy that always takes this arm."""
        return (self.arm == arm) / self.propensity

    def mean_of(self, arm: int) -> WeightedMean:
        """Return the mean reward of the policy that always takes this arm."""
        if arm not in self._means:
            i = self.of_arm(arm)
            self._means[arm] = WeightedMean(self, i, 1 / self.propensity[i])
        return self._means[arm]

    @property
    def keys_repeat(self) -> bool:
        return len(self.clusters.sizes) < len(self)

    @cached_property
    def by_key(self) -> ClosedRounds:
        """Each key's first round, with the total reward of all of the key's rounds."""
        numbers, is_first = self.clusters.numbers, np.zeros(len(self), bool)
        is_first[np.unique(numbers, return_index=True)[1]] = True
        totals = self.clusters.sums(self.reward)[numbers]
        return replace(self, reward=totals).where(is_first)

    @cached_property
    def visits_differ(self) -> bool:
        """Whether a key's first arm is shown to affect its number of rounds."""
        if not self.keys_repeat:
            return False
        numbers, first = self.clusters.numbers, self.by_key
        order = np.sort(np.unique(numbers, return_index=True)[1])
        visits = np.log(self.clusters.sizes)[numbers[order]]
        # Keys are compared with those that began at about the same time.
        block = np.arange(len(first)) // 100
        gaps = visits - (np.bincount(block, visits) / np.bincount(block))[block]
        w = 1 / first.propensity
        total, own, usual = (
            np.bincount(first.arm, v)
            for v in (w * gaps, (w * gaps) ** 2, w * w * gaps.var())
        )
        errors = np.sqrt(np.maximum(own, usual)) + 1e-6
        return bool(np.max(np.abs(total) / errors) > -special.ndtri(1e-5 / self.n_arms))

    @cached_property
    def possible(self) -> tuple[float, float]:
        """The least and the most that a mean reward can be, going by those seen."""
        if are_clicks(self.reward):
            return 0.0, 1.0
        low = -math.inf if (self.reward < 0).any() or not len(self) else 0.0
        return low, math.inf if (self.reward > 0).any() or not len(self) else 0.0

    @cached_property
    def spread(self) -> float:
        """The width of the rewards' range, or 0 if they are all the same."""
        return float(np.ptp(self.reward) and np.ptp(reward_range(self.reward)))

    @cached_property
    def noise(self) -> Noise:
        return Noise.of(self.reward - self.expected, self.reward, self.clusters)

    @cached_property
    def mean_expected(self) -> float:
        return float(self.expected.mean())

    @cached_property
    def cluster_sizes(self) -> tuple[Array, Array]:
        """The distinct sizes of the clusters, and how many have each."""
        return np.unique(self.clusters.sizes, return_counts=True)

    @cached_property
    def _by_arm(self) -> tuple[Array, Array]:
        counts = np.bincount(self.arm, minlength=self.n_arms)
        return np.argsort(self.arm, kind="stable"), np.r_[0, counts.cumsum()]

    @cached_property
    def _subsets(self) -> dict[bytes, ClosedRounds]:
        return {}

    @cached_property
    def _means(self) -> dict[int, WeightedMean]:
        return {}


def _calibrated(expected: Array, rewards: Array) -> Array:
    """Centre the predictions, and shrink them to minimise the variance (CUPED)."""
    if not (is_known := ~np.isnan(expected)).any():
        return np.zeros(len(rewards))
    gaps = np.where(is_known, expected - expected[is_known].mean(), 0.0)
    return gaps * np.clip(gaps @ rewards / (gaps @ gaps or 1.0), 0, 1)


class WeightedMean:
    """A policy's self-normalised mean reward, and each cluster's part in its error.

    The policy's importance `weights` are given for the rounds at the sorted positions
    `index`, and are 0 in the others. The arrays cover only those rounds' `clusters`.
    """

    def __init__(self, rounds: ClosedRounds, index: Array, weights: Array) -> None:
        self.clusters, own = np.unique(rounds.clusters.numbers[index], False, True)
        sizes, totals = rounds.clusters.sizes[self.clusters], np.bincount(own, weights)
        self.effective_size = effective_size(totals)
        self.unsupported = _unsupported_share(rounds, totals, sizes, weights.max())
        weights = weights * (len(rounds) / weights.sum())
        residuals = rounds.reward[index] - rounds.expected[index]
        mean = weights @ residuals / len(rounds)
        self.value = float(rounds.mean_expected + mean)
        self.gaps = np.bincount(own, weights * (residuals - mean)) / rounds.noise.unit
        self.slopes = np.bincount(own, weights) / sizes
        self.sums = power_sums(self.gaps, self.slopes)
        n_early = index.searchsorted(rounds.noise.n_early)
        self.early, self.early_weights = index[:n_early], weights[:n_early]
        self.early_slopes = float(self.early_weights @ self.early_weights)

    def less(self, other: WeightedMean) -> tuple[Array, float]:
        """Return `sums` and `early_slopes` of the difference from another mean.

        Its time grows only with the size of `other`.
        """
        gaps = _look_up(self.clusters, self.gaps, other.clusters)
        slopes = _look_up(self.clusters, self.slopes, other.clusters)
        sums = self.sums - power_sums(gaps, slopes)
        sums[[0, 2, 4]] = sums[[0, 2, 4]].clip(0)  # against rounding errors
        sums += power_sums(gaps - other.gaps, slopes - other.slopes)
        shared = _look_up(self.early, self.early_weights, other.early)
        early = self.early_slopes + other.early_slopes
        return sums, early - 2 * shared @ other.early_weights


def _look_up(index: Array, values: Array, wanted: Array) -> Array:
    """Return entries of the sparse vector that has `values` at a sorted `index`."""
    if not len(index):
        return np.zeros(len(wanted))
    i = index.searchsorted(wanted).clip(0, len(index) - 1)
    return values[i] * (index[i] == wanted)


def _unsupported_share(
    rounds: ClosedRounds, totals: Array, sizes: Array, most: float
) -> float:
    """Bound the share of rounds in which a policy's choice had no chance.

    They show as a mean importance weight significantly below 1. Otherwise return 0.
    `totals` has the weights' sums in the clusters that have any, with these `sizes`.
    """
    levels, counts = rounds.cluster_sizes
    n_clusters, mean = counts.sum(), totals.sum() / len(rounds)
    counts = counts - np.bincount(levels.searchsorted(sizes), minlength=len(levels))
    square = np.sum((totals - mean * sizes) ** 2) + mean**2 * (counts @ levels**2)
    margin = 3 * _standard_error(square, n_clusters, len(rounds))
    if 1 - mean <= margin + 1e-9 or rounds.visits_differ:
        return 0.0
    clusters = (
        np.r_[totals / sizes, np.zeros(len(levels))],
        np.r_[sizes, levels],
        np.r_[np.ones(len(sizes)), counts],
    )
    if upper_bound_of_counts(*clusters, most, _RISK_OF_A_LOOK / rounds.n_arms) >= 1:
        return 0.0
    return float(min(1 - mean + margin, 1.0))


def _standard_error(square: float, n_clusters: int, n_rounds: int) -> float:
    """Return that of a mean, from the sum of the squared sums of centred clusters."""
    if n_clusters < 2:
        return math.inf
    return math.sqrt(square * n_clusters / (n_clusters - 1)) / n_rounds


class Contrast(NamedTuple):
    """The estimated value of a policy, or the difference between two."""

    estimate: OffPolicyEstimate
    unsupported: float  # the share of rounds in which its choice had no chance, at most

    @property
    def is_known(self) -> bool:
        """Whether the rounds tell anything about it."""
        size = self.estimate.effective_sample_size
        return bool(size >= _FEW_ROUNDS and self.unsupported < 0.5)


def _estimate(
    rounds: ClosedRounds, means: list[WeightedMean | None], confidence: float
) -> Contrast:
    """Estimate one mean, or the first less the second. None stands for no rounds."""
    value, ends, error = math.nan, np.array([-math.inf, math.inf]), math.inf
    unsupported, size, n_clusters = 1.0, 0.0, len(rounds.clusters.sizes)
    if len(found := [mean for mean in means if mean is not None]) == len(means):
        first, noise = found[0], rounds.noise
        value, sums, early = first.value, first.sums, first.early_slopes
        if len(found) == 2:
            value, (sums, early) = value - found[1].value, first.less(found[1])
        unsupported = sum(mean.unsupported for mean in found)
        size = min(mean.effective_size for mean in found)
        error = noise.unit * _standard_error(sums[0], n_clusters, len(rounds))
        if sums[2] <= 1e-12 * first.sums[2] and abs(value) <= 1e-9 * noise.unit:
            value, error, ends[:] = 0.0, 0.0, 0.0  # the policies agree in every round
        elif rounds.spread and noise.variance and n_clusters > 1:
            ends = value + anytime_margins(sums, early, noise, len(rounds), confidence)
        # The rounds without support might have earned anything.
        ends += np.array([-1, 1]) * unsupported * rounds.spread
    least, most = rounds.possible
    if len(means) == 2:
        least, most = least - most, most - least
    value, low, high = np.clip([value, *ends], least, most).tolist()
    estimate = OffPolicyEstimate(
        value=value,
        interval=(low, high),
        standard_error=error,
        effective_sample_size=size,
        method="dr",
    )
    return Contrast(estimate, unsupported)


def estimate_contrast(
    rounds: ClosedRounds, first: Array, second: Array | None, confidence: float
) -> Contrast:
    """Estimate the value of one policy, less that of a second if there is one.

    Each is given by its importance weights. If either is all 0, the value is NaN.
    """
    means = [
        WeightedMean(rounds, np.flatnonzero(w), w[w != 0]) if w.any() else None
        for w in ([first] if second is None else [first, second])
    ]
    return _estimate(rounds, means, confidence)


def estimate_lift(
    rounds: ClosedRounds, settings: Settings, confidence: float
) -> OffPolicyEstimate:
    """Estimate how much more a round of the bandit earns than one of its baseline.

    The baseline is the holdout, or else the control arm, or else a random choice.
    """
    control, holdout = next(iter(settings.controls), None), settings.holdout
    if control is not None:
        rounds = rounds.offering(control)
    rounds = rounds.where(~rounds.is_selected)
    if holdout:
        bandit, baseline = ~rounds.held_out / (1 - holdout), rounds.held_out / holdout
        return estimate_contrast(rounds, bandit, baseline, confidence).estimate
    if not np.isnan(rounds.baseline).all():
        baseline = rounds.baseline
    elif control is None:
        baseline = 1 / rounds.masks.sum(axis=1)[rounds.mask] / rounds.propensity
    else:
        baseline = rounds.weights(control)
    bandit = np.ones(len(rounds))
    return estimate_contrast(rounds, bandit, baseline, confidence).estimate


def estimate_value(rounds: ClosedRounds, arm: int, confidence: float) -> Contrast:
    """Estimate an arm's mean reward, over the rounds in which it was available."""
    return _estimate_arms(rounds, [arm], confidence)


def estimate_lead(
    rounds: ClosedRounds, arm: int, other: int, confidence: float
) -> OffPolicyEstimate:
    """Estimate an arm's lead over another, in the rounds where both were available."""
    return _estimate_arms(rounds, [arm, other], confidence).estimate


def _estimate_arms(
    rounds: ClosedRounds, arms: list[int], confidence: float
) -> Contrast:
    rounds = rounds.offering(*arms)
    means = [rounds.mean_of(k) if len(rounds.of_arm(k)) else None for k in arms]
    return _estimate(rounds, means, confidence)
