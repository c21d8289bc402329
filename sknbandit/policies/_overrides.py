"""Honouring a subclass that overrides a public method.

`select` draws from an overridden `select_proba`, and both take the highest of an
overridden `acquisition`. No fast path stands in for any of them.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._learner import Learner
from .._utils.typing import Array
from ..models import Feedback, Model, rows_by_arm
from ..rules import UCB, Belief

#: The methods that decide what a player does.
PLAY = "select", "select_proba", "acquisition", "partial_fit"


def overrides(estimator: Any, base: type, *names: str) -> bool:
    """Tell whether the estimator's class has replaced any of these methods."""
    if type(estimator).__module__.startswith("sknbandit."):  # this runs in each round
        return False
    for kind in type(estimator).__mro__:
        if kind is base or not vars(kind).keys().isdisjoint(names):
            return kind is not base
    return False


def refusal(estimator: Any, methods: str, place: str) -> TypeError:
    return TypeError(
        f"{type(estimator).__name__} overrides {methods}, which {place} would not "
        "call. Write the choice as a rule, and use Policy(estimator, rule=...)."
    )


@dataclass(slots=True)
class _Scores(Model):
    """The answer of an override: a number for each action."""

    scores: Any
    n_rows: int = 0

    def predict(self, X: Array, arms: Sequence[int]) -> tuple[Array, None]:
        return np.reshape(self.scores, (len(X), len(arms))).astype(float), None

    def compare_some(
        self, X: Array, arms: Sequence[int], wanted: Array
    ) -> tuple[Array, Any]:
        return self.compare(X, arms)

    def learn(self, feedback: Feedback) -> Self:
        return self


class _InProportion:
    def probabilities(self, belief: Belief) -> Array:
        weights = belief.mean * belief.available
        weights = np.where(
            weights.any(axis=1, keepdims=True), weights, belief.available
        )
        return weights / weights.sum(axis=1, keepdims=True)


def by_scores(learner: Learner, scores: Any) -> Learner:
    """Return a learner that takes the highest of these."""
    return Learner(_Scores(scores), UCB(0.0), learner.epsilon, learner.uniforms)


def by_probabilities(learner: Learner, proba: Any) -> Learner:
    """Return a learner that draws from these."""
    return Learner(_Scores(proba), _InProportion(), 0.0, learner.uniforms)


def _overhear(policy: Any, heard: list[Feedback], feedback: Feedback) -> Model:
    heard.append(feedback)
    return type(policy)._learn(policy, feedback)


def through_partial_fit(
    policy: Any, copies: dict[int, Any], feedback: Feedback
) -> tuple[dict[int, Any], Feedback]:
    """Give each arm's rows to its copy of a policy that overrides `partial_fit`.

    Return the copies, and the rows that they passed on to their base class.
    """
    copies, passed, places = dict(copies), [], []
    for arm, i in rows_by_arm(feedback.arms):
        twin = copies[arm] = copy.deepcopy(copies.get(arm, policy))
        own = feedback.take(i)
        heard: list[Feedback] = []
        twin._learn = functools.partial(_overhear, twin, heard)
        extra = {} if (own.weights == 1).all() else {"sample_weight": own.weights}
        twin.partial_fit(own.X, own.y, **extra)
        del twin._learn
        passed += [rows._replace(arms=rows.arms + arm) for rows in heard]
        n_heard = sum(len(rows.y) for rows in heard)
        places.append(np.resize(np.arange(len(feedback.y))[i], n_heard))
    if not passed:
        return copies, feedback.take(slice(0))
    X, arms, y, weights = map(
        np.concatenate, zip(*(p[:4] for p in passed), strict=True)
    )
    order = np.argsort(np.concatenate(places), kind="stable")
    return copies, Feedback(X, arms, y, weights, feedback.complete).take(order)
