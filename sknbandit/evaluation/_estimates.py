"""Estimates of a policy's value from the importance weights of a log."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._utils.samples import effective_size
from .._utils.typing import Array
from ._intervals import Clusters, anytime_interval, upper_bound
from ._terms import Terms


@dataclass(frozen=True, kw_only=True)
class OffPolicyEstimate:
    """What `off_policy_value` and `off_policy_lift` return.

    Attributes
    ----------
    value : float
        The estimated mean reward of a round, or the difference of two.
    interval : tuple of float
        The lower and upper ends of its confidence interval, which is not symmetric.
    standard_error : float
        That of `value`.
    effective_sample_size : float
        ``sum(w)² / sum(w²)`` of the importance weights, before clipping: about how
        many rounds of the policy's own the log is worth. With keys, `w` is a key's
        total, and this is a number of keys.
    method : str
        The estimator.

    Examples
    --------
    >>> from sknbandit import ArmBandit, make_log, off_policy_value
    >>> X, log = [[0.0]] * 100, make_log(["a", "b"] * 50, range(100), [0.5] * 100)
    >>> estimate = off_policy_value(ArmBandit(arms=["a", "b"]), X, log, method="ips")
    >>> estimate.value, estimate.effective_sample_size
    (49.5, 100.0)
    """

    value: float
    interval: tuple[float, float]
    standard_error: float
    effective_sample_size: float
    method: str


def are_clicks(rewards: Array) -> bool:
    return bool(len(rewards) and np.isin(rewards, (0, 1)).all())


def reward_range(rewards: Array) -> tuple[float, float]:
    """Return the least and the most that a reward is taken to be.

    Where a few large rewards make up the spread, larger ones are still to come.
    """
    if are_clicks(rewards):
        return 0.0, 1.0
    ends, middle = np.array([rewards.min(), rewards.max()]), np.median(rewards)
    if _has_long_tail(gaps := np.abs(rewards - middle)):
        ends += 2 * (ends - middle) * (np.abs(ends - middle) > gaps.max() / 4)
    return ends[0], ends[1]


def _has_long_tail(gaps: Array) -> bool:
    if len(np.unique(gaps)) <= 2:
        return False
    count = effective_size((gaps / gaps.max()) ** 2)
    return count < min(30, 0.2 * effective_size(gaps))  # a normal tail has half


def interval_of(
    terms: Terms,
    units: Clusters,
    unseen: float,
    confidence: float,
    *,
    is_lift: bool,
    anytime: bool,
) -> tuple[float, float]:
    """Return that of the mean, if a share `unseen` of choices might earn anything."""
    found, (low, high) = terms.at(terms.rewards), reward_range(terms.rewards)
    ends, risk = np.array([-math.inf, math.inf]), (1 - confidence) / 2
    if math.isfinite(units.standard_error(found)):
        # What any round's term would have been with the worst luck, and with the best.
        least = terms.at(np.where(terms.slopes > 0, low, high)).min()
        most = terms.at(np.where(terms.slopes > 0, high, low)).max()
        ends[0] = -upper_bound(-found, units, -least, risk)
        ends[1] = upper_bound(found, units, most, risk)
        if anytime:
            slopes, rewards = terms.slopes[:, 0], terms.rewards.sum(axis=1)
            always = anytime_interval(found, slopes, rewards, units, confidence)
            ends[:] = min(ends[0], always[0]), max(ends[1], always[1])
        ends += np.array([-1, 1]) * unseen * (max(high, 0) - min(low, 0))
    if len(units.sizes) > 1 or (low, high) == (0, 1):
        limits = (low - high, high - low) if is_lift else (low, high)
        ends = ends.clip(*np.multiply(limits, terms.rewards.shape[1]))
    return float(ends[0]), float(ends[1])


def snips_score(weights: Array, rewards: Array) -> float:
    """Return the self-normalised estimate."""
    if not weights.any():
        raise ValueError(
            "The policy would have taken none of the logged actions, so its value is "
            "unknown. Use a longer log, or one with more exploration (epsilon)."
        )
    return float(np.average(rewards, weights=weights))


def why_wide(weights: Array, rewards: Array, units: Clusters) -> str | None:
    """Return why the log says little, if it does. Raise if it contradicts itself."""
    last = weights[:, -1]
    size, mean = units.effective_size(last), last.mean()
    if size < 30:
        return f"its effective sample size is only {size:.3g}"
    if abs(mean - 1) > max(0.1, 4 * units.standard_error(last)):
        found = f"the importance weights average {mean:.3g}, not 1"
        if mean > 1:
            raise ValueError(
                f"The log's propensities are too low for its actions: {found}. Give "
                "those that select returned, and keep the rounds of every action. If "
                "users keep their arm, give make_log their `keys`."
            )
        return (
            f"{found}, so the policy takes actions that the log never tried (leave out "
            "the rounds before an arm was added), or the propensities are too high"
        )
    gaps = weights * np.abs(rewards - np.median(rewards))
    if (unusual := units.effective_size(gaps.sum(axis=1))) < 5:
        return f"it rests on about {unusual:.0f} rewards that differ from the rest"
    return None
