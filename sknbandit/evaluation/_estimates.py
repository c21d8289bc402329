"""The off-policy estimators: IPS, self-normalised IPS, direct and doubly robust.

Each is the mean of one term for each round of a log. `WeightedLog` computes a policy's
importance weights, and from those the `Terms`, which give the confidence interval.
"""

from __future__ import annotations

import inspect
import math
import reprlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .._utils.typing import Array, Data
from ..data import as_table, split_pipeline, transform
from ._fingerprint import check_leakage
from ._intervals import Clusters, anytime_interval, reward_range, upper_bound
from ._logged import LoggedRounds, read_slots
from ._reward_model import cross_fitted, random_folds, sequential_folds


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
        The standard error of `value`.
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


@dataclass(frozen=True)
class Terms:
    """The terms whose mean is an estimate, as linear functions of the rewards.

    A slot's term is ``intercept + slope * reward``, and a round's is the sum of its
    slots'. The arrays have the shape (n_rounds, n_slots). Subtracting two gives those
    of a lift.
    """

    intercepts: Array
    slopes: Array
    rewards: Array

    def at(self, rewards: Array) -> Array:
        """Return each round's term, had these been the rewards."""
        return (self.intercepts + self.slopes * rewards).sum(axis=1)

    def __sub__(self, other: Terms) -> Terms:
        pairs = (self.intercepts, other.intercepts), (self.slopes, other.slopes)
        # Or rounding would make a policy better than itself.
        intercepts, slopes = (
            np.where(np.isclose(a, b, 1e-9, 0), 0, a - b) for a, b in pairs
        )
        return Terms(intercepts, slopes, self.rewards)

    def interval(
        self,
        clusters: Clusters,
        unsupported: float,
        confidence: float,
        *,
        is_lift: bool,
        anytime: bool,
    ) -> tuple[float, float]:
        """Return the confidence interval of the mean term.

        A share `unsupported` of the policy's choices is allowed to earn any reward.
        """
        terms, (low, high) = self.at(self.rewards), reward_range(self.rewards)
        ends, risk = np.array([-math.inf, math.inf]), (1 - confidence) / 2
        if math.isfinite(clusters.standard_error(terms)):
            # The extremes of any round's term, over all possible rewards.
            least = self.at(np.where(self.slopes > 0, low, high)).min()
            most = self.at(np.where(self.slopes > 0, high, low)).max()
            ends[0] = -upper_bound(-terms, clusters, -least, risk)
            ends[1] = upper_bound(terms, clusters, most, risk)
            if anytime:
                slopes, rewards = self.slopes[:, 0], self.rewards.sum(axis=1)
                always = anytime_interval(terms, slopes, rewards, clusters, confidence)
                ends[:] = min(ends[0], always[0]), max(ends[1], always[1])
            ends += np.array([-1, 1]) * unsupported * (max(high, 0) - min(low, 0))
        if len(clusters.sizes) > 1 or (low, high) == (0, 1):
            limits = (low - high, high - low) if is_lift else (low, high)
            ends = ends.clip(*np.multiply(limits, self.rewards.shape[1]))
        return float(ends[0]), float(ends[1])


