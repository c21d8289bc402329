"""Choosing several candidates to try at once."""

from __future__ import annotations

import numpy as np

from .._learner import pick
from .._utils.parameters import check_integer
from .._utils.typing import Array, Data
from ..rules._ucb import UCB
from ._base_policy import BasePolicy


class SideBySide(BasePolicy):
    """For policies whose model can tell what a reward would teach, before it comes."""

    def select_batch(self, Z: Data, size: int) -> Array:
        """Choose distinct candidates to try side by side. This works before any data.

        Each has the highest upper confidence bound if the earlier ones are taken to
        have been observed: their means stay, and the doubt near them shrinks (GP-BUCB;
        Desautels et al. 2014). So the batch spreads, where `top_k` would take the
        neighbours of one best point. Whatever the policy's rule and `epsilon`, only
        ties are left to chance; before any data, `AutoPolicy` has nothing but ties.

        Parameters
        ----------
        Z : array-like of shape (n_candidates, n_features)
            A row for each candidate.
        size : int
            How many to choose.

        Returns
        -------
        choices : ndarray of shape (size,)
            Their positions in `Z`, in the order in which they were chosen.
        """
        X, size = self._rows(Z), check_integer(size, "size")
        if size > len(X):
            raise ValueError(f"size={size}, but there are only {len(X)} candidates.")
        learner, is_left = self._learner(X.shape[1]), np.ones((1, len(X)), dtype=bool)
        model, rule = learner.model, UCB(learner.rule.beta)  # type: ignore[attr-defined]
        mean, unit = model.mean(X, [0]).T, model.units[1]
        chosen: list[int] = []
        for uniform in self._uniforms((size, 1)):
            model = model.fantasise(X[chosen[-1:]])
            std = model.predict(X, [0])[1].T * (unit / model.units[1])
            proba = rule.probabilities(learner.belief(mean, std, is_left))
            chosen.append(pick(proba, uniform).item())
            is_left[0, chosen[-1]] = False
        return np.array(chosen, dtype=np.intp)
