"""The posterior of one latent function under a fixed prior.

`LatentPosterior` does the linear algebra for Gaussian observations, and
`CategoryEffects` adds intercepts for rare categories. `LatentProcess` joins them with a
likelihood: it predicts, and learns rewards between refits.

The posterior is found by block elimination, in three stages: each arm's Nystroem
residual, each arm's own weights, and the shared weights. A stage regresses the whole
design, features and target alike, on its own part, and passes on what is left
(Rasmussen and Williams 2006, 2.7). To predict, a row with a target of 0 goes through
the same stages, and ends with minus its mean as its target.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.linalg import blas, lapack

from ..._utils.growing import append
from ..._utils.linalg import (
    CholeskyFactor,
    add_rows,
    batches,
    cholesky,
    inner,
    product,
    square_root,
    squared_norms,
    whiten,
)
from ..._utils.typing import Array
from .._base import rows_by_arm
from ._features import LINEAR, EmbeddedRows
from ._history import ARM, CONTEXT, REWARD, SLOT, TIME, WEIGHT
from ._likelihoods import Gaussian, sites
from ._prior import EVERYWHERE, OWN, LatentPrior

Groups = Collection[tuple[int, Array | slice]]  # each arm, with its rows

# An arm's rewards since the refit are a surprise if the log likelihood ratio of their
# own mean to the predicted one exceeds this plus the log of the number of arms.
SURPRISE = 4.0
# It is a surprise, too, if this many rows differ in a column that had been constant.
N_CHANGED = 5
# Rows are predicted and learned in batches of this size.
_ROWS = 1024


@dataclass(slots=True)
class ExactResidual:
    """The rows of one arm on which its Nystroem residual is conditioned exactly."""

    whitened: EmbeddedRows  # its design is ``L^-1 roots design``
    roots: Array  # the square roots of the rows' precisions
    factor: CholeskyFactor  # L, with L L' = I + roots K roots


def exact_factor(covariance: Array, roots: Array) -> Array:
    """Return the Cholesky factor of ``I + roots covariance roots``, in place."""
    covariance *= roots
    covariance *= roots[:, None]
    return cholesky(covariance, 1.0)


class StagedRows(NamedTuple):
    """Some rows after the first two stages: an arm's residual, and its own weights."""

    rows: EmbeddedRows
    on_exact: Array  # their whitened covariance with the rows of the `ExactResidual`
    between: Array  # the design after the first stage
    left: Array  # and after the second
    residual_variance: Array
    own_variance: Array


