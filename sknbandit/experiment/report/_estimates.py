"""What the record shows of the arms, and of the bandit against its baseline."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._utils.typing import Array
from ...evaluation import OffPolicyEstimate
from ...evaluation._intervals import (
    Clusters,
    anytime_interval,
    are_clicks,
    reward_range,
    upper_bound,
)
from ...rules._thompson import highest_draw
from ..store import cluster_keys, unpack_masks


@dataclass(frozen=True)
class Rounds:
    """The closed decisions in order of time; of a slate, the first slot."""

    time: Array
    arm: Array
    propensity: Array
    reward: Array
    expected: Array  # by a model that had learned only earlier rounds
    held_out: Array
    available: Array  # by round and arm
    units: Clusters

    @classmethod
    def of(cls, rows: dict[str, Array], n_arms: int) -> Rounds:
        rows = {name: column[rows["slot"] == 0] for name, column in rows.items()}
        masks, which = unpack_masks(rows["available"], n_arms)
        keys = cluster_keys(rows)
        return cls(
            rows["time"],
            rows["arm"],
            rows["propensity"],
            rows["reward"],
            _calibrated(rows["expected"], rows["reward"]),
            rows["held_out"],
            masks[which],
            Clusters(None if keys is None else np.array(keys, object), len(which)),
        )

    def __len__(self) -> int:
        return len(self.time)

    def where(self, i: Array) -> Rounds:
        if i.all():
            return self
        arrays = {name: v[i] for name, v in vars(self).items() if name != "units"}
        return replace(self, **arrays, units=self.units.where(i))

    def weights(self, arm: int) -> Array:
        return (self.arm == arm) / self.propensity


def _calibrated(expected: Array, rewards: Array) -> Array:
    """Keep as much of the predictions as lessens the variance, as CUPED does."""
    if not (is_known := ~np.isnan(expected)).any():
        return np.zeros(len(rewards))
    gaps = np.where(is_known, expected - expected[is_known].mean(), 0.0)
    return gaps * np.clip(gaps @ rewards / (gaps @ gaps or 1.0), 0, 1)


class Finding(NamedTuple):
    estimate: OffPolicyEstimate
    unseen: float  # the share of rounds in which a choice had no chance, at most


def _contrast(
    rounds: Rounds, first: Array, second: Array | None, confidence: float
) -> Finding:
    """Estimate the mean reward under some importance weights, less that of others."""
    signed = [(1, first)] if second is None else [(1, first), (-1, second)]
    value, ends, error = math.nan, np.array([-math.inf, math.inf]), math.inf
    unseen = 1.0
    if all(weights.any() for _, weights in signed):
        residuals = rounds.reward - rounds.expected
        terms = np.full(len(rounds), rounds.expected.mean() * (second is None))
        slopes, unseen = np.zeros(len(rounds)), 0.0
        for sign, weights in signed:
            unseen += _unseen_share(weights, rounds.units)
            weights = weights / weights.mean()
            mean = np.mean(weights * residuals)
            terms += sign * (mean + weights * (residuals - mean))
            slopes += sign * weights
        value, error = float(terms.mean()), rounds.units.standard_error(terms)
        if np.allclose(slopes, 0):  # both have chosen alike
            value, error, ends[:] = 0.0, 0.0, 0.0
        elif np.ptp(rounds.reward):
            ends[:] = anytime_interval(
                terms, slopes, residuals, rounds.units, confidence
            )
        if unseen:
            ends += np.array([-1, 1]) * unseen * np.ptp(reward_range(rounds.reward))
    if are_clicks(rounds.reward):
        ends = ends.clip(0 if second is None else -1, 1)
    size = min(rounds.units.effective_size(w) if w.any() else 0.0 for _, w in signed)
    estimate = OffPolicyEstimate(
        value=value,
        interval=(float(ends[0]), float(ends[1])),
        standard_error=error,
        effective_sample_size=size,
        method="dr",
    )
    return Finding(estimate, unseen)


def _unseen_share(weights: Array, units: Clusters) -> float:
    """If a choice plainly had no chance in some rounds, return their share at most."""
    lacking, margin = 1 - weights.mean(), 3 * units.standard_error(weights)
    if (
        lacking <= margin + 1e-9
        or upper_bound(weights, units, weights.max(), 1e-3) >= 1
    ):
        return 0.0
    return min(lacking + margin, 1.0)


def lift_of(
    rounds: Rounds, control: int | None, holdout: float, confidence: float
) -> OffPolicyEstimate:
    if holdout:
        bandit, baseline = ~rounds.held_out / (1 - holdout), rounds.held_out / holdout
        return _contrast(rounds, bandit, baseline, confidence).estimate
    if control is None:
        baseline = 1 / rounds.available.sum(axis=1) / rounds.propensity
    else:
        rounds = rounds.where(rounds.available[:, control])
        baseline = rounds.weights(control)
    return _contrast(rounds, np.ones(len(rounds)), baseline, confidence).estimate


def value_of(rounds: Rounds, arm: int, confidence: float) -> Finding:
    rounds = rounds.where(rounds.available[:, arm])
    return _contrast(rounds, rounds.weights(arm), None, confidence)


@dataclass(frozen=True)
class Race:
    """The arm that leads, and its lead over each other arm on offer."""

    leader: int
    leads: dict[int, OffPolicyEstimate]
    confidence: float  # of each lead, since any of the arms might have come to lead

    @classmethod
    def of(cls, rounds: Rounds, values: dict[int, Finding], confidence: float) -> Race:
        """Two arms are compared on the rounds in which both were available."""
        confidence = 1 - (1 - confidence) / len(values)

        def lead(a: int, b: int) -> OffPolicyEstimate:
            both = rounds.where(rounds.available[:, a] & rounds.available[:, b])
            weights = both.weights(a), both.weights(b)
            return _contrast(both, *weights, confidence).estimate

        means = {k: found.estimate.value for k, found in values.items()}
        best = max(means, key=lambda k: np.nan_to_num(means[k], nan=-math.inf))
        for _ in range(3):  # an arm that came at a bad time may beat the best average
            race = cls(
                best, {k: lead(best, k) for k in values if k != best}, confidence
            )
            if not (ahead := [k for k, found in race.leads.items() if found.value < 0]):
                break
            best = min(ahead, key=lambda k: race.leads[k].value)
        return race

    @property
    def is_won(self) -> bool:
        lows = [found.interval[0] for found in self.leads.values()]
        return bool(lows) and min(lows) > 0

    def chances(self, values: dict[int, Finding], rounds: Rounds) -> dict[int, float]:
        """Return each arm's chance of being the best, if all were alike beforehand."""
        arms, noise = [self.leader, *self.leads], float(rounds.reward.std()) or 1.0
        means = np.nan_to_num([0.0, *(-found.value for found in self.leads.values())])
        stds = np.array([_doubt(*values[arm], noise) for arm in arms])
        chances = highest_draw(means[None], stds[None], np.ones((1, len(arms)), bool))
        return dict(zip(arms, chances[0].tolist(), strict=True))


def _doubt(value: OffPolicyEstimate, unseen: float, noise: float) -> float:
    """Return the standard error; more for few rounds, and for those with no chance."""
    if not value.effective_sample_size:
        return noise
    least = noise * (unseen + value.effective_sample_size**-0.5)
    return min(max(value.standard_error, least), noise)
