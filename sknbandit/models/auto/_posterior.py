"""The posterior under a fixed prior, given normal observations.

It is found in three stages: each arm's remainder, each arm's own weights, and the
shared weights. A stage regresses the whole design, features and target alike, on its
own part, and hands on what is left (Rasmussen and Williams 2006, 2.7). To predict, a
row with a target of 0 takes the same way, and ends with minus its mean.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from ..._utils.growing import append
from ..._utils.linalg import (
    CholeskyFactor,
    cholesky,
    inner,
    product,
    squared_norms,
    whiten,
)
from ..._utils.typing import Array
from ...gp._exact import append_rows
from ._basis import Embedded
from ._prior import Prior

Groups = Collection[tuple[int, Array | slice]]  # each arm, with its rows


@dataclass(slots=True)
class Exact:
    """The rows of an arm on which its remainder is conditioned."""

    whitened: Embedded  # its design is ``L^-1 roots design``
    roots: Array  # of the rows' precisions
    factor: CholeskyFactor  # L, with L L' = I + roots K roots


def exact_factor(covariance: Array, roots: Array) -> Array:
    """Return the factor of ``I + roots covariance roots``, in the memory given."""
    covariance *= roots
    covariance *= roots[:, None]
    covariance.flat[:: len(covariance) + 1] += 1.0
    return cholesky(covariance)


class Stages(NamedTuple):
    """Some rows, after the two stages of one arm."""

    rows: Embedded
    on_exact: Array
    between: Array  # the design after the first stage
    left: Array  # and after the second
    remainder_variance: Array
    own_variance: Array


@dataclass
class Posterior:
    """It never changes.

    With `Q` of `own`, and `D` their prior covariance, an arm's weights have the
    covariance ``D - D Q'Q D``, given the shared ones.
    """

    prior: Prior
    directions: Array | None  # of each arm
    #: Lower triangular: the precision of the shared weights, each over its prior std,
    #: is the product of its leading square. The last row is the whitened target.
    factor: Array
    own: dict[int, Array]
    own_gain: float
    exact: dict[int, Exact] = field(default_factory=dict)

    def __post_init__(self) -> None:
        target = self.factor[-1:, :-1].copy()
        #: The mean of the shared weights, each over its prior std.
        self.weights = whiten(self.factor[:-1], target, transposed=True)[0]

    @classmethod
    def of(
        cls, prior: Prior, directions: Array | None, designs: dict[int, Array]
    ) -> Posterior:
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
        """Return what turns each arm's design, after its stages, into its mean."""
        prior, weights = self.prior, self.weights * self.prior.shared
        result = np.empty((len(arms), p := prior.width))
        result[:, :-1], result[:, -1] = weights[1 - p :], -1.0
        if self.directions is not None:
            crossed = weights[: 1 - p].reshape(-1, prior.n_crossed)
            result[:, : prior.n_crossed] += self.directions[list(arms)].dot(crossed)
        return result

    def arm_weights(self, arms: Sequence[int]) -> Array:
        """Return what turns each arm's design, after its remainder, into its mean."""
        weights = self.shared_weights(arms)
        for row, arm in zip(weights, arms, strict=True):
            if (Q := self.own.get(arm)) is not None:
                row -= self.prior.own(arm) * Q.dot(row).dot(Q)
        return weights

    def fitted(self, design: Array, groups: Groups) -> Array:
        """Return each row's latent mean, as far as the weights make it."""
        means, weights = np.empty(len(design)), self.arm_weights([a for a, _ in groups])
        for (_, i), own in zip(groups, weights, strict=True):
            means[i] = np.einsum("ij,j->i", design[i], own)
        return means

    def shared_design(self, arm: int, design: Array) -> Array:
        """Return the features of the shared weights, and last the target."""
        if self.directions is not None:
            u, leading = self.directions[arm], design[:, : self.prior.n_crossed]
            crossed = (u[:, None] * leading[:, None]).reshape(len(design), -1)
            design = np.hstack([crossed, design])
        return design * np.append(self.prior.shared, 1.0)

    def on_shared(self, arm: int, left: Array) -> Array:
        """Return rows whose products are the covariance from the shared weights."""
        design = np.ascontiguousarray(self.shared_design(arm, left)[:, :-1])
        return whiten(self.factor[:-1], design)

    def shared_covariance(self, n: int) -> Array:
        """Return that of the first `n` shared weights, given the others."""
        root = lapack.dtrtri(self.factor[:n, :n].T)[0] * self.prior.shared[:n, None]
        root = np.ascontiguousarray(root)
        return inner(root, root)

    def crossed_covariances(self, arms: Sequence[int], covariance: Array) -> Array:
        """Return that of ``u_a W`` for each arm, from that of `W`."""
        assert self.directions is not None
        u, c = self.directions[list(arms)], self.prior.n_crossed
        k = u.shape[1]
        by_pair = covariance.reshape(k, c, k, c).transpose(0, 2, 1, 3)
        pairs = (u[:, :, None] * u[:, None]).reshape(len(u), -1)
        return product(pairs, by_pair.reshape(k * k, c * c)).reshape(len(u), c, c)

    def stages(self, arm: int, rows: Embedded) -> Stages:
        prior, between = self.prior, rows.design
        variance, V = prior.remainder_variance(rows), np.zeros((len(rows), 0))
        if (exact := self.exact.get(arm)) is not None:
            known, gram = exact.whitened, prior.basis.remainder
            K = gram(rows, known) if len(rows) < 32 else gram(known, rows).T
            K *= prior.remainder * exact.roots
            V = exact.factor.whiten(K)
            between = between - product(V, known.design)
            variance = np.maximum(variance - squared_norms(V), 0.0)
        left, own_variance = self.own_stage(arm, between)
        return Stages(rows, V, between, left, variance, own_variance)

    def own_stage(self, arm: int, design: Array) -> tuple[Array, Array]:
        """Return what an arm's own weights leave of some rows, and their variance."""
        scaled, left = design * self.prior.own(arm), design
        if (Q := self.own.get(arm)) is not None:
            left = design - product(inner(scaled, Q), Q)
        return left, np.maximum(np.einsum("ij,ij->i", scaled, left), 0.0)

    def extended(self, new: dict[int, tuple[Stages, Array, Array, bool]]) -> Posterior:
        """Condition on each arm's rows, values and precisions, exactly or not."""
        own, exact, gain, handed = dict(self.own), dict(self.exact), self.own_gain, []
        for arm, (at, values, precisions, is_exact) in new.items():
            if is_exact:
                found = with_exact(self.prior, exact.get(arm), at, values, precisions)
                exact[arm], design, gain = found[0], found[1], gain + found[2]
            else:
                design = as_noise(at.between, at.remainder_variance, values, precisions)
            left = self.own_stage(arm, rows := compressed(design))[0]
            rows, more = _own_rows(self.prior.own(arm), rows, left)
            Q = append(own[arm], rows) if arm in own else rows
            own[arm] = compressed(Q) if len(Q) > 1.25 * Q.shape[1] else Q
            handed.append(self.shared_design(arm, rows))
            gain += more
        step = min(16, len(self.factor))
        factor = lapack.dtpqrt(0, step, self.factor.T, np.concatenate(handed))[0].T
        return Posterior(self.prior, self.directions, factor, own, gain, exact)