@dataclass
class LatentPosterior:
    """Immutable posterior of one latent function, given Gaussian observations.

    Given the shared weights, an arm's own weights have the covariance ``D - D Q'Q D``,
    where `D` is their prior covariance and `Q` is ``own[arm]``.
    """

    prior: LatentPrior
    directions: Array | None  # each arm's embedded features
    #: The Cholesky factor of the precision of the shared weights, each in units of its
    #: prior std. One more row holds the whitened target.
    factor: Array
    own: dict[int, Array]
    own_gain: float  # the information gain of the first two stages
    exact: dict[int, ExactResidual] = field(default_factory=dict)

    def __post_init__(self) -> None:
        target = self.factor[-1:, :-1].copy()
        #: The mean of the shared weights, each over its prior std.
        self.weights = whiten(self.factor[:-1], target, transposed=True)[0]

    @classmethod
    def of(
        cls, prior: LatentPrior, directions: Array | None, designs: dict[int, Array]
    ) -> LatentPosterior:
        """Condition the weights on a design for each arm, with a noise of 1."""
        own, gain, p, c = {}, 0.0, prior.width, prior.n_crossed
        common, strips = np.zeros((p, p)), []
        for arm, design in designs.items():
            rows = compressed(design)
            own[arm], more = _own_rows(prior.own(arm), rows, rows)
            squares = product(own[arm].T, own[arm])
            common, gain = common + squares, gain + more
            if directions is not None:
                strips.append(squares[:c].ravel().copy())
        if directions is not None:
            u, k, T = directions[list(designs)], directions.shape[1], np.array(strips)
            beside = product(u.T, T).reshape(k * c, p)
            pairs = (u[:, :, None] * u[:, None]).reshape(len(u), -1)
            corner = product(pairs.T, T.reshape(-1, c, p)[..., :c].reshape(len(u), -1))
            corner = corner.reshape(k, k, c, c).transpose(0, 2, 1, 3).reshape(k * c, -1)
            common = np.block([[corner, beside], [beside.T, common]])
        stds = np.append(prior.shared, 1.0)
        precision = common * stds * stds[:, None] + np.eye(len(stds))
        precision[-1, -1] *= 2  # nothing depends on it, and it must stay positive
        return cls(prior, directions, cholesky(precision), own, gain)

    @property
    def information_gain(self) -> float:
        return self.own_gain + float(np.log(np.abs(self.factor.diagonal()[:-1])).sum())

    def shared_weights(self, arms: Sequence[int]) -> Array:
        """Return, by arm, the weights that map `StagedRows.left` to the mean."""
        prior, weights = self.prior, self.weights * self.prior.shared
        result = np.empty((len(arms), p := prior.width))
        result[:, :-1], result[:, -1] = weights[1 - p :], -1.0
        if self.directions is not None:
            crossed = weights[: 1 - p].reshape(-1, prior.n_crossed)
            result[:, : prior.n_crossed] += self.directions[list(arms)].dot(crossed)
        return result

    def arm_weights(self, arms: Sequence[int]) -> Array:
        """Return, by arm, the weights that map `StagedRows.between` to the mean."""
        weights = self.shared_weights(arms)
        for row, arm in zip(weights, arms, strict=True):
            if (Q := self.own.get(arm)) is not None:
                row -= self.prior.own(arm) * Q.dot(row).dot(Q)
        return weights

    def fitted(self, design: Array, groups: Groups) -> Array:
        """Return each row's latent mean, without the Nystroem residual's share."""
        means, weights = np.empty(len(design)), self.arm_weights([a for a, _ in groups])
        for (_, i), own in zip(groups, weights, strict=True):
            means[i] = np.einsum("ij,j->i", design[i], own)
        return means

    def shared_design(self, arm: int, design: Array) -> Array:
        """Return the features of the shared weights, with the target as last column."""
        if self.directions is not None:
            u, leading = self.directions[arm], design[:, : self.prior.n_crossed]
            crossed = (u[:, None] * leading[:, None]).reshape(len(design), -1)
            design = np.hstack([crossed, design])
        return design * np.append(self.prior.shared, 1.0)

    def on_shared(self, arm: int, left: Array) -> Array:
        """Return `R`, where ``R R'`` is the covariance due to the shared weights."""
        design = np.ascontiguousarray(self.shared_design(arm, left)[:, :-1])
        return whiten(self.factor[:-1], design)

    def shared_covariance(self, n: int) -> Array:
        """Return the covariance of the first `n` shared weights, given the others."""
        root = lapack.dtrtri(self.factor[:n, :n].T)[0] * self.prior.shared[:n, None]
        root = np.ascontiguousarray(root)
        return inner(root, root)

    def crossed_covariances(self, arms: Sequence[int], covariance: Array) -> Array:
        """Return the covariance of ``u_a W`` for each arm, from that of `W`."""
        assert self.directions is not None
        u, c = self.directions[list(arms)], self.prior.n_crossed
        k = u.shape[1]
        by_pair = covariance.reshape(k, c, k, c).transpose(0, 2, 1, 3)
        pairs = (u[:, :, None] * u[:, None]).reshape(len(u), -1)
        return product(pairs, by_pair.reshape(k * k, c * c)).reshape(len(u), c, c)

    def stages(self, arm: int, rows: EmbeddedRows) -> StagedRows:
        """Pass rows through an arm's residual and its own weights."""
        prior, between = self.prior, rows.design
        variance, V = prior.residual_variance(rows), np.zeros((len(rows), 0))
        if (exact := self.exact.get(arm)) is not None:
            known, gram = exact.whitened, prior.basis.residual_gram
            K = gram(rows, known) if len(rows) < 32 else gram(known, rows).T
            K *= prior.residual_scale * exact.roots
            V = exact.factor.whiten(K)
            between = between - product(V, known.design)
            variance = np.maximum(variance - squared_norms(V), 0.0)
        left, own_variance = self.own_stage(arm, between)
        return StagedRows(rows, V, between, left, variance, own_variance)

    def own_stage(self, arm: int, design: Array) -> tuple[Array, Array]:
        """Return a design after an arm's own weights, and the variance due to them."""
        scaled, left = design * self.prior.own(arm), design
        if (Q := self.own.get(arm)) is not None:
            left = design - product(inner(scaled, Q), Q)
        return left, np.maximum(np.einsum("ij,ij->i", scaled, left), 0.0)

    def extended(
        self, new: dict[int, tuple[StagedRows, Array, Array, bool]]
    ) -> LatentPosterior:
        """Return the posterior after more observations.

        `new` has, by arm, the rows, their values and precisions, and whether to
        condition the residual on them or to count it as noise.
        """
        own, exact, gain, handed = dict(self.own), dict(self.exact), self.own_gain, []
        for arm, (at, values, precisions, is_exact) in new.items():
            if is_exact:
                found = with_exact(self.prior, exact.get(arm), at, values, precisions)
                exact[arm], design, gain = found[0], found[1], gain + found[2]
            else:
                design = as_noise(at.between, at.residual_variance, values, precisions)
            left = self.own_stage(arm, rows := compressed(design))[0]
            rows, more = _own_rows(self.prior.own(arm), rows, left)
            Q = append(own[arm], rows) if arm in own else rows
            own[arm] = compressed(Q) if len(Q) > 1.25 * Q.shape[1] else Q
            handed.append(self.shared_design(arm, rows))
            gain += more
        factor = add_rows(self.factor, np.concatenate(handed))
        return LatentPosterior(self.prior, self.directions, factor, own, gain, exact)


