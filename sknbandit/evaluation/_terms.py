"""From a policy and a log to the terms whose mean is an estimate."""

from __future__ import annotations

import inspect
import reprlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .._utils.typing import Array, Data
from .._utils.warnings import warn
from ..data import as_table, number_labels
from ..data._transformers import parts_for, transform
from ._diagnostics import lost_rounds
from ._folds import at_random, in_turn
from ._intervals import upper_bound
from ._leakage import check_fresh
from ._logged import LoggedRounds, read_slots
from ._reward_model import cross_fitted


@dataclass(frozen=True)
class Terms:
    """A slot's term is ``intercept + slope * reward``, and a round's is their sum.

    Each array has the shape (n_rounds, n_slots).
    """

    intercepts: Array
    slopes: Array
    rewards: Array

    def at(self, rewards: Array) -> Array:
        return (self.intercepts + self.slopes * rewards).sum(axis=1)

    def __sub__(self, other: Terms) -> Terms:
        pairs = (self.intercepts, other.intercepts), (self.slopes, other.slopes)
        # Or rounding would make a policy better than itself.
        intercepts, slopes = (
            np.where(np.isclose(a, b, 1e-9, 0), 0, a - b) for a, b in pairs
        )
        return Terms(intercepts, slopes, self.rewards)


class Weighed:
    """A policy's choices, set against each slot of a log.

    A slot's weight is the product of the ratios of probabilities up to it (McInerney
    et al. 2020): its reward may depend on the slots above, but not on those below.
    """

    def __init__(
        self, policy: Any, X: Data, y: Data, rounds: Data = None, *, fresh: bool
    ) -> None:
        steps, last, X = parts_for(policy, X)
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
            check_fresh(last, self.table, self.slots, log)

    def _taken(self, by_action: list[Array]) -> Array:
        """Return the entries of the logged actions; 0 for one that is not on offer."""
        columns = [
            np.where(
                slot.columns < 0, 0.0, values[np.arange(len(values)), slot.columns]
            )
            for slot, values in zip(self.slots, by_action, strict=True)
        ]
        return np.transpose(columns)

    def check_counts(self) -> None:
        """Raise if the first slot lacks rounds of an arm; warn if it may be chance."""
        if self.arms is None:
            return
        slot = self.slots[0]
        labels = list(dict.fromkeys(slot.log.actions))
        numbers, places = number_labels(labels), number_labels(self.arms)
        arms = np.array([numbers[action] for action in slot.log.actions])
        available = np.ones((len(arms), len(labels)), dtype=bool)
        for k, label in enumerate(labels):
            # The policy has read no mask for the arms that it lacks.
            if slot.episode.available is not None and label in places:
                available[:, k] = slot.episode.available[:, places[label]]
        logged = (
            arms,
            slot.log.required_propensities(),
            available,
            self.clusters,
            labels,
        )
        if lost := lost_rounds(*logged):
            lost += (
                " Restore them, or correct the propensities. If users keep their arm, "
                "give make_log their `keys`."
            )
            if lost_rounds(*logged, risk=1e-6):
                raise ValueError(lost)
            warn(f"{lost} Chance alone does this to about one log in 300.")

    def clipped(self, clip: float | None) -> Array:
        return self.weights if clip is None else np.minimum(self.weights, clip)

    def unseen(self, confidence: float) -> float:
        """Return the share of choices that the log says nothing of, over all slots.

        That is of the arms that it lacks, or what the mean weight plainly lacks of 1.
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
        """Return each slot's expected reward for every action, if it is needed."""
        if method == "dm" and len(self.slots) > 1:
            raise ValueError("The method 'dm' is not for slates. Use 'dr' or 'snips'.")
        if method in ("ips", "snips"):
            return []
        table = self.slots[0].episode.table if isinstance(model, Pipeline) else features
        folds = (
            in_turn(self.clusters, self.times)
            if anytime
            else at_random(self.clusters, seed)
        )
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
    if episode.available is not None:  # a round's arms may all have been removed since
        has_choice = episode.available.sum(axis=1, keepdims=True) > 0
        episode = replace(episode, available=episode.available | ~has_choice)
    if (
        episode.arms is not None
        and len(episode.arms) == 1
        and hasattr(policy, "_on_offer")
    ):
        proba = np.ones(episode.rewards.shape)  # whether or not it can read the table
    elif episode.arms is not None:
        options = {} if episode.available is None else {"available": episode.available}
        proba = np.asarray(policy.select_proba(table, **options))
    else:
        offered = (
            np.ones(episode.index.shape, bool)
            if episode.available is None
            else episode.available
        )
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
