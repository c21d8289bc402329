"""The one objective: the log marginal likelihood of the rewards, times the hyperprior.

The rewards enter as normal observations, by `_likelihoods.sites`. Within a block of an
arm's rows the NTK's remainder has its exact covariance, and elsewhere it is independent
(Snelson and Ghahramani 2007). With `C` the observations' covariance and
``alpha = C^-1 values``, each derivative is ``1/2 tr((alpha alpha' - C^-1) dC)``.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from scipy.spatial.distance import cdist

from ..._utils.linalg import cholesky, distinct_rows, inner, product, squared_norms
from ..._utils.typing import Array
from ...kernels._ntk import by_log_scale
from ._basis import NTK, Embedded
from ._history import ARM, POOLED
from ._hyperprior import EVERYWHERE, OWN, Theta, hyperprior
from ._posterior import Posterior, solve
from ._prior import Prior, scales_of

# Each arm's noise has seen a residual of this square beforehand, so it never vanishes.
BARRIER = 0.2
# So many arms have a block, of so many rows in all and in each, about so many centres.
N_BLOCKS, BLOCK_ROWS, BLOCK, N_CENTRES = 10, 1500, 300, 8


def blocks_first(table: Array, points: Array) -> tuple[Array, dict[int, int]]:
    """Return an order of the rows, and the size of the most played arms' blocks.

    A block has close neighbours, which alone tell the remainder from noise. They are
    distinct: a row that was sent twice would pass for proof that there is no noise.
    """
    arms, is_later, blocks = table[:, ARM], np.ones(len(table), dtype=bool), {}
    distinct, counts = np.unique(arms, return_counts=True)
    most = distinct[np.argsort(-counts, kind="stable")[:N_BLOCKS]]
    for arm in most if points.shape[1] else []:
        raw = np.flatnonzero((arms == arm) & (table[:, POOLED] == 1))
        raw = raw[np.sort(distinct_rows(points[raw])[0])] if len(raw) else raw
        if (n := min(len(raw), BLOCK, BLOCK_ROWS // len(most))) > 1:
            centres = points[raw[:: 1 + len(raw) // N_CENTRES]]
            distances = cdist(points[raw], centres).astype(np.float32)
            ranks = distances.argsort(0, kind="stable").argsort(0).min(axis=1)
            blocks[int(arm)], is_later[raw[ranks.argsort(kind="stable")[:n]]] = n, False
    return np.lexsort([is_later, arms]), blocks


@dataclass
class Evidence:
    """A function of the hyperparameters. Each arm's rows are adjacent, block first."""

    prior: Prior  # for its features
    directions: Array | None
    inputs: Array
    design: Array  # by `Basis.fixed_design`, with the observed values as its target
    groups: dict[int, slice]
    blocks: dict[int, int]  # the size of an arm's, if it has one
    arms: Array  # of each row
    weights: Array
    slopes: Array  # its precision, at a weight and a noise of 1
    pooled: Array  # the number of contexts that it stands for
    #: By arm: the rewards that the rows stand for beyond one each, and their squares
    #: about the rows' values.
    within: dict[int, tuple[float, float]]
    weight: float  # that of a typical row, or 0 if the noise is given

    def prior_at(self, theta: Theta) -> Prior:
        basis = self.prior.basis
        basis = replace(basis, scales=scales_of(theta, basis.columns))
        return replace(self.prior, theta=theta, basis=basis)

    def __call__(self, theta: Theta) -> tuple[float, Theta, Theta]:
        """Return the value, the gradient, and roughly what the data tell of each."""
        prior = self.prior_at(theta)
        rows = prior.basis.completed(self.design, self.inputs)
        # One variance for all rows: else the scales would be fitted to the outliers.
        left = prior.basis.remainder_diag(rows).mean()
        prior = replace(prior, unexplained=left * self.weight)
        remainder = prior.remainder * left / self.pooled / self.slopes
        noises = prior.noise(self.arms) / self.weights / self.slopes
        totals, designs, inverses = noises + remainder, {}, {}
        value = -0.5 * np.log(totals).sum()
        for arm, i in self.groups.items():
            designs[arm] = design = rows.design[i] / np.sqrt(totals[i])[:, None]
            if n := self.blocks.get(arm, 0):
                K = prior.remainder_covariance(rows[i][:n])
                stds = np.sqrt(K.diagonal() + noises[i][:n])
                correlation = K / stds / stds[:, None]
                correlation.flat[:: n + 1] = 1.0
                root = cholesky(correlation)
                design[:n] = solve(root, design[:n])
                value -= np.log(root.diagonal()).sum()
                upper = lapack.dpotri(root.T)[0]
                inverses[arm] = K, stds, upper + np.triu(upper, 1).T
        posterior = Posterior.of(prior, self.directions, designs)
        misfit = sum(Q[:, -1].dot(Q[:, -1]) for Q in posterior.own.values())
        misfit -= squared_norms(posterior.factor[-1:, :-1]).item()
        value -= 0.5 * misfit + posterior.information_gain

        covariance = posterior.shared_covariance(len(prior.shared))
        by_own, determined = np.zeros((2, len(theta["arms"]), prior.width))
        by_noise, by_leading = np.zeros(len(theta["arms"])), np.zeros_like(rows.leading)
        by_remainder, by_scale, in_remainder = 0.0, np.zeros(self.inputs.shape[1]), 0.0
        arms, by_mean = list(self.groups), 0.0
        depth, blur = prior.basis.depth, prior.basis.blur
        means = posterior.arm_weights(arms), posterior.shared_weights(arms)
        each = zip(arms, *means, _by_arm(posterior, covariance, arms), strict=True)
        for arm, weights, shared_weights, shared in each:
            i, n, Q = self.groups[arm], self.blocks.get(arm, 0), posterior.own[arm]
            left_over = Q - product(inner(product(Q, shared), Q), Q)
            determined[arm] = prior.own(arm) * np.einsum("ij,ij->j", Q, left_over)
            by_own[arm] = prior.own(arm) * Q.dot(shared_weights).dot(Q) ** 2

            # With S the covariance given the weights, C^-1 = S^-1 - Z Y'.
            some, roots = rows[i], np.sqrt(totals[i])
            Y = some.design / roots[:, None]
            if n:
                K, stds, block_inverse = inverses[arm]
                Y[:n] = product(block_inverse, Y[:n])
            Y /= roots[:, None]
            Z = _times_covariance(Y, Q, prior.own(arm), shared)
            alpha = -np.einsum("ij,j->i", Y, weights)
            residuals = -np.einsum("ij,j->i", some.design, weights)
            leverages = np.einsum("ij,ij->i", Z, some.design)
            by_total = 0.5 * (alpha * residuals + leverages - 1) / totals[i]
            by_noise[arm] = by_total.dot(noises[i])
            by_mean += by_total.dot(remainder[i])
            in_remainder += (1 - leverages).dot((remainder[i] / totals[i]) ** 2)

            own, ntk = by_leading[i], prior.basis.at_ntk
            own[:, 1:] = np.outer(alpha, weights[ntk]) - Z[:, ntk]
            if n:
                by_block = np.outer(alpha[:n], alpha[:n]) + inner(Z[:n], Y[:n])
                by_block *= np.outer(roots[:n], roots[:n])
                by_block -= block_inverse
                by_block /= 2 * np.outer(stds, stds)
                by_block.flat[:: n + 1] = 0.0
                by_diagonal = -np.einsum("ij,ij->i", by_block, K) / stds**2
                by_block.flat[:: n + 1] = by_diagonal
                by_noise[arm] += (found := by_diagonal.dot(noises[i][:n]))
                by_remainder -= found
                by_block *= prior.remainder
                own[:n] -= 2 * product(by_block, some.leading[:n])
                vectors = some.rows.vectors[:n]
                by_scale += by_log_scale(by_block, vectors, vectors, depth, blur)

            extra, squares = self.within[arm]
            noise, squares = prior.noise(arm), squares + BARRIER * prior.unit
            value -= 0.5 * (extra * np.log(noise) + squares / noise)
            by_noise[arm] += 0.5 * (squares / noise - extra)

        by_noise *= (prior.fitted / prior.noises)[:-1]
        shares = prior.beside / (prior.fitted[:-1] + prior.beside)
        by_mean -= by_noise.dot(shares)
        by_noise *= 1 + shares
        by_remainder += by_mean
        by_leading -= 2 * by_mean / (left * len(rows) or 1.0) * rows.leading
        with np.errstate(invalid="ignore"):
            kept = np.nan_to_num(covariance.diagonal() / prior.shared**2, nan=1.0)
        by_shared = 0.5 * (posterior.weights**2 + kept - 1)
        gradient = prior.chained(0.5 * (by_own - determined), by_shared)
        gradient["parts"][OWN, NTK] += by_remainder
        by_scale += _through_leading(prior, rows, by_leading)
        gradient["roughness"] += by_remainder
        gradient["sizes"] -= gradient["sizes"].mean()
        gradient |= {"noise": by_noise.sum(keepdims=True), "arms": by_noise}
        gradient["radius"] = by_scale.sum(keepdims=True)
        shares = (prior.basis.scales * prior.basis.columns.spread) ** 2
        by_scale -= by_scale.sum() * shares / (shares.sum() or 1.0)
        for row in gradient["relevance"][EVERYWHERE:]:
            np.add.at(row, prior.sources, by_scale / 2)
        density, slopes = hyperprior(theta, prior.rarity)
        value += density
        gradient = {name: gradient[name] + slope for name, slope in slopes.items()}

        known = prior.chained(determined, 1 - kept)
        known["parts"][OWN, NTK] += in_remainder
        known["roughness"] += in_remainder
        known["arms"] = np.zeros_like(by_noise)
        known["arms"][arms] = [len(designs[a]) + abs(self.within[a][0]) for a in arms]
        known["noise"] = known["arms"].sum(keepdims=True)
        known["radius"] = known["parts"][:, NTK].sum(keepdims=True)
        for row in known["relevance"][EVERYWHERE:]:
            np.add.at(row, prior.sources, 2 * known["radius"] * shares)
        return float(value), gradient, known


