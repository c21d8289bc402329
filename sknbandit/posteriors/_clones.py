"""Arms for an estimator that is known only by its public methods."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import has_fit_parameter

from .._typing import Array
from ._grouping import rows_by_arm
from ._scale import RewardScale

# The bonus of an arm that cannot be judged before it has been tried.
_UNTRIED = 1e150


@dataclass
class ClonesPosterior:
    """One clone for each arm. In place of a std, it gives the clone's own bonus.

    That is `acquisition` less `predict`, or 0 for a regressor without the former.
    """

    prior: Any
    clones: dict[int, Any] = field(default_factory=dict)
    n_rows: int = 0

    @property
    def scale(self) -> RewardScale:
        return RewardScale(normalize=False)

    @property
    def sigma(self) -> float:
        """Unknown: the clones need not have one, or the same."""
        return np.nan

    @property
    def information_gain(self) -> float:
        return sum(
            getattr(c, "information_gain_", np.nan) for c in self.clones.values()
        )

    def moments(self, X: Array, arms: Sequence[int]) -> tuple[Array, Array]:
        mean, bonus = np.zeros((2, len(X), len(arms)))
        for k, arm in enumerate(arms):
            clone = self.clones.get(arm, self.prior)
            if arm in self.clones:
                mean[:, k] = clone.predict(X)
            if hasattr(clone, "acquisition"):
                try:
                    bonus[:, k] = clone.acquisition(X) - mean[:, k]
                except NotFittedError:
                    bonus[:, k] = _UNTRIED
            elif arm not in self.clones:
                bonus[:, k] = _UNTRIED
        return mean, bonus

    def update(
        self, X: Array, arms: Array, y: Array, weights: Array
    ) -> ClonesPosterior:
        clones = dict(self.clones)
        weighted = (weights != 1).any()
        if weighted and not has_fit_parameter(self.prior, "sample_weight"):
            raise ValueError(f"{self.prior!r} takes no sample_weight. Leave it out.")
        for arm, i in rows_by_arm(arms):
            clones[arm] = copy.deepcopy(clones.get(arm, self.prior))
            extra = {"sample_weight": weights[i]} if weighted else {}
            clones[arm].partial_fit(X[i], y[i], **extra)
        return replace(self, clones=clones, n_rows=self.n_rows + len(X))
