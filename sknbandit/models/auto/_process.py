"""One latent function with its likelihood: it predicts, and learns between refits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator
from scipy import sparse

from ..._utils.linalg import (
    batches,
    inner,
    square_root,
    squared_norms,
)
from ..._utils.typing import Array
from ...kernels._ntk import fused
from .._base import rows_by_arm
from ._catalogue import Catalogue, outdated
from ._features import LINEAR, compiled
from ._history import ARM, CONTEXT, REWARD, SLOT, TIME, WEIGHT
from ._likelihoods import Gaussian, sites
from ._posterior import LatentPosterior
from ._prior import EVERYWHERE, OWN, LatentPrior

# An arm's rewards since the refit are a surprise if the log likelihood ratio of their
# own mean to the predicted one exceeds this plus the log of the number of arms.
SURPRISE = 4.0
# It is a surprise, too, if this many rows differ in a column that had been constant.
N_CHANGED = 5
# Rows are predicted and learned in batches of this size.
_ROWS = 1024


@dataclass(slots=True)
class CategoryEffects:
    """Immutable random intercepts, by arm, of the categories that have no indicator.

    Each is fitted to the errors of the rest of the model, under the prior that the
    weight of an indicator has. A key packs a column, a category and an arm into one
    integer.
    """

    keys: Array = field(default_factory=lambda: np.array([np.iinfo(np.int64).max]))
    #: For each key, the precision of its residuals, and their sum weighted by it.
    sums: Array = field(default_factory=lambda: np.zeros((1, 2)))

    def _at(self, keys: Array, variance: Array) -> tuple[Array, Array]:
        """Return the effects' posterior means and variances, from their prior's."""
        places = self.keys.searchsorted(keys)
        is_known = self.keys[places] == keys
        variance = variance / (1 + variance * self.sums[places, 0] * is_known)
        return variance * self.sums[places, 1] * is_known, variance

    def add_to(self, moments: Array, prior: LatentPrior, X: Array, arms: Array) -> None:
        """Add the effects to a mean and a variance, each (n_rows, n_arms), in place."""
        rows, keys, variance = _rare_categories(prior, X)
        if len(rows):
            found = self._at(keys[:, None] + arms, variance[:, None])
            np.add.at(moments.swapaxes(0, 1), rows, np.swapaxes(found, 0, 1))

    def covariance(self, prior: LatentPrior, X: Array, arm: int) -> Array:
        """Return the covariance between rows that is due to one arm's effects."""
        rows, keys, variance = _rare_categories(prior, X)
        distinct, places = np.unique(keys, return_inverse=True)
        stds = np.sqrt(self._at(keys + arm, variance)[1])
        roots = sparse.csr_matrix((stds, (rows, places)), (len(X), len(distinct)))
        return (roots @ roots.T).toarray()

    def extended(
        self,
        prior: LatentPrior,
        X: Array,
        arms: Array,
        residuals: Array,
        precisions: Array,
    ) -> CategoryEffects:
        """Return the effects after rows on which the rest made these errors."""
        rows, keys, variance = _rare_categories(prior, X)
        effects, keys = self, keys + arms[rows]
        for column in np.unique(keys >> 48):  # one pass of backfitting
            is_own, means = keys >> 48 == column, effects._at(keys, variance)[0]
            left = residuals - np.bincount(rows, means * ~is_own, len(X))
            new = np.c_[precisions, precisions * left][rows[is_own]]
            both = np.r_[effects.keys, keys[is_own]]
            every, places = np.unique(both, return_inverse=True)
            sums = np.zeros((len(every), 2))
            np.add.at(sums, places, np.vstack([effects.sums, new]))
            effects = CategoryEffects(every, sums)
        return effects


def _rare_categories(prior: LatentPrior, X: Array) -> tuple[Array, Array, Array]:
    """Return the row, the key for arm 0, and the prior variance of each effect."""
    rows, columns, codes = prior.basis.columns.rare(X)
    relevance = np.exp(prior.theta["relevance"][EVERYWHERE, columns])
    variance = prior.parts[::OWN, LINEAR].sum() * relevance / prior.basis.size**2
    return rows, columns << 48 | codes << 20, variance


