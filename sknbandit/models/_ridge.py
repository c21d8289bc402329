"""The linear model, which estimates its noise without keeping any row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg

from .._utils.linalg import inner
from .._utils.typing import Array
from ._base import Feedback
from ._process import GaussianProcess
from ._regression import N_TARGETS


@dataclass
class LinearProcess(GaussianProcess):
    """A `LinearBlock` for each arm. Their factors are sufficient statistics."""

    #: The weighted sum of the squared rewards, if `scale` keeps no moments of them.
    squares: float = 0.0

    @property
    def rate(self) -> float:
        return 1.0 if self.decay is None else self.decay.rate

    def _draft(self) -> Self:
        draft = super()._draft()
        draft.squares = self.squares
        return draft

    def _condition(self, feedback: Feedback) -> None:
        super()._condition(feedback)
        if self.estimator is not None and not self.scale.normalize:
            y, ages = feedback.y, np.arange(len(feedback.y))[::-1]
            added = float(np.sum(self.rate**ages * feedback.weights * y * y))
            self.squares = self.rate ** len(y) * self.squares + added

    def _keep_up(self) -> None:
        estimator, self.estimator = self.estimator, None
        super()._keep_up()  # the decay alone
        if estimator is not None and estimator.is_due(self.n_rows):
            estimator = estimator.estimate(self.n_rows, self.scale, self._evidence)
            self._set_sigma(estimator.ratio)
        self.estimator = estimator

    def _evidence(self, ratios: Array) -> tuple[Array, Array, float]:
        """Return the `Evidence` of all the rows, by Woodbury's identity.

        With ``R = U S V'`` the triangle of an arm's features, and `c` the rewards'
        column beside it, ``Z'Z = sigma² V (S² - 1) V'`` and ``Z'y = sigma² V S U' c``.
        """
        n, growth, gain = float(self.n_rows), 1.0, 1.0
        if self.decay is not None:
            # Rows that fade are worth `n` whole ones (Kish), with weights of mean 1.
            rate, left = self.rate, self.rate**self.n_rows
            n = (1 + rate) * (1 - left) / ((1 - rate) * (1 + left))
            growth = rate ** -(self.n_rows % self.decay.period)
            gain = (1 + rate) / (1 + left) / growth
        total = self.scale.weight if self.scale.normalize else growth * self.squares
        variance = gain * self.sigma**2
        misfit, log_det = gain * total, n * np.log(ratios[:, 0] ** 2)
        blocks: Any = self.blocks.values()
        for block in blocks:
            d = len(block.factor) - N_TARGETS
            U, S2 = _spectrum(block.factor[:d, :d].T)
            reward, one, _ = block.factor[d:, :d]
            fits = ((reward - self.scale.mean * one) / self.scale.unit).dot(U)
            shrinkage = S2 - 1 + ratios**2 / variance
            misfit = misfit - variance * (fits**2 * S2 / shrinkage).sum(axis=1)
            log_det += np.log(shrinkage * variance / ratios**2).sum(axis=1)
        return np.maximum(misfit, 0.0) / ratios[:, 0] ** 2, log_det, n


def _spectrum(R: Array) -> tuple[Array, Array]:
    """Return `U` and ``S²``, which the prior keeps from falling below 1."""
    if np.linalg.norm(R) < 1e4:  # squaring is faster, and loses little beside that 1
        squares, U = linalg.eigh(inner(R, R), driver="evd" if len(R) > 1 else "ev")
        return U, np.maximum(squares, 1.0)
    U, S, _ = linalg.svd(R)
    return U, np.maximum(S, 1.0) ** 2
