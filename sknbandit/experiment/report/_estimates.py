"""Estimates from an experiment's decisions: each arm's value, and the bandit's lift.

They are doubly robust and self-normalised. Their intervals are confidence sequences,
which stay valid however often a report is read.
"""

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
from ..store import Rows, cluster_keys, unpack_masks


@dataclass(frozen=True)
class ClosedRounds:
    """The rounds whose reward window has closed, in order of time.

    Each array has an entry for each round. Of a slate, only the first slot is kept.
    """

    time: Array
    arm: Array
    propensity: Array
    reward: Array
    expected: Array  # a control variate: the reward predicted from earlier rounds
    held_out: Array  # whether it got the control, whatever the bandit would choose
    available: Array  # of shape (n_rounds, n_arms)
    clusters: Clusters

    @classmethod
    def from_rows(cls, rows: Rows, n_arms: int) -> ClosedRounds:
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

    @property
    def n_arms(self) -> int:
        return self.available.shape[1]

    def where(self, mask: Array) -> ClosedRounds:
        if mask.all():
            return self
        arrays = {name: v[mask] for name, v in vars(self).items() if name != "clusters"}
        return replace(self, **arrays, clusters=self.clusters.where(mask))

    def weights(self, arm: int) -> Array:
        """Return the importance weights of the policy that always takes this arm."""
        return (self.arm == arm) / self.propensity


def _calibrated(expected: Array, rewards: Array) -> Array:
    """Centre the predictions, and shrink them to minimise the variance (CUPED)."""
    if not (is_known := ~np.isnan(expected)).any():
        return np.zeros(len(rewards))
    gaps = np.where(is_known, expected - expected[is_known].mean(), 0.0)
    return gaps * np.clip(gaps @ rewards / (gaps @ gaps or 1.0), 0, 1)


class Contrast(NamedTuple):
    """The estimated value of a policy, or the difference between two."""

    estimate: OffPolicyEstimate
    unsupported: float  # the share of rounds in which its choice had no chance, at most


def estimate_contrast(
    rounds: ClosedRounds, first: Array, second: Array | None, confidence: float
) -> Contrast:
    """Estimate the value of one policy, less that of a second if there is one.

    Each is given by its importance weights. If either is all 0, the value is NaN.
    """
    signed = [(1, first)] if second is None else [(1, first), (-1, second)]
    value, ends, error = math.nan, np.array([-math.inf, math.inf]), math.inf
    unsupported, clusters = 1.0, rounds.clusters
    if all(weights.any() for _, weights in signed):
        residuals = rounds.reward - rounds.expected
        terms = np.full(len(rounds), rounds.expected.mean() * (second is None))
        slopes, unsupported = np.zeros(len(rounds)), 0.0
        for sign, weights in signed:
            unsupported += _unsupported_share(weights, clusters)
            weights = weights / weights.mean()
            mean = np.mean(weights * residuals)
            terms += sign * (mean + weights * (residuals - mean))
            slopes += sign * weights
        value, error = float(terms.mean()), clusters.standard_error(terms)
        if np.allclose(slopes, 0):  # the two policies agree in every round
            value, error, ends[:] = 0.0, 0.0, 0.0
        elif np.ptp(rounds.reward):
            ends[:] = anytime_interval(terms, slopes, residuals, clusters, confidence)
        if unsupported:  # those rounds might have earned anything
            spread = np.ptp(reward_range(rounds.reward))
            ends += np.array([-1, 1]) * unsupported * spread
    if are_clicks(rounds.reward):
        ends = ends.clip(0 if second is None else -1, 1)
    size = min(clusters.effective_size(w) if w.any() else 0.0 for _, w in signed)
    estimate = OffPolicyEstimate(
        value=value,
        interval=(float(ends[0]), float(ends[1])),
        standard_error=error,
        effective_sample_size=size,
        method="dr",
    )
    return Contrast(estimate, unsupported)


def _unsupported_share(weights: Array, clusters: Clusters) -> float:
    """Bound the share of rounds in which a policy's choice had no chance.

    They show as a mean importance weight significantly below 1. Otherwise return 0.
    """
    lacking, margin = 1 - weights.mean(), 3 * clusters.standard_error(weights)
    if lacking <= margin + 1e-9:
        return 0.0
    if upper_bound(weights, clusters, weights.max(), 1e-3) >= 1:
        return 0.0
    return min(lacking + margin, 1.0)


def estimate_lift(
    rounds: ClosedRounds, control: int | None, holdout: float, confidence: float
) -> OffPolicyEstimate:
    """Estimate how much more a round of the bandit earns than one of its baseline.

    The baseline is the holdout, or else the control arm, or else a random choice.
    """
    if control is not None:
        rounds = rounds.where(rounds.available[:, control])
    if holdout:
        bandit, baseline = ~rounds.held_out / (1 - holdout), rounds.held_out / holdout
        return estimate_contrast(rounds, bandit, baseline, confidence).estimate
    if control is None:
        baseline = 1 / rounds.available.sum(axis=1) / rounds.propensity
    else:
        baseline = rounds.weights(control)
    bandit = np.ones(len(rounds))
    return estimate_contrast(rounds, bandit, baseline, confidence).estimate


def estimate_value(rounds: ClosedRounds, arm: int, confidence: float) -> Contrast:
    """Estimate an arm's mean reward, over the rounds in which it was available."""
    rounds = rounds.where(rounds.available[:, arm])
    return estimate_contrast(rounds, rounds.weights(arm), None, confidence)
