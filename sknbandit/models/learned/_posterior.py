"""The posterior under a fixed prior, given Gaussian observations.

It is found in three stages: each arm's detail, each arm's own weights, and the shared
weights. A stage regresses the whole design, features and target alike, on its own
part, and hands on what is left (Rasmussen and Williams 2006, 2.7). To predict, a row
with a target of 0 takes the same way, and ends with minus its mean.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from ..._utils.linalg import cholesky, inner, product, squared_norms, whiten
from ..._utils.typing import Array
from .._growing import append, append_rows
from .._triangle import Triangle
from ._basis import Embedded
from ._prior import Prior


@dataclass(slots=True)
class Detail:
    """The rows of an arm on which its detail is conditioned, exactly."""

    #: Its features are ``L^-1 roots design``.
    whitened: Embedded
    roots: Array  # of the rows' precisions
    factor: Triangle  # L, with L L' = I + roots K roots


def detail_factor(covariance: Array, roots: Array) -> Array:
    """Return the factor of ``I + roots covariance roots``, in the memory given."""
    covariance *= roots
    covariance *= roots[:, None]
    covariance.flat[:: len(covariance) + 1] += 1.0
    return cholesky(covariance)


class Passage(NamedTuple):
    """Some rows, after the two stages of one arm."""

    rows: Embedded
    on_detail: Array
    between: Array  # the design after the first stage
    left: Array  # and after the second
    detail_variance: Array
    own_variance: Array


@dataclass
class Posterior:
    """It never changes. With `Q` of `own`, an arm's weights have the covariance
    ``D - D Q'Q D``, given the shared ones."""

    prior: Prior
    directions: Array | None  # of each arm
    #: Lower triangular: the precision of the shared weights, each over its prior std,
    #: is the product of its leading square. The last row is the whitened target.
    factor: Array
    details: dict[int, Detail] = field(default_factory=dict)
    own: dict[int, Array] = field(default_factory=dict)
    own_gain: float = 0.0

    @classmethod
    def empty(cls, prior: Prior, directions: Array | None) -> Posterior:
        return cls(prior, directions, np.eye(len(prior.shared) + 1))

    @property
    def information_gain(self) -> float:
        return self.own_gain + float(np.log(np.abs(self.factor.diagonal()[:-1])).sum())

    @functools.cached_property
    def weights(self) -> Array:
        """The mean of the shared weights, each over its prior std."""
        return whiten(self.factor[:-1], self.factor[-1:, :-1].copy(), transposed=True)[
            0
        ]

    def shared_weights(self, arms: Sequence[int]) -> Array:
        """Return what turns each arm's design, after its stages, into its mean."""
        prior, weights = self.prior, self.weights * self.prior.shared
        p = len(prior.kinds)
        result = np.tile(np.append(weights[-p:], -1.0), (len(arms), 1))
        if self.directions is not None:
            crossed = weights[:-p].reshape(-1, prior.n_crossed)
            result[:, : prior.n_crossed] += self.directions[list(arms)].dot(crossed)
        return result

    def arm_weights(self, arms: Sequence[int]) -> Array:
        """Return what turns each arm's design, after its detail, into its mean."""
        weights = self.shared_weights(arms)
        for row, arm in zip(weights, arms, strict=True):
            if (Q := self.own.get(arm)) is not None:
                row -= self.prior.own * Q.dot(row).dot(Q)
        return weights

    def shared_design(self, arms: Array | int, design: Array) -> Array:
        """Return the features of the shared weights, and last the target."""
        if self.directions is not None:
            u, leading = self.directions[arms], design[:, : self.prior.n_crossed]
            crossed = (u[..., None] * leading[:, None]).reshape(len(design), -1)
            design = np.hstack([crossed, design])
        return design * np.append(self.prior.shared, 1.0)

    def on_shared(self, arms: Array | int, left: Array) -> Array:
        """Return rows whose products are the covariance from the shared weights."""
        design = np.ascontiguousarray(self.shared_design(arms, left)[:, :-1])
        return whiten(self.factor[:-1], design)

    def shared_covariance(self, n: int) -> Array:
        """Return that of the first `n` shared weights, given the others."""
        root = lapack.dtrtri(self.factor[:n, :n].T)[0] * self.prior.shared[:n, None]
        root = np.ascontiguousarray(root)
        return inner(root, root)

    @functools.cached_property
    def _crossed_covariance(self) -> Array:
        """That of `W`, by pair of the arms' features and pair of the context's."""
        k, p = len(self.prior.variances.directions), self.prior.n_crossed
        covariance = self.shared_covariance(k * p).reshape(k, p, k, p)
        return covariance.transpose(0, 2, 1, 3).reshape(k * k, p * p)

    def moments(self, rows: Embedded, arms: Sequence[int], *, whole: bool) -> Array:
        """Return the latent's mean and variance, each (n_rows, n_arms).

        Unless it is `whole`, that is the variance that sets the arms apart.
        """
        mean, variance = moments = np.empty((2, len(rows), len(arms)))
        weights, p = self.shared_weights(arms), self.prior.n_crossed
        if is_crossed := self.directions is not None and not whole:
            u = self.directions[list(arms)]
            pairs = (u[:, :, None] * u[:, None]).reshape(len(u), -1)
            crossed = product(pairs, self._crossed_covariance).reshape(len(u), p, p)
        for k, arm in enumerate(arms):
            at = self.passage(arm, rows)
            mean[:, k] = inner(weights[k : k + 1], at.left)[0]
            if whole:
                shared = squared_norms(self.on_shared(arm, at.left))
                variance[:, k] = at.detail_variance + at.own_variance + shared
            else:
                variance[:, k] = self.learnable(at)
            if is_crossed:
                left = np.ascontiguousarray(at.left[:, :p])
                scaled = product(left, crossed[k])
                variance[:, k] += np.einsum("ij,ij->i", scaled, left).clip(0)
        return moments

    def learnable(self, at: Passage) -> Array:
        """Return the part of an arm's own variance that its rewards can lessen."""
        return at.own_variance + self.prior.has_detail * at.detail_variance

    def passage(self, arm: int, rows: Embedded) -> Passage:
        prior, basis, between = self.prior, self.prior.basis, rows.features
        variance = prior.detail_variance(rows)
        V = np.zeros((len(rows), 0))
        if (detail := self.details.get(arm)) is not None:
            is_few, known = len(rows) < 32, detail.whitened
            K = basis.detail(rows, known) if is_few else basis.detail(known, rows).T
            K *= prior.detail * detail.roots
            V = detail.factor.whiten(K)
            between = between - product(V, detail.whitened.features)
            variance = np.maximum(variance - squared_norms(V), 0.0)
        left, own_variance = self.own_stage(arm, between)
        return Passage(rows, V, between, left, variance, own_variance)

    def own_stage(self, arm: int, design: Array) -> tuple[Array, Array]:
        """Return what an arm's own weights leave of some rows, and their variance."""
        scaled, left = design * self.prior.own, design
        if (Q := self.own.get(arm)) is not None:
            left = design - product(inner(scaled, Q), Q)
        return left, np.maximum(np.einsum("ij,ij->i", scaled, left), 0.0)

    def weights_variance(self, arm: int, design: Array) -> Array:
        """Return the variance of each row's product with all the weights."""
        left, own = self.own_stage(arm, design)
        return own + squared_norms(self.on_shared(arm, left))

    def own_covariance(self, at: Passage, prior_detail: Array | None) -> Array:
        """Return that of an arm's rows, given the shared weights.

        Without the prior covariance of their details, those are left out.
        """
        covariance = inner(at.between * self.prior.own, at.left)
        if prior_detail is not None:
            covariance += prior_detail
            covariance -= inner(at.on_detail, at.on_detail)
        return covariance

    def with_detail(
        self, arm: int, at: Passage, values: Array, precisions: Array
    ) -> tuple[Posterior, Array]:
        """Condition an arm's detail on rows; return the design for `with_weights`."""
        roots = np.sqrt(precisions)
        schur = self.prior.detail_covariance(at.rows)
        if at.on_detail.size:
            schur -= inner(at.on_detail, at.on_detail)
        corner = detail_factor(schur, roots)
        design = _solve(corner, _observed(at.between, values, roots))
        if (old := self.details.get(arm)) is None:
            detail = Detail(
                replace(at.rows, features=design), roots, Triangle.of(corner)
            )
        else:
            whitened = Embedded(
                append(old.whitened.features, design),
                append_rows(old.whitened.rows, at.rows.rows),
                append(old.whitened.leading, at.rows.leading),
            )
            factor = old.factor.extended(at.on_detail * roots[:, None], corner)
            detail = Detail(whitened, append(old.roots, roots), factor)
        gain = self.own_gain + float(np.log(corner.diagonal()).sum())
        return replace(
            self, details=self.details | {arm: detail}, own_gain=gain
        ), design

    def with_weights(self, designs: dict[int, Array]) -> Posterior:
        """Condition the weights on a design for each arm, with a noise of 1."""
        own, gain, handed = dict(self.own), self.own_gain, []
        for arm, design in designs.items():
            rows = compressed(design)
            left = self.own_stage(arm, rows)[0]
            schur = inner(rows * self.prior.own, left)
            schur.flat[:: len(schur) + 1] += 1.0
            corner = cholesky(schur)
            gain += float(np.log(corner.diagonal()).sum())
            new = _solve(corner, left)
            Q = np.vstack([own[arm], new]) if arm in own else new
            own[arm] = compressed(Q) if len(Q) > 1.25 * Q.shape[1] else Q
            handed.append(self.shared_design(arm, new))
        return replace(
            self, own=own, own_gain=gain, factor=_updated(self.factor, handed)
        )


def without_detail(
    design: Array, variance: Array, values: Array, precisions: Array
) -> Array:
    """Return the design of rows whose detail, of this variance, counts as noise."""
    return _observed(design, values, np.sqrt(precisions / (1 + precisions * variance)))


def _observed(design: Array, values: Array, roots: Array) -> Array:
    design = design * roots[:, None]
    design[:, -1] += values * roots
    return design


def _solve(factor: Array, B: Array) -> Array:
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


def _updated(factor: Array, designs: list[Array]) -> Array:
    if sum(map(len, designs)) <= len(factor):
        return lapack.dtpqrt(0, min(16, len(factor)), factor.T, np.vstack(designs))[0].T
    gram = blas.dsyrk(1.0, factor.T, trans=1)
    for design in designs:
        gram = blas.dsyrk(1.0, design.T, beta=1.0, c=gram, overwrite_c=1)
    gram[-1, -1] *= 2  # nothing depends on it, and it must stay positive
    return cholesky(gram.T)
