"""The objective of the hyperparameters, and its optimiser.

The objective is the log marginal likelihood (the evidence) plus the log hyperprior. The
rewards enter as Gaussian observations, by `_likelihoods.sites`. Within one block of
each arm's rows the Nystroem residual has its exact covariance, and elsewhere it is
independent (Snelson and Ghahramani 2007).

With `C` the observations' covariance and ``alpha = C^-1 values``, each derivative is
``1/2 tr((alpha alpha' - C^-1) dC)``. In the code, ``by_x`` is the derivative by `x`, or
by its log if `x` is a variance or a scale.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize
from scipy.linalg import lapack
from scipy.spatial.distance import cdist

from ..._utils.linalg import cholesky, distinct_rows, inner, product, squared_norms
from ..._utils.typing import Array
from ...kernels._ntk import by_log_scale
from ._features import NTK, EmbeddedRows
from ._history import ARM, POOLED
from ._posterior import LatentPosterior, solve
from ._prior import (
    OWN,
    STDS,
    LatentPrior,
    Theta,
    hyperprior,
    mode_jumps,
    scales_of,
)

# Each arm is assumed to have had one error of this square, so its noise never vanishes.
PSEUDO_RESIDUAL = 0.2
# The most arms with a block, rows in all blocks, rows in one block, and centres around
# which a block's rows are chosen.
N_BLOCKS, BLOCK_ROWS, BLOCK, N_CENTRES = 10, 1500, 300, 8

# One run of the optimiser moves a hyperparameter by `MAX_STEP` at most, because the
# likelihood's expansion holds only nearby. None ever exceeds `LIMIT` in size.
MAX_STEP, LIMIT = 4.0, 15.0
# A run ends when this many steps together have gained less than the tolerance.
PATIENCE = 4
Bounds = dict[str, tuple[float, float]]


def blocks_first(table: Array, points: Array) -> tuple[Array, dict[int, int]]:
    """Return an order of the rows, by arm with its block first, and the blocks' sizes.

    A block holds close neighbours, because only they can tell the residual from noise.
    They are distinct: a row that was sent twice would pass for proof that there is no
    noise.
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
class MarginalLikelihood:
    """The objective on some rows, as a function of the hyperparameters.

    The rows must be in the order of `blocks_first`.
    """

    prior: LatentPrior  # for its features
    directions: Array | None
    inputs: Array
    design: (
        Array  # by `FeatureMap.fixed_design`, with the observed values as its target
    )
    groups: dict[int, slice]  # each arm's rows
    blocks: dict[int, int]  # the size of an arm's block, if it has one
    arms: Array  # of each row
    weights: Array
    slopes: Array  # each row's precision, at a weight and a noise of 1
    pooled: Array  # the number of contexts that each row stands for
    #: By arm: how many more rewards than rows there are, as in click rates, and the sum
    #: of their squared deviations from their rows' values.
    within: dict[int, tuple[float, float]]
    weight: float  # the weight of a typical row, or 0 if the noise is given
    changes: Array | None = None  # what changes of features show; see `within_gram`

    def prior_at(self, theta: Theta) -> LatentPrior:
        basis = self.prior.basis
        basis = replace(basis, scales=scales_of(theta, basis.columns))
        return replace(self.prior, theta=theta, basis=basis)

    def __call__(self, theta: Theta) -> tuple[float, Theta, Theta]:
        """Return the value, the gradient, and how well each hyperparameter is known.

        The last is roughly the effective number of weights or rows that inform it.
        """
        prior = self.prior_at(theta)
        rows = prior.basis.completed(self.design, self.inputs)
        # One variance for all rows: else the scales would be fitted to the outliers.
        left = prior.basis.residual_diag(rows).mean()
        prior = replace(prior, unexplained=left * self.weight)
        residual = prior.residual_scale * left / self.pooled / self.slopes
        noises = prior.noise(self.arms) / self.weights / self.slopes
        totals, designs, inverses = noises + residual, {}, {}
        value = -0.5 * np.log(totals).sum()
        for arm, i in self.groups.items():
            designs[arm] = design = rows.design[i] / np.sqrt(totals[i])[:, None]
            if n := self.blocks.get(arm, 0):
                K = prior.residual_covariance(rows[i][:n])
                stds = np.sqrt(K.diagonal() + noises[i][:n])
                correlation = K / stds / stds[:, None]
                correlation.flat[:: n + 1] = 1.0
                root = cholesky(correlation)
                design[:n] = solve(root, design[:n])
                value -= np.log(root.diagonal()).sum()
                upper = lapack.dpotri(root.T)[0]
                inverses[arm] = K, stds, upper + np.triu(upper, 1).T
        posterior = LatentPosterior.of(prior, self.directions, designs, self.changes)
        misfit = sum(Q[:, -1].dot(Q[:, -1]) for Q in posterior.own.values())
        misfit -= squared_norms(posterior.factor[-1:, :-1]).item()
        value -= 0.5 * misfit + posterior.information_gain

        # The gradient: first each arm's terms, and then the chain rule.
        covariance = posterior.shared_covariance(len(prior.shared))
        by_own, determined = np.zeros((2, len(theta["arms"]), prior.width))
        by_noise, by_leading = np.zeros(len(theta["arms"])), np.zeros_like(rows.leading)
        by_residual, by_scale, in_residual = 0.0, np.zeros(self.inputs.shape[1]), 0.0
        arms, by_mean = list(self.groups), 0.0
        depth, blur = prior.basis.depth, prior.basis.blur
        means = posterior.arm_weights(arms), posterior.shared_weights(arms)
        each = zip(arms, *means, _by_arm(posterior, covariance, arms), strict=True)
        for arm, weights, shared_weights, shared in each:
            i, n, Q = self.groups[arm], self.blocks.get(arm, 0), posterior.own[arm]
            by_own[arm] = prior.own(arm) * Q.dot(shared_weights).dot(Q) ** 2

            # With S the covariance given the weights, C^-1 = S^-1 - Z Y'.
            some, roots = rows[i], np.sqrt(totals[i])
            Y = some.design / roots[:, None]
            if n:
                K, stds, block_inverse = inverses[arm]
                Y[:n] = product(block_inverse, Y[:n])
            Y /= roots[:, None]
            Z, determined[arm] = _times_covariance(Y, Q, prior.own(arm), shared)
            alpha = -np.einsum("ij,j->i", Y, weights)
            residuals = -np.einsum("ij,j->i", some.design, weights)
            leverages = np.einsum("ij,ij->i", Z, some.design)
            by_total = 0.5 * (alpha * residuals + leverages - 1) / totals[i]
            by_noise[arm] = by_total.dot(noises[i])
            by_mean += by_total.dot(residual[i])
            in_residual += (1 - leverages).dot((residual[i] / totals[i]) ** 2)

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
                by_residual -= found
                by_block *= prior.residual_scale
                own[:n] -= 2 * product(by_block, some.leading[:n])
                vectors = some.rows.vectors[:n]
                by_scale += by_log_scale(by_block, vectors, vectors, depth, blur)

            extra, squares = self.within[arm]
            noise, squares = prior.noise(arm), squares + PSEUDO_RESIDUAL * prior.unit
            value -= 0.5 * (extra * np.log(noise) + squares / noise)
            by_noise[arm] += 0.5 * (squares / noise - extra)

        by_noise *= (prior.fitted / prior.noises)[:-1]
        shares = prior.beside / (prior.fitted[:-1] + prior.beside)
        by_mean -= by_noise.dot(shares)
        by_noise *= 1 + shares
        by_residual += by_mean
        by_leading -= 2 * by_mean / (left * len(rows) or 1.0) * rows.leading
        with np.errstate(invalid="ignore"):
            kept = np.nan_to_num(covariance.diagonal() / prior.shared**2, nan=1.0)
        by_shared = 0.5 * (posterior.weights**2 + kept - 1)
        gradient = prior.by_hyperparameter(0.5 * (by_own - determined), by_shared)
        gradient["parts"][OWN, NTK] += by_residual
        by_scale += _through_leading(prior, rows, by_leading)
        gradient["roughness"] += by_residual
        gradient |= {"noise": by_noise.sum(keepdims=True), "arms": by_noise}
        gradient["radius"] = by_scale.sum(keepdims=True)
        shares = (prior.basis.scales * prior.basis.columns.spread) ** 2
        by_scale -= by_scale.sum() * shares / (shares.sum() or 1.0)
        for row in gradient["relevance"]:
            np.add.at(row, prior.sources, by_scale / 2)
        density, slopes = hyperprior(theta, prior.rarity)
        value += density
        gradient = {name: gradient[name] + slope for name, slope in slopes.items()}

        known = prior.by_hyperparameter(determined, 1 - kept)
        known["parts"][OWN, NTK] += in_residual
        known["roughness"] += in_residual
        known["arms"] = np.zeros_like(by_noise)
        known["arms"][arms] = [len(designs[a]) + abs(self.within[a][0]) for a in arms]
        known["noise"] = known["arms"].sum(keepdims=True)
        known["radius"] = known["parts"][:, NTK].sum(keepdims=True)
        for row in known["relevance"]:
            np.add.at(row, prior.sources, 2 * known["radius"] * shares)
        return float(value), gradient, known


