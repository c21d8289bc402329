"""Arms for a policy that is known only by its public methods."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError

from .._utils.parameters import check_number
from .._utils.random import seeded_copy
from .._utils.typing import Array
from ..models import Feedback, Model, rows_by_arm, weight_options
from ..rules import UCB
from ._base import Problem
from ._base_policy import BasePolicy
from ._snapshot import snapshot

# The bonus of an arm that cannot be judged before it has been tried.
_UNTRIED = 1e150


@dataclass
class Clones(Model):
    """One clone for each arm. In place of a std, it gives the clone's own bonus.

    That is `acquisition` less `predict`, or 0 for a regressor without the former.
    """

    prior: Any
    clones: dict[int, Any] = field(default_factory=dict)
    n_rows: int = 0

    @property
    def information_gain(self) -> float:
        return sum(
            getattr(c, "information_gain_", np.nan) for c in self.clones.values()
        )

    def predict(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        mean, bonus = np.zeros((2, len(X), len(arms)))
        for k, arm in enumerate(arms):
            own = self.clones.get(arm, self.prior)
            if arm in self.clones:
                mean[:, k] = own.predict(X)
            if hasattr(own, "acquisition"):
                # The rows are rounds, but our policies would take them for one round.
                asks = "n_arms" in inspect.signature(own.acquisition).parameters
                options = {"n_arms": len(arms)} if asks else {}
                try:
                    bonus[:, k] = own.acquisition(X, **options) - mean[:, k]
                except NotFittedError:
                    bonus[:, k] = _UNTRIED
            elif arm not in self.clones:
                bonus[:, k] = _UNTRIED
        return mean, bonus

    def compare_some(
        self, X: Array, arms: Sequence[int], wanted: Array
    ) -> tuple[Array, Array]:
        return self.compare(X, arms)  # a bonus may depend on the number of arms

    def learn(self, feedback: Feedback) -> Self:
        X, arms, y, weights = feedback[:4]
        clones = dict(self.clones)
        for arm, i in rows_by_arm(arms):
            clones[arm] = copy.deepcopy(clones.get(arm, self.prior))
            clones[arm].partial_fit(
                X[i], y[i], **weight_options(self.prior, weights[i])
            )
            feedback.progress(len(y[i]))
        return replace(self, clones=clones, n_rows=self.n_rows + len(X))


class OneClonePerArm(BasePolicy):
    """Takes the arm whose clone has the highest `acquisition`, or else `predict`."""

    def __init__(self, policy: Any) -> None:
        if isinstance(policy, BaseEstimator) and is_classifier(policy):
            raise TypeError(
                f"policy must be a regressor; {type(policy).__name__} is a classifier. "
                "For rewards of 0 and 1, give Policy(classifier)."
            )
        if hasattr(policy, "select") and not hasattr(policy, "predict"):
            raise TypeError(
                f"policy must have predict, by which arms are compared; "
                f"{type(policy).__name__} has none. If its select chooses an arm for "
                "each context, give it an `arms` attribute and use it without an "
                "ArmBandit."
            )
        usable = hasattr(policy, "partial_fit") and hasattr(policy, "predict")
        if not usable or isinstance(policy, type) or hasattr(policy, "arms"):
            raise TypeError(
                "policy must be a policy such as NTKUCB(), or a regressor with "
                f"partial_fit and predict; got {policy!r}. Any other sklearn model "
                "goes into Policy(estimator)."
            )
        self.policy = policy
        self._crosses = getattr(policy, "_crosses", False)

    def _make_model(self, problem: Problem) -> Model:
        return Clones(seeded_copy(clone(self.policy, safe=False), problem.seed()))

    def _make_rule(self) -> UCB:
        return UCB(1.0)

    def _epsilon(self) -> float:
        # That of a mere regressor, SGDRegressor for one, means something else.
        chooses = hasattr(self.policy, "select")
        epsilon = getattr(self.policy, "epsilon", 0.0) if chooses else 0.0
        return check_number(epsilon, "epsilon", high=1.0)

    def _settings(self) -> dict[str, Any]:
        return {"policy": snapshot(self.policy)}