def with_exact(
    prior: LatentPrior,
    old: ExactResidual | None,
    at: StagedRows,
    values: Array,
    precisions: Array,
) -> tuple[ExactResidual, Array, float]:
    """Condition an arm's Nystroem residual on more rows.

    Return the result, the rows' design for the next stage, and the information gain.
    """
    roots, schur = np.sqrt(precisions), at.residual_variance[:, None].copy()
    if len(roots) > 1:
        schur = prior.residual_covariance(at.rows)
        schur -= 0.0 if old is None else inner(at.on_exact, at.on_exact)
    corner = exact_factor(schur, roots)
    design = solve(corner, _observed(at.between, values, roots))
    if old is None:
        exact = ExactResidual(
            replace(at.rows, design=design), roots, CholeskyFactor.of(corner)
        )
    else:
        whitened = EmbeddedRows(
            append(old.whitened.design, design),
            old.whitened.rows.extended(at.rows.rows),
            append(old.whitened.leading, at.rows.leading),
        )
        factor = old.factor.extended(at.on_exact * roots[:, None], corner)
        exact = ExactResidual(whitened, append(old.roots, roots), factor)
    return exact, design, float(np.log(corner.diagonal()).sum())


def as_noise(design: Array, variance: Array, values: Array, precisions: Array) -> Array:
    """Return the whitened design of rows whose residual `variance` counts as noise."""
    return _observed(design, values, np.sqrt(precisions / (1 + precisions * variance)))


def _observed(design: Array, values: Array, roots: Array) -> Array:
    design = design * roots[:, None]
    design[:, -1] += values * roots
    return design


def _own_rows(own: Array, rows: Array, left: Array) -> tuple[Array, float]:
    """Return the rows that these add to an arm's `Q`, and their information gain."""
    schur = inner(rows * own, left)
    corner = cholesky(schur, 1.0 + 1e-12 * schur.diagonal())
    return solve(corner, left), float(np.log(corner.diagonal()).sum())


def solve(factor: Array, B: Array) -> Array:
    """Return ``L^-1 B``."""
    return blas.dtrsm(1.0, factor.T, B.T, side=1).T


