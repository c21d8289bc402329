"""Estimates of a policy's value from the importance weights of a log."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._utils.samples import effective_size, standard_error
from .._utils.typing import Array
from .._utils.warnings import warn
from ._intervals import interval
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
        many rounds of the policy's own the log is worth.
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


def reward_range(rewards: Array) -> tuple[float, float]:
    """Return the least and the most that a reward is taken to be."""
    if np.isin(rewards, (0, 1)).all():
        return 0.0, 1.0
    return float(rewards.min()), float(rewards.max())


def interval_of(
    terms: Terms, unseen: float, confidence: float, *, is_lift: bool
) -> tuple[float, float]:
    """Return that of the mean, if a share `unseen` of choices might earn anything."""
    found, (low, high) = terms.at(terms.rewards), reward_range(terms.rewards)
    ends = np.array([-math.inf, math.inf])
    if math.isfinite(standard_error(found)):
        # What any round's term would have been with the worst luck, and with the best.
        least = terms.at(np.where(terms.slopes > 0, low, high)).min()
        most = terms.at(np.where(terms.slopes > 0, high, low)).max()
        ends = np.array(interval(found, least, most, confidence))
        ends += np.array([-1, 1]) * unseen * (max(high, 0) - min(low, 0))
    if len(found) > 1 or (low, high) == (0, 1):
        limits = (low - high, high - low) if is_lift else (low, high)
        ends = ends.clip(*np.multiply(limits, terms.rewards.shape[1]))
    return float(ends[0]), float(ends[1])


def snips_score(weights: Array, rewards: Array) -> float:
    """Return the self-normalised estimate, or the worst reward if there is none."""
    if weights.any():
        return float(np.average(rewards, weights=weights))
    warn(
        "The policy would have taken none of the logged actions, so its value is "
        "unknown; it gets the lowest logged reward. Use a longer log."
    )
    return float(rewards.min())


def doubt_about(weights: Array, rewards: Array) -> str | None:
    """Return why the log cannot support an estimate, if it cannot."""
    last = weights[:, -1]
    size, mean = effective_size(last), last.mean()
    if size < 30:
        return f"its effective sample size is only {size:.3g}"
    if abs(mean - 1) > max(0.1, 4 * last.std() / math.sqrt(len(last))):
        return (
            f"the importance weights average {mean:.3g}, not 1, so the policy takes "
            "actions that the log never tried (leave out the rounds before an arm was "
            "added), or the propensities are wrong"
        )
    unusual = effective_size(weights * np.abs(rewards - np.median(rewards)))
    if unusual < 5:
        return f"it rests on about {unusual:.0f} rewards that differ from the rest"
    return None


def doubt_about_tails(rewards: Array) -> str | None:
    """Doubt rewards whose few largest make up their spread: the range is not known."""
    gaps = np.abs(rewards - np.median(rewards))
    if len(np.unique(gaps)) <= 2:
        return None
    count = effective_size((gaps / gaps.max()) ** 2)
    if count < min(30, 0.2 * effective_size(gaps)):  # a normal tail has half
        return (
            f"about {count:.0f} large rewards make up their spread, so larger may occur"
        )
    return None