def _by_arm(
    posterior: LatentPosterior, covariance: Array, arms: list[int]
) -> Iterator[Array]:
    """Yield the covariance of each arm's ``common + u_a W``, padded for the target."""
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


def _times_covariance(
    Y: Array, Q: Array, own: Array, shared: Array
) -> tuple[Array, Array]:
    """Return `Y` times the posterior covariance of all an arm's weights.

    Also return the share of each own weight's prior variance that the rows explain.
    """
    if len(Y) > Y.shape[1] / 2:  # then the square matrices are cheaper
        gram = product(Q.T, Q)
        mixed, left = product(gram, shared), np.eye(len(own)) - own[:, None] * gram
        through = shared - own[:, None] * mixed
        explained = gram.diagonal() - np.einsum("ij,ij->i", mixed, gram)
        Z = product(Y, through + (left - product(through, gram)) * own)
        return Z, own * explained
    left = Y - product(inner(Y * own, Q), Q)
    through, left_over = product(left, shared), product(inner(product(Q, shared), Q), Q)
    Z = through + (left - product(inner(through, Q), Q)) * own
    return Z, own * np.einsum("ij,ij->j", Q, Q - left_over)


def _through_leading(
    prior: LatentPrior, rows: EmbeddedRows, by_leading: Array
) -> Array:
    """Backpropagate a gradient from the eigenfunctions to the inputs' log scales.

    The eigenfunctions are ``K_xz P``, where `P` holds the inverse of a Cholesky factor
    (Murray 2016).
    """
    basis, centres = prior.basis, prior.basis.centres.vectors
    P = basis.projection
    lower = np.tril(product(by_leading.T, rows.leading))
    lower.flat[:: len(lower) + 1] /= 2
    by_kernel = inner(np.vstack([by_leading, -P.dot(lower)]), P)
    vectors = np.vstack([rows.rows.vectors, centres])
    return by_log_scale(by_kernel, vectors, centres, basis.depth, basis.blur)