def with_exact(
    prior: Prior, old: Exact | None, at: Stages, values: Array, precisions: Array
) -> tuple[Exact, Array, float]:
    """Condition a remainder on rows. Return their design for the weights, and gain."""
    roots, schur = np.sqrt(precisions), at.remainder_variance[:, None].copy()
    if len(roots) > 1:
        schur = prior.remainder_covariance(at.rows)
        schur -= 0.0 if old is None else inner(at.on_exact, at.on_exact)
    corner = exact_factor(schur, roots)
    design = solve(corner, _observed(at.between, values, roots))
    if old is None:
        exact = Exact(replace(at.rows, design=design), roots, CholeskyFactor.of(corner))
    else:
        whitened = Embedded(
            append(old.whitened.design, design),
            append_rows(old.whitened.rows, at.rows.rows),
            append(old.whitened.leading, at.rows.leading),
        )
        factor = old.factor.extended(at.on_exact * roots[:, None], corner)
        exact = Exact(whitened, append(old.roots, roots), factor)
    return exact, design, float(np.log(corner.diagonal()).sum())


def as_noise(design: Array, variance: Array, values: Array, precisions: Array) -> Array:
    """Return the design of rows whose remainder, of this variance, counts as noise."""
    return _observed(design, values, np.sqrt(precisions / (1 + precisions * variance)))


def _observed(design: Array, values: Array, roots: Array) -> Array:
    design = design * roots[:, None]
    design[:, -1] += values * roots
    return design


def _own_rows(own: Array, rows: Array, left: Array) -> tuple[Array, float]:
    """Return the rows that these add to an arm's `Q`, and their information gain."""
    schur = inner(rows * own, left)
    schur.flat[:: len(schur) + 1] += 1.0 + 1e-12 * schur.diagonal()
    corner = cholesky(schur)
    return solve(corner, left), float(np.log(corner.diagonal()).sum())


def solve(factor: Array, B: Array) -> Array:
    """Return ``L^-1 B``."""
    return blas.dtrsm(1.0, factor.T, B.T, side=1).T


def compressed(design: Array) -> Array:
    """Return no more rows than columns, with the same products of the columns."""
    if len(design) <= design.shape[1]:
        return design
    gram = blas.dsyrk(1.0, design.T)
    sizes = np.sqrt(gram.diagonal())
    sizes[sizes == 0] = 1.0
    upper, order, rank, _ = lapack.dpstrf(gram / sizes / sizes[:, None], tol=1e-14)
    root = np.empty((rank, len(gram)))
    root[:, order - 1] = np.triu(upper[:rank])
    return root * sizes