class WeightedLog:
    """A log with the importance weights of the policy that is to be evaluated.

    A slot's weight is the product of the ratios of the policy's probability to the
    logged propensity, up to that slot (McInerney et al. 2020): its reward may depend on
    the slots above, but not on those below. With `fresh`, the policy's training data
    are refused.
    """

    def __init__(
        self, policy: Any, X: Data, y: Data, rounds: Data = None, *, fresh: bool
    ) -> None:
        steps, last, X = split_pipeline(policy, X)
        if not hasattr(last, "select_proba"):
            raise TypeError(
                f"{type(last).__name__} has no select_proba method, so the chance of "
                "its taking each logged action is unknown. Give a policy or an "
                "ArmBandit. A rule of your own needs that method, and an attribute "
                "`arms` with the label of each of its columns."
            )
        log, self.slots = read_slots(last, X, y, rounds)
        self.times = log.times
        arms, self.clusters = self.slots[0].episode.arms, self.slots[0].clusters
        self.arms = None if arms is None else arms.tolist()
        logged = np.transpose([s.log.required_propensities() for s in self.slots])
        self.rewards = np.transpose([slot.log.rewards for slot in self.slots])
        self.table = as_table(transform(steps, self.slots[0].episode.table))
        self.proba = [_probabilities(last, self.table, slot) for slot in self.slots]
        self.weights = np.cumprod(self._taken(self.proba) / logged, axis=1)
        if n_idle := np.count_nonzero(~self.proba[0].any(axis=1)):
            raise ValueError(
                f"In {n_idle} of the log's {len(logged)} rounds, none of the policy's "
                f"arms, {reprlib.repr(self.arms)}, was available, so what it would "
                "have earned is unknown. Leave those rounds out."
            )
        if fresh:
            check_leakage(last, self.table, self.slots, log)

    def _taken(self, by_action: list[Array]) -> Array:
        """Return the entries of the logged actions; 0 for one that is not on offer."""
        rounds = np.arange(len(self.rewards))
        pairs = zip(self.slots, by_action, strict=True)
        taken = [np.where(s.columns < 0, 0.0, v[rounds, s.columns]) for s, v in pairs]
        return np.transpose(taken)

    def clipped(self, clip: float | None) -> Array:
        return self.weights if clip is None else np.minimum(self.weights, clip)

    def unsupported_share(self, confidence: float) -> float:
        """Return the share of the policy's choices that the log never tried.

        For each slot it is the probability of the arms that were not logged or, if that
        is more, by how much the mean weight is significantly below 1.
        """
        total, risk = 0.0, (1 - confidence) / 20
        for slot, proba, w in zip(self.slots, self.proba, self.weights.T, strict=True):
            lacks = ~np.isin(np.arange(proba.shape[1]), slot.columns)
            share = 0.0 if self.arms is None else proba[:, lacks].sum() / len(proba)
            total += max(share, 1 - upper_bound(w, self.clusters, w.max(), risk))
        return total

    def predicted(
        self, method: str, model: Any, seed: int, features: Data, anytime: bool = False
    ) -> list[Array]:
        """Return each slot's predicted reward of every action, if `method` needs it."""
        if method == "dm" and len(self.slots) > 1:
            raise ValueError("The method 'dm' is not for slates. Use 'dr' or 'snips'.")
        if method in ("ips", "snips"):
            return []
        table = self.slots[0].episode.table if isinstance(model, Pipeline) else features
        folds = random_folds(self.clusters, seed)
        if anytime:
            folds = sequential_folds(self.clusters, self.times)
        return [cross_fitted(model, table, slot, folds, seed) for slot in self.slots]

    def terms(self, method: str, clip: float | None, predicted: list[Array]) -> Terms:
        weights, rewards = self.clipped(clip), self.rewards
        if method == "ips":
            return Terms(0 * weights, weights, rewards)
        if method == "snips":  # their variance is right to first order
            with np.errstate(invalid="ignore"):
                weights = weights / weights.mean(axis=0)
            values = (weights * rewards).mean(axis=0)
            return Terms(values * (1 - weights), weights, rewards)
        means = np.transpose(np.sum(np.multiply(self.proba, predicted), axis=2))
        if method == "dm":
            return Terms(means, 0 * weights, rewards)
        above = np.c_[np.ones(len(weights)), weights[:, :-1]]
        return Terms(above * means - weights * self._taken(predicted), weights, rewards)


def _probabilities(policy: Any, table: Data, logged: LoggedRounds) -> Array:
    """Return the policy's probability of each action in each round."""
    episode, has_choice = logged.episode, np.ones((len(logged.columns), 1), dtype=bool)
    is_ours = hasattr(policy, "_on_offer")
    if episode.available is not None:  # a round's arms may all have been removed since
        has_choice = episode.available.sum(axis=1, keepdims=True) > 0
        episode = replace(episode, available=episode.available | ~has_choice)
    if episode.arms is not None and len(episode.arms) == 1 and is_ours:
        proba = np.ones(episode.rewards.shape)  # whether or not it can read the table
    elif episode.arms is not None:
        options = {} if episode.available is None else {"available": episode.available}
        proba = np.asarray(policy.select_proba(table, **options))
    else:
        offered = episode.available
        if offered is None:
            offered = np.ones(episode.index.shape, bool)
        rounds = np.empty(table.shape[0], dtype=np.intp)
        rounds[episode.index] = np.arange(len(offered))[:, None]
        flags = np.isin(np.arange(len(rounds)), episode.index[offered])
        options = {"rounds": rounds} | ({} if flags.all() else {"available": flags})
        try:
            inspect.signature(policy.select_proba).bind(table, **options)
        except TypeError:
            raise TypeError(
                f"{type(policy).__name__}.select_proba must take a long table of "
                f"candidates and `{'` and `'.join(options)}`, as NTKUCB's does."
            ) from None
        proba = np.asarray(policy.select_proba(table, **options))
        proba = proba[episode.index] * offered
    is_distribution = proba.shape == episode.rewards.shape and proba.min() >= 0
    if not (is_distribution and np.allclose(proba.sum(axis=1), 1, atol=1e-3)):
        raise ValueError(
            f"{type(policy).__name__}.select_proba must give each of the "
            f"{episode.rewards.shape[1]} actions a probability, summing to 1 in a "
            "round."
        )
    return proba * has_choice


def snips_score(weights: Array, rewards: Array) -> float:
    """Return the self-normalised IPS estimate: the weighted mean reward."""
    if not weights.any():
        raise ValueError(
            "The policy would have taken none of the logged actions, so its value is "
            "unknown. Use a longer log, or one with more exploration (epsilon)."
        )
    return float(np.average(rewards, weights=weights))