def optimise(
    evidence: MarginalLikelihood, bounds: Bounds, n_steps: int, tolerance: float
) -> tuple[Theta, float, Theta]:
    """Maximise the objective by L-BFGS, after trying jumps between modes.

    Return the best hyperparameters, the objective's gain, and how well each is known.
    """
    theta, first = evidence.prior.theta, evidence(evidence.prior.theta)
    before, ends = first[0], np.cumsum([part.size for part in theta.values()])[:-1]
    for change in mode_jumps(theta, evidence.prior.rarity, *first[1:]):
        if (other := evidence(theta | change))[0] > first[0]:
            theta, first = theta | change, other
    best, heights = (first[0], theta, first[2]), [-np.inf] * PATIENCE

    def flat(parts: Theta) -> Array:
        return np.concatenate([parts[name].ravel() for name in theta])

    def loss(x: Array) -> tuple[float, Array]:
        nonlocal best
        parts = zip(theta.items(), np.split(x * units, ends), strict=True)
        at = {name: part.reshape(old.shape) for (name, old), part in parts}
        value, gradient, known = first if (x == start).all() else evidence(at)
        best = max(best, (value, at, known), key=lambda found: found[0])
        return first[0] - value, -flat(gradient) * units

    def stop_if_flat(x: Array) -> None:
        heights.append(best[0])
        if heights[-1] - heights[-1 - PATIENCE] < tolerance:
            raise StopIteration

    # In these units the curvature is about 1 in every direction.
    units = flat({k: _curvature(k, first[2][k]) ** -0.5 for k in theta})
    start, box = flat(theta) / units, np.empty((len(units), 2))
    for side, step in enumerate((-MAX_STEP, MAX_STEP)):
        box[:, side] = flat(within({k: theta[k] + step for k in theta}, bounds)) / units
    options = {"maxfun": n_steps, "maxls": 4, "gtol": 0.1, "ftol": 1e-4}
    optimize.minimize(
        loss, start, jac=True, bounds=box, callback=stop_if_flat, options=options
    )
    return best[1], best[0] - before, best[2]


def within(theta: Theta, bounds: Bounds) -> Theta:
    """Clip hyperparameters to their bounds."""
    return {k: v.clip(*bounds.get(k, (-LIMIT, LIMIT))) for k, v in theta.items()}


def _curvature(name: str, known: Array) -> Array:
    """Estimate the objective's second derivative, to precondition the optimiser.

    Roughness and relevance can stand in for each other, so they count double.
    """
    is_shared = name in ("roughness", "relevance")
    return known.clip(0) / (2 if is_shared else 4) + STDS[name] ** -2
