"""All the rows that a refit has, and the posterior that they give under a prior."""

from __future__ import annotations

import functools
import math

import numpy as np

from ..._utils.typing import Array
from .._base import rows_by_arm
from ._basis import Embedded
from ._evidence import ArmFit
from ._history import ARM, CONTEXT, EXPECTED, REWARD, SLOT, WEIGHT, History
from ._posterior import Posterior, without_detail
from ._prior import N_STEPS, Prior
from ._settings import Settings

# A row's detail is learned if its variance is at least this share of the row's noise.
_FAINT = 0.002


class Table:
    """A refit's scratch copy of the history, whose `expected` rewards it improves."""

    def __init__(self, settings: Settings, history: History, n_rows: int) -> None:
        self.settings, self.history, table = settings, history, history.table
        self.X, self.y, self.slots = (
            table[:, CONTEXT:],
            table[:, REWARD],
            table[:, SLOT],
        )
        self.arms = table[:, ARM].astype(np.intp)
        self.times = np.arange(n_rows - len(table), n_rows)
        self.weights = table[:, WEIGHT] * settings.decay ** (n_rows - 1 - self.times)
        self.expected = table[:, EXPECTED].copy()
        self.groups = {a: np.arange(len(table))[i] for a, i in rows_by_arm(self.arms)}

    @property
    def n_compared(self) -> int:
        """The rows, less those of the most played arm."""
        most = max(map(len, self.groups.values())) if self.settings.has_arms else 0
        return len(self.y) - most

    @property
    def has_counts(self) -> bool:
        """Whether a typical row stands for several rewards."""
        return bool(self.history.table[:, WEIGHT].mean() > 2 * self.weight_unit)

    @functools.cached_property
    def weight_unit(self) -> float:
        """The weight that counts as one reward.

        A context that comes with several rewards has counts for weights. One that
        comes with a single reward was seen once, whatever its weight.
        """
        given = self.history.table[:, WEIGHT]
        if self.settings.sigma is not None or (given == 1).all():
            return 1.0
        keys = np.nan_to_num(np.c_[self.arms, self.X])
        _, which, n = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        is_alone = n[which.ravel()] == 1
        return float(np.where(is_alone, given, min(1.0, given.mean())).mean())

    def sites(self, prior: Prior) -> tuple[Array, Array]:
        values, precisions = prior.likelihood.sites(self.y, self.expected)
        return values, precisions * self.weights / prior.weight_unit

    def solve(
        self, prior: Prior, directions: Array | None, rows: Embedded
    ) -> tuple[Posterior, dict[int, Array]]:
        """Return the posterior, and each arm's rows that are learned in detail."""
        posterior = Posterior.empty(prior, directions)
        values, precisions = self.sites(prior)
        variance = prior.detail_variance(rows)
        signal = (variance * precisions).astype(np.float32)  # so that ties stay ties
        plain = without_detail(rows.features, variance, values, precisions)
        designs, detailed = self.history.designs(prior.likelihood, plain.shape[1]), {}
        for arm, i in self.groups.items():
            parts, rest = [designs.get(arm, plain[:0])], i
            if prior.has_detail and (n := int(np.count_nonzero(signal[i] > _FAINT))):
                order = i[::-1][np.argsort(-signal[i[::-1]], kind="stable")]
                best, rest = np.split(order, [min(n, self.settings.budget or n)])
                posterior, design = posterior.with_detail(
                    arm,
                    posterior.passage(arm, rows[best]),
                    values[best],
                    precisions[best],
                )
                parts, detailed[arm] = [*parts, design], best
            designs[arm] = np.vstack([*parts, plain[rest]])
        return posterior.with_weights(designs), detailed

    def noise(
        self,
        prior: Prior,
        rows: Embedded,
        fits: dict[int, ArmFit],
        detailed: dict[int, Array],
        n_determined: float,
    ) -> float:
        """Return the residuals' squares over the degrees of freedom that are left."""
        likelihood, (values, precisions) = prior.likelihood, self.sites(prior)
        mean = np.empty(len(values))
        for arm, i in self.groups.items():
            mean[i] = np.einsum("ij,j->i", rows.features[i], fits[arm].weights)
        signal = prior.detail_variance(rows) * precisions
        taken = signal / (1 + signal)  # by a detail that counts as noise
        mean += (values - mean) * taken
        for arm, i in detailed.items():
            mean[i] = values[i] - fits[arm].unexplained / np.sqrt(precisions[i])
            taken[i] = fits[arm].determined / len(i)
        weights = self.weights / prior.weight_unit
        residuals = (
            likelihood.held(self.y) - likelihood.reward(mean)
        ) / likelihood.scale
        share = len(weights) / (self.times[-1] + 1) if self.history.summaries else 1
        free = max(weights.sum() - taken.sum() - share * n_determined, 0)
        return max(float((np.sum(weights * residuals**2) + 0.5) / (free + 1)), 1e-6)

    def shortened(self, prior: Prior) -> History:
        """Summarise the rows beyond the capacity, less the effects of time and slot."""
        likelihood, effects = prior.likelihood, prior.effects
        n, p = len(self.y) - int(self.settings.capacity), len(prior.basis.kinds)
        rows = prior.embed(self.X[:n], self.times[:n], self.slots[:n])
        shift = float(prior.level(self.times[n]).dot(effects[:N_STEPS]))
        values, precisions = (part[:n] for part in self.sites(prior))
        values = values + shift - rows.features[:, p:-1].dot(effects)
        design = without_detail(
            np.c_[rows.features[:, :p], np.zeros(n)],
            prior.detail_variance(rows),
            likelihood.offset + likelihood.scale * values,
            precisions,
        )
        design *= math.sqrt(likelihood.noise)
        return self.history.shortened(design, self.times[:n], likelihood.scale * shift)