@dataclass(slots=True)
class LatentProcess:
    """Immutable approximate GP posterior of one latent function, with its likelihood.

    It learns in closed form under the prior of the last refit, and watches for
    *surprises*: data so unlike its predictions that the prior should be refitted early.
    """

    likelihood: Gaussian
    posterior: LatentPosterior
    is_exact: bool  # if not, the residual is too small to learn, and counts as noise
    n_parameters: float  # the effective number of weights that set arms apart
    coreset: Array  # a table of weighted rows, which stand for those no longer kept
    past_effects: CategoryEffects  # from the rows that are no longer kept
    effects: CategoryEffects  # from all rows
    #: By arm, since the refit: sums of precisions, weighted rewards and predictions.
    recent: dict[int, Array] = field(default_factory=dict)
    news: Array | int = 0  # see `InputMap.news`
    is_surprised: bool = False

    @property
    def prior(self) -> LatentPrior:
        return self.posterior.prior

    def with_arms(self, features: Array, versions: Array) -> LatentProcess:
        """Return it for new features of the arms; see `Catalogue.updated`."""
        posterior = self.posterior.redirected(self.prior.directions(features))
        return replace(
            self, posterior=posterior, coreset=outdated(self.coreset, versions)
        )

    def moments(self, X: Array, arms: Sequence[int], now: float) -> Array:
        """Return the latent's mean and variance, each (n_rows, n_arms)."""
        posterior, moments = self.posterior, np.empty((2, len(X), len(arms)))
        weights = posterior.shared_weights(arms)
        for i in batches(len(X), _ROWS):
            rows = self.prior.basis.embed(X[i], now)
            for k, arm in enumerate(arms):
                at = posterior.stages(arm, rows)
                variance = at.own_variance + at.residual_variance
                variance += squared_norms(posterior.on_shared(arm, at.left))
                moments[:, i, k] = inner(weights[[k]], at.left)[0], variance
        return self._with_effects(moments, X, arms)

    def contrasts(
        self, X: Array, arms: Sequence[int], now: float, *, spread: bool = True
    ) -> Array:
        """Return the latent's mean, and quickly the variance that a choice goes by.

        That leaves out what all arms share, and what their rewards cannot reduce.
        Neither is a reason to explore. Without `spread`, only the mean is valid.
        """
        prior, moments = self.prior, np.zeros((2, len(X), len(arms)))
        basis, numbers = prior.basis, np.asarray(arms, dtype=np.intp)
        packed = self.posterior.packed(numbers), numbers
        residual = basis.peak if self.is_exact else 0.0, prior.residual_scale
        kernel = basis.depth, fused().half_angle_series(basis.depth)
        for i in batches(len(X), _ROWS):
            rows = basis.embed(X[i], now)
            given = rows.rows.vectors, rows.leading, rows.design, *packed
            compiled().fill_moments(
                moments[: 1 + spread, i], *given, *residual, *kernel
            )
        return self._with_effects(moments, X, arms)

    def mean(self, X: Array, arms: Sequence[int], now: float) -> Array:
        return self.contrasts(X, arms, now, spread=False)[0]

    def _with_effects(self, moments: Array, X: Array, arms: Sequence[int]) -> Array:
        if self.prior.basis.columns.has_effects:
            self.effects.add_to(moments, self.prior, X, np.asarray(arms))
        return moments

    def sample(
        self, X: Array, arms: Sequence[int], now: float, rng: Generator, n: int
    ) -> Array:
        """Return joint draws of the latent, (n, n_rows, n_arms)."""
        posterior, prior = self.posterior, self.prior
        rows, draws = prior.basis.embed(X, now), np.empty((n, len(X), len(arms)))
        shared = rng.standard_normal((n, len(prior.shared)))
        residual = prior.residual_covariance(rows)
        for k, arm in enumerate(arms):
            at = posterior.stages(arm, rows)
            covariance = inner(at.between * prior.own(arm), at.left) + residual
            covariance -= inner(at.on_exact, at.on_exact)
            covariance += self.effects.covariance(prior, X, arm)
            own = rng.standard_normal((n, len(X)))
            draws[..., k] = inner(own, square_root(covariance))
            draws[..., k] += inner(shared, posterior.on_shared(arm, at.left))
        return draws + self.mean(X, arms, now)

    def conditioned(
        self, table: Array, budget: int | None, catalogue: Catalogue | None = None
    ) -> LatentProcess:
        """Return the process after these rows too, under the same prior.

        Each reward's likelihood is expanded about its prediction. An arm's residual is
        conditioned on about `budget` rows at most.
        """
        process = self
        for i in batches(len(table), _ROWS):
            deviations = (
                catalogue.deviations(self.prior, table[i]) if catalogue else None
            )
            process = process._conditioned(table[i], budget, deviations)
        return process

    def _conditioned(
        self, table: Array, budget: int | None, deviations: Array | None
    ) -> LatentProcess:
        posterior, prior, likelihood = self.posterior, self.prior, self.likelihood
        X, arms = table[:, CONTEXT:], table[:, ARM].astype(np.intp)
        rows = prior.basis.embed(X, table[:, TIME], table[:, SLOT])
        groups, new, recent = rows_by_arm(arms), {}, dict(self.recent)
        shared = posterior.shared_weights([arm for arm, _ in groups])
        offsets = np.zeros(len(X))
        if deviations is not None:
            offsets = posterior.effect(deviations, rows.design)
        news, is_surprised = self.news, self.is_surprised
        if len(prior.basis.columns.still):
            news = news + prior.basis.columns.news(X)
            is_surprised = is_surprised or bool(news.max() >= N_CHANGED)
        for (arm, i), weights in zip(groups, shared, strict=True):
            at, y = posterior.stages(arm, rows[i]), table[i, REWARD]
            latent = at.left.dot(weights) + offsets[i]
            values, precisions = sites(likelihood, y, latent)
            values = latent + likelihood.damped(values - latent) - offsets[i]
            counts = table[i, WEIGHT] / prior.noise(arm)
            precisions *= counts
            exact = posterior.exact.get(arm)
            n_exact = len(y) + (0 if exact is None else len(exact.roots))
            is_exact = self.is_exact and n_exact <= 1.25 * (budget or n_exact)
            new[arm] = at, values, precisions, is_exact

            counts /= 1 + precisions * (at.residual_variance + at.own_variance)
            sums = counts.sum(), counts.dot(y), counts.dot(likelihood.mean(latent))
            recent[arm] = recent.get(arm, 0.0) + np.array(sums)
            is_surprised = is_surprised or self._is_surprise(recent[arm])
        posterior, effects = posterior.extended(new), self.effects
        if prior.basis.columns.has_effects and len(prior.basis.columns.rare(X)[0]):
            residuals, precisions = np.empty((2, len(X)))
            for arm, i in groups:
                residuals[i], precisions[i] = new[arm][1:3]
            residuals -= posterior.fitted(rows.design, groups)
            effects = effects.extended(prior, X, arms, residuals, precisions)
        parts = self.is_exact, self.n_parameters, self.coreset, self.past_effects
        lately = recent, news, is_surprised
        return LatentProcess(likelihood, posterior, *parts, effects, *lately)

    def _is_surprise(self, sums: Array) -> bool:
        """Test an arm's rewards since the refit against what was predicted for them.

        Good news about rounds that were already above average would change no choice.
        """
        count, found, expected = sums.tolist()
        if found > expected > count * self.likelihood.offset:
            return False
        between = self.likelihood.possible(np.array((found + 2 * expected) / 3 / count))
        gap = (found - expected) / self.likelihood.slope_and_std(between)[1]
        return bool(gap**2 / (2 * count) > SURPRISE + math.log(len(self.prior.noises)))