def _by_arm(
    posterior: Posterior, covariance: Array, arms: list[int]
) -> Iterator[Array]:
    """Yield the covariance of each arm's ``common + u_a W``, and the target."""
    p, c = posterior.prior.width - 1, posterior.prior.n_crossed
    common = np.pad(covariance[-p:, -p:], (0, 1))
    if posterior.directions is None:
        yield from [common] * len(arms)
        return
    corners = posterior.crossed_covariances(arms, covariance[:-p, :-p])
    beside = np.ascontiguousarray(covariance[:-p, -p:]).reshape(-1, c * p)
    for arm, corner in zip(arms, corners, strict=True):
        own, strip = common.copy(), posterior.directions[arm].dot(beside).reshape(c, p)
        own[:c, :p] += strip
        own[:p, :c] += strip.T
        own[:c, :c] += corner
        yield own


def _times_covariance(Y: Array, Q: Array, own: Array, shared: Array) -> Array:
    """Return `Y` times the posterior covariance of all an arm's weights."""
    if len(Y) > Y.shape[1]:
        return product(Y, _times_covariance(np.eye(len(own)), Q, own, shared))
    left = Y - product(inner(Y * own, Q), Q)
    through = product(left, shared)
    return through + (left - product(inner(through, Q), Q)) * own


def _through_leading(prior: Prior, rows: Embedded, by_leading: Array) -> Array:
    """Take a gradient by the eigenfunctions on to the log scales.

    They are ``K_xz P``, where `P` holds the inverse of a Cholesky factor (Murray 2016).
    """
    basis, centres = prior.basis, prior.basis.centres.vectors
    P = basis.projection
    lower = np.tril(product(by_leading.T, rows.leading))
    lower.flat[:: len(lower) + 1] /= 2
    by_kernel = inner(np.vstack([by_leading, -P.dot(lower)]), P)
    vectors = np.vstack([rows.rows.vectors, centres])
    return by_log_scale(by_kernel, vectors, centres, basis.depth, basis.blur)
