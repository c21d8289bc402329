"""The posterior of one latent function under a fixed prior, for Gaussian observations.

It is found by block elimination, in three stages: each arm's Nystroem
residual, each arm's own weights, and the shared weights. A stage regresses the whole
design, features and target alike, on its own part, and passes on what is left
(Rasmussen and Williams 2006, 2.7). To predict, a row with a target of 0 goes through
the same stages, and ends with minus its mean as its target.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from ..._utils.growing import append
from ..._utils.linalg import (
    CholeskyFactor,
    add_rows,
    cholesky,
    inner,
    product,
    squared_norms,
    whiten,
)
from ..._utils.typing import Array
from ._features import EmbeddedRows, compiled
from ._prior import LatentPrior

Groups = Collection[tuple[int, Array | slice]]  # each arm, with its rows
_EMPTY, _NO_ROWS = np.zeros(0), np.zeros((0, 0))


@dataclass(slots=True)
class ExactResidual:
    """The rows of one arm on which its Nystroem residual is conditioned exactly."""

    whitened: EmbeddedRows  # its design is ``L^-1 roots design``
    roots: Array  # the square roots of the rows' precisions
    factor: CholeskyFactor  # L, with L L' = I + roots K roots
    design: Array  # before it was whitened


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
        self._packed: tuple[Any, Array] = None, np.zeros(0, dtype=bool)

    def packed(self, arms: Array) -> Any:
        """Return the form for serving: a compiled list, in which these arms are filled.

        Each arm is packed when it is first asked for.
        """
        places, is_packed = self._packed
        if (last := max(arms.tolist())) >= len(is_packed):
            n = max(last + 1, len(self.prior.owns), 2 * len(is_packed))
            places = compiled().repeated(n, self._pack(-1, _EMPTY, _NO_ROWS))
            self._packed = places, (is_packed := np.zeros(n, dtype=bool))
        if new := arms[~is_packed[arms]].tolist():
            crossed = np.zeros((len(new), 0, 0))
            if self.directions is not None:
                crossed = self.crossed_covariances(new, self._crossed_covariance)
            for arm, *shared in zip(new, self.arm_weights(new), crossed, strict=True):
                compiled().put(places, is_packed, arm, self._pack(arm, *shared))
        return places

    @functools.cached_property
    def _crossed_covariance(self) -> Array:
        return self.shared_covariance(len(self.prior.shared) - self.prior.width + 1)

    def _pack(self, arm: int, weights: Array, crossed: Array) -> tuple[Array, ...]:
        """Return all that the compiled `fill_moments` needs of one arm.

        `weights` map a design to the mean, and `crossed` is the covariance of
        ``u_a W``. The residual adds ``K dual - leading by_leading`` to the mean.
        """
        Q = np.ascontiguousarray(self.own.get(arm, _NO_ROWS))
        rest = weights, self.prior.own(arm), Q, crossed
        if (exact := self.exact.get(arm)) is None:
            return *[_NO_ROWS] * 3, *[_EMPTY] * 3, *rest
        rows = exact.whitened
        dual = exact.factor.weights(inner(weights[None], rows.design)[0])
        dual *= -self.prior.residual_scale * exact.roots
        known = rows.rows.vectors, rows.leading, exact.design, exact.roots
        return *known, dual, product(dual[None], rows.leading)[0], *rest

    @classmethod
    def of(
        cls,
        prior: LatentPrior,
        directions: Array | None,
        designs: dict[int, Array],
        within: Array | None = None,
    ) -> LatentPosterior:
        """Condition the weights on a design for each arm, with a noise of 1.

        `within` is the Gram matrix of further observations of `W`; see `within_gram`.
        """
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
        if within is not None:
            places = np.r_[: len(within) - 1, -1]
            common[np.ix_(places, places)] += within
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
            result[:, : prior.n_crossed] += self.directions[list(arms)].dot(
                self.crossed
            )
        return result

    @property
    def crossed(self) -> Array:
        """The mean of `W`."""
        weights = (self.weights * self.prior.shared)[: 1 - self.prior.width]
        return weights.reshape(-1, self.prior.n_crossed)

    def effect(self, deviations: Array, design: Array) -> Array:
        """Return what each row's deviation from its arm's `u` adds to its mean."""
        weights = product(deviations, self.crossed)
        return np.einsum("ij,ij->i", weights, design[:, : self.prior.n_crossed])

    def redirected(self, directions: Array | None) -> LatentPosterior:
        """Return the posterior for arms with these embedded features.

        An arm's targets move with its features, so that its own weights stay.
        """
        if self.directions is None or directions is None:
            return self
        own, exact, c = dict(self.own), dict(self.exact), self.prior.n_crossed
        shifts = (directions[: len(self.directions)] - self.directions).dot(
            self.crossed
        )

        def shifted(design: Array, arm: int) -> Array:
            return np.c_[design[:, :-1], design[:, -1] + design[:, :c].dot(shifts[arm])]

        for arm in own.keys() & np.flatnonzero(np.abs(shifts).max(1) > 1e-12).tolist():
            own[arm] = shifted(own[arm], arm)
            if (old := exact.get(arm)) is not None:
                rows = replace(old.whitened, design=shifted(old.whitened.design, arm))
                exact[arm] = replace(old, whitened=rows)
        return replace(self, directions=directions, own=own, exact=exact)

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
        whitened, factor = replace(at.rows, design=design), CholeskyFactor.of(corner)
        exact = ExactResidual(whitened, roots, factor, at.rows.design)
    else:
        whitened = EmbeddedRows(
            append(old.whitened.design, design),
            old.whitened.rows.extended(at.rows.rows),
            append(old.whitened.leading, at.rows.leading),
        )
        factor = old.factor.extended(at.on_exact * roots[:, None], corner)
        plain = append(old.design, at.rows.design)
        exact = ExactResidual(whitened, append(old.roots, roots), factor, plain)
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
