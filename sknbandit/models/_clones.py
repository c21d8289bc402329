"""Arms for a policy that is known only by its public methods."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from .._utils.typing import Array
from ._base import Feedback, Model, rows_by_arm
from ._sklearn import weight_options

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
            clone = self.clones.get(arm, self.prior)
            if arm in self.clones:
                mean[:, k] = clone.predict(X)
            if hasattr(clone, "acquisition"):
                # The rows are rounds, but our policies would take them for one round.
                asks = "n_arms" in inspect.signature(clone.acquisition).parameters
                options = {"n_arms": len(arms)} if asks else {}
                try:
                    bonus[:, k] = clone.acquisition(X, **options) - mean[:, k]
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
