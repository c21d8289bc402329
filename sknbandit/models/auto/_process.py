"""One latent function: what it predicts, and how it learns between refits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from ..._utils.linalg import batches, inner, product, square_root, squared_norms
from ..._utils.typing import Array
from .._base import rows_by_arm
from ._basis import Embedded
from ._effects import Effects
from ._history import ARM, CONTEXT, REWARD, SLOT, TIME, WEIGHT
from ._likelihoods import Gaussian, sites
from ._posterior import Posterior
from ._prior import Prior

# An arm's latest rewards are a surprise if their own mean is more likely than the
# predicted one by a factor whose log is this, beyond that of the number of arms.
SURPRISE = 4.0
# So are so many rows that differ in a column which had been constant.
NEWS = 5
# Rows are predicted, and learned, so many at a time.
_ROWS = 1024


@dataclass(slots=True)
class Process:
    """It never changes."""

    likelihood: Gaussian
    posterior: Posterior
    is_exact: bool  # if not, the remainder is too faint to learn, and counts as noise
    n_parameters: float  # that the data determine, of those that set arms apart
    summary: Array  # a table that stands for the rows which are no longer kept
    past_effects: Effects  # from those rows
    effects: Effects
    #: By arm, since the refit: a precision, and the rewards and predictions times it.
    recent: dict[int, Array] = field(default_factory=dict)
    news: Array | int = 0  # see `Columns.news`
    is_surprised: bool = False

    @property
    def prior(self) -> Prior:
        return self.posterior.prior

    def with_arms(self, features: Array | None) -> Process:
        directions = self.prior.directions(features)
        return replace(self, posterior=replace(self.posterior, directions=directions))

    def moments(
        self, X: Array, arms: Sequence[int], now: float, *, whole: bool
    ) -> Array:
        """Return the latent's mean and variance, each (n_rows, n_arms).

        Unless it is `whole`, that is the variance that sets the arms apart, and that
        their rewards can lessen.
        """
        posterior, prior = self.posterior, self.prior
        moments, c = np.empty((2, len(X), len(arms))), prior.n_crossed
        weights, crossed = posterior.shared_weights(arms), None
        if posterior.directions is not None and not whole:
            covariance = posterior.shared_covariance(posterior.directions.shape[1] * c)
            crossed = posterior.crossed_covariances(arms, covariance)
        for i in batches(len(X), _ROWS):
            rows = prior.basis.embed(X[i], now)
            if len(rows) == 1 and not whole and crossed is None:
                moments[:, i.start] = self._at_row(rows, arms, weights)
                continue
            for k, arm in enumerate(arms):
                at = posterior.stages(arm, rows)
                variance = at.own_variance
                if whole or self.is_exact:
                    variance += at.remainder_variance
                if whole:
                    variance += squared_norms(posterior.on_shared(arm, at.left))
                elif crossed is not None:
                    left = np.ascontiguousarray(at.left[:, :c])
                    variance += np.einsum("ij,ij->i", product(left, crossed[k]), left)
                moments[:, i, k] = inner(weights[[k]], at.left)[0], variance.clip(0)
        if len(prior.basis.columns.categorical):
            self.effects.add_to(moments, prior, X, np.asarray(arms))
        return moments

    def _at_row(self, row: Embedded, arms: Sequence[int], weights: Array) -> Array:
        """Do `Posterior.stages` in vectors, which halves the time of a live round."""
        posterior, prior, kernel = self.posterior, self.prior, self.prior.basis.kernel
        design, leading = row.design[0], row.leading[0]
        lefts, scaled = np.empty((2, len(arms), len(design)))
        remainders = np.full(
            len(arms), prior.remainder_variance(row)[0] * self.is_exact
        )
        for k, arm in enumerate(arms):
            between = design
            if (exact := posterior.exact.get(arm)) is not None:
                known = exact.whitened
                v = kernel.column(row.rows, known.rows) - known.leading.dot(leading)
                v = exact.factor.solve(v * exact.roots) * prior.remainder
                between = design - v.dot(known.design)
                remainders[k] -= v.dot(v)
            scaled[k] = found = between * prior.own(arm)
            Q = posterior.own.get(arm)
            lefts[k] = between if Q is None else between - Q.dot(found).dot(Q)
        variance = np.maximum(np.einsum("ij,ij->i", scaled, lefts) + remainders, 0)
        return np.array([np.einsum("ij,ij->i", weights, lefts), variance])

    def mean(self, X: Array, arms: Sequence[int], now: float) -> Array:
        """Return the latent's mean alone, which needs no solve for each row."""
        posterior, prior = self.posterior, self.prior
        weights, moments = posterior.arm_weights(arms), np.zeros((2, len(X), len(arms)))
        expansions = []
        for k, arm in enumerate(arms):
            if (exact := posterior.exact.get(arm)) is not None:
                known = exact.whitened
                alpha = exact.factor.weights(inner(weights[[k]], known.design)[0])
                alpha = (-prior.remainder * exact.roots * alpha)[None]
                expansions.append((k, known.rows, alpha, product(alpha, known.leading)))
        for i in batches(len(X), _ROWS):
            rows = prior.basis.embed(X[i], now)
            moments[0, i] = inner(rows.design, weights)
            for k, centres, alpha, by_leading in expansions:
                whole = inner(alpha, prior.basis.kernel.gram(rows.rows, centres))
                moments[0, i, k] += (whole - inner(by_leading, rows.leading))[0]
        if len(prior.basis.columns.categorical):
            self.effects.add_to(moments, prior, X, np.asarray(arms))
        return moments[0]

    def sample(
        self, X: Array, arms: Sequence[int], now: float, rng: Generator, n: int
    ) -> Array:
        """Return joint draws of the latent, (n, n_rows, n_arms)."""
        posterior, prior = self.posterior, self.prior
        rows, draws = prior.basis.embed(X, now), np.empty((n, len(X), len(arms)))
        shared = rng.standard_normal((n, len(prior.shared)))
        remainder = prior.remainder_covariance(rows)
        for k, arm in enumerate(arms):
            at = posterior.stages(arm, rows)
            covariance = inner(at.between * prior.own(arm), at.left) + remainder
            covariance -= inner(at.on_exact, at.on_exact)
            covariance += self.effects.covariance(prior, X, arm)
            own = rng.standard_normal((n, len(X)))
            draws[..., k] = inner(own, square_root(covariance))
            draws[..., k] += inner(shared, posterior.on_shared(arm, at.left))
        return draws + self.mean(X, arms, now)

    def conditioned(self, table: Array, budget: int | None) -> Process:
        """Return it after these rows too, under the same prior.

        Each reward's likelihood is expanded about its prediction.
        """
        process = self
        for i in batches(len(table), _ROWS):
            process = process._conditioned(table[i], budget)
        return process

    def _conditioned(self, table: Array, budget: int | None) -> Process:
        posterior, prior, likelihood = self.posterior, self.prior, self.likelihood
        X, arms = table[:, CONTEXT:], table[:, ARM].astype(np.intp)
        rows = prior.basis.embed(X, table[:, TIME], table[:, SLOT])
        groups, new, recent = rows_by_arm(arms), {}, dict(self.recent)
        shared = posterior.shared_weights([arm for arm, _ in groups])
        news, is_surprised = self.news, self.is_surprised
        if len(prior.basis.columns.still):
            news = news + prior.basis.columns.news(X)
            is_surprised = is_surprised or bool(news.max() >= NEWS)
        for (arm, i), weights in zip(groups, shared, strict=True):
            at, y = posterior.stages(arm, rows[i]), table[i, REWARD]
            latent = at.left.dot(weights)
            values, precisions = sites(likelihood, y, latent)
            values = latent + likelihood.damped(values - latent)
            counts = table[i, WEIGHT] / prior.noise(arm)
            precisions *= counts
            exact = posterior.exact.get(arm)
            n_exact = len(y) + (0 if exact is None else len(exact.roots))
            is_exact = self.is_exact and n_exact <= 1.25 * (budget or n_exact)
            new[arm] = at, values, precisions, is_exact

            counts /= 1 + precisions * (at.remainder_variance + at.own_variance)
            sums = counts.sum(), counts.dot(y), counts.dot(likelihood.mean(latent))
            recent[arm] = recent.get(arm, 0.0) + np.array(sums)
            is_surprised = is_surprised or self._is_surprise(recent[arm])
        posterior, effects = posterior.extended(new), self.effects
        if len(prior.basis.columns.categorical) and len(prior.basis.columns.rare(X)[0]):
            residuals, precisions = np.empty((2, len(X)))
            for arm, i in groups:
                residuals[i], precisions[i] = new[arm][1:3]
            residuals -= posterior.fitted(rows.design, groups)
            effects = effects.extended(prior, X, arms, residuals, precisions)
        parts = self.is_exact, self.n_parameters, self.summary, self.past_effects
        lately = recent, news, is_surprised
        return Process(likelihood, posterior, *parts, effects, *lately)

    def _is_surprise(self, sums: Array) -> bool:
        count, found, expected = sums.tolist()
        between = self.likelihood.possible(np.array((found + 2 * expected) / 3 / count))
        gap = (found - expected) / self.likelihood.slope_and_std(between)[1]
        return bool(gap**2 / (2 * count) > SURPRISE + math.log(len(self.prior.noises)))