def compressed(design: Array) -> Array:
    """Return a design with the same Gram matrix, and no more rows than columns."""
    if len(design) <= design.shape[1]:
        return design
    gram = blas.dsyrk(1.0, design.T)
    sizes = np.sqrt(gram.diagonal())
    sizes[sizes == 0] = 1.0
    upper, order, rank, _ = lapack.dpstrf(gram / sizes / sizes[:, None], tol=1e-14)
    root = np.empty((rank, len(gram)))
    root[:, order - 1] = np.triu(upper[:rank])
    return root * sizes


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
    relevance = prior.theta["relevance"][:, columns]
    shares = np.exp(relevance[: OWN + 1 : OWN] + relevance[EVERYWHERE])
    variance = prior.parts[::OWN, LINEAR].dot(shares) / prior.basis.size**2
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

    def with_arms(self, features: Array | None) -> LatentProcess:
        directions = self.prior.directions(features)
        return replace(self, posterior=replace(self.posterior, directions=directions))

    def moments(
        self, X: Array, arms: Sequence[int], now: float, *, whole: bool
    ) -> Array:
        """Return the latent's mean and variance, each (n_rows, n_arms).

        Unless it is `whole`, the variance leaves out what all arms share, and what
        their rewards cannot reduce. Neither is a reason to explore.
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
                    variance += at.residual_variance
                if whole:
                    variance += squared_norms(posterior.on_shared(arm, at.left))
                elif crossed is not None:
                    left = np.ascontiguousarray(at.left[:, :c])
                    variance += np.einsum("ij,ij->i", product(left, crossed[k]), left)
                moments[:, i, k] = inner(weights[[k]], at.left)[0], variance.clip(0)
        if prior.basis.columns.has_effects:
            self.effects.add_to(moments, prior, X, np.asarray(arms))
        return moments

    def _at_row(self, row: EmbeddedRows, arms: Sequence[int], weights: Array) -> Array:
        """Return `moments` for one row. Working in vectors halves a request's time."""
        posterior, prior, kernel = self.posterior, self.prior, self.prior.basis.kernel
        design, leading = row.design[0], row.leading[0]
        lefts, scaled = np.empty((2, len(arms), len(design)))
        residual = np.full(len(arms), prior.residual_variance(row)[0] * self.is_exact)
        for k, arm in enumerate(arms):
            between = design
            if (exact := posterior.exact.get(arm)) is not None:
                known = exact.whitened
                v = kernel.column(row.rows, known.rows) - known.leading.dot(leading)
                v = exact.factor.solve(v * exact.roots) * prior.residual_scale
                between = design - v.dot(known.design)
                residual[k] -= v.dot(v)
            scaled[k] = found = between * prior.own(arm)
            Q = posterior.own.get(arm)
            lefts[k] = between if Q is None else between - Q.dot(found).dot(Q)
        variance = np.maximum(np.einsum("ij,ij->i", scaled, lefts) + residual, 0)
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
                alpha = (-prior.residual_scale * exact.roots * alpha)[None]
                expansions.append((k, known.rows, alpha, product(alpha, known.leading)))
        for i in batches(len(X), _ROWS):
            rows = prior.basis.embed(X[i], now)
            moments[0, i] = inner(rows.design, weights)
            for k, centres, alpha, by_leading in expansions:
                whole = inner(alpha, prior.basis.kernel.gram(rows.rows, centres))
                moments[0, i, k] += (whole - inner(by_leading, rows.leading))[0]
        if prior.basis.columns.has_effects:
            self.effects.add_to(moments, prior, X, np.asarray(arms))
        return moments[0]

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

    def conditioned(self, table: Array, budget: int | None) -> LatentProcess:
        """Return the process after these rows too, under the same prior.

        Each reward's likelihood is expanded about its prediction. An arm's residual is
        conditioned on about `budget` rows at most.
        """
        process = self
        for i in batches(len(table), _ROWS):
            process = process._conditioned(table[i], budget)
        return process

    def _conditioned(self, table: Array, budget: int | None) -> LatentProcess:
        posterior, prior, likelihood = self.posterior, self.prior, self.likelihood
        X, arms = table[:, CONTEXT:], table[:, ARM].astype(np.intp)
        rows = prior.basis.embed(X, table[:, TIME], table[:, SLOT])
        groups, new, recent = rows_by_arm(arms), {}, dict(self.recent)
        shared = posterior.shared_weights([arm for arm, _ in groups])
        news, is_surprised = self.news, self.is_surprised
        if len(prior.basis.columns.still):
            news = news + prior.basis.columns.news(X)
            is_surprised = is_surprised or bool(news.max() >= N_CHANGED)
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
        """Test an arm's rewards since the refit against what was predicted for them."""
        count, found, expected = sums.tolist()
        between = self.likelihood.possible(np.array((found + 2 * expected) / 3 / count))
        gap = (found - expected) / self.likelihood.slope_and_std(between)[1]
        return bool(gap**2 / (2 * count) > SURPRISE + math.log(len(self.prior.noises)))
