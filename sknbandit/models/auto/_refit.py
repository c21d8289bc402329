"""Fitting one latent function anew: its features, its prior, and its posterior.

A refit also bounds the memory, by replacing the oldest rows with a coreset: a few
weighted rows that have nearly the same effect on the posterior.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy import linalg

from ..._utils.linalg import product, squared_norms
from ..._utils.typing import Array
from ...data._arm_features import widened
from ...data._encoding import Encoding
from .._base import rows_by_arm
from ._catalogue import Catalogue, within_gram
from ._evidence import LIMIT, Bounds, MarginalLikelihood, blocks_first, optimise, within
from ._features import LINEAR, NTK, FeatureMap, InputMap, knots_for, n_relevance_groups
from ._history import (
    ARM,
    CONTEXT,
    POOLED,
    REWARD,
    SLOT,
    STAMP,
    TIME,
    WEIGHT,
    AutoSettings,
    Clock,
)
from ._likelihoods import Bernoulli, Gaussian, sites
from ._posterior import LatentPosterior, as_noise, with_exact
from ._prior import (
    EVERYWHERE,
    FEATURES,
    MEDIAN_NOISE,
    N_LINEAR,
    N_NTK,
    OWN,
    LatentPrior,
    Theta,
    arm_basis_of,
    initial_theta,
    regrouped,
    resized,
    scales_of,
)
from ._process import CategoryEffects, LatentProcess

# A run of the optimiser has `N_STEPS` steps. Another follows if it gained `GAIN` in log
# evidence, up to `N_ROUNDS` runs.
N_STEPS, N_ROUNDS, GAIN = 4, 5, 15.0
# The optimiser stops at a gain below this for each row.
TOLERANCE = 0.001
# The Nystroem residual is learned if its variance exceeds this share of the noise's.
MIN_RESIDUAL = 0.01
# `FeatureMap.blur`, with which a small radius gives a smooth function. The chance of a
# click may have steps, so clicks are not blurred.
BLUR = 0.99
# The least roughness for clicks. With less, a polynomial would be fitted to each step.
LEAST_ROUGHNESS = -1.0
# The least noise of a click, over its variance: without it, a few columns that fit the
# clicks so far would be trusted for good.
LEAST_NOISE = 0.03


class Refit:
    """The mutable working state of one refit.

    The constructor fits the features to the old coreset and the raw rows, and finds the
    posterior mode under the old hyperparameters. `tune` then optimises those, and
    `process` returns the result. Rows are held in the order of `blocks_first`.
    """

    def __init__(
        self,
        settings: AutoSettings,
        clock: Clock,
        table: Array,
        likelihood: Gaussian,
        old: LatentProcess | None,
        encoding: Encoding,
        catalogue: Catalogue | None,
    ) -> None:
        self.settings, self.likelihood, self.old = settings, likelihood, old
        n_old = 0 if old is None else len(old.coreset)
        if old and n_old:
            table = np.vstack([widened(old.coreset, table.shape[1]), table])
        n_groups = n_relevance_groups(encoding)
        theta = initial_theta(n_groups) if old is None else old.prior.theta
        if old and theta["relevance"].shape[1] != 2 * n_groups:  # the encoding grew
            theta = regrouped(theta, old.coreset.shape[1] - CONTEXT, n_groups)
        columns = InputMap.of(table[:, CONTEXT:], encoding)
        inputs, scales = columns.inputs(table[:, CONTEXT:]), scales_of(theta, columns)
        order, self.blocks = blocks_first(table, inputs * scales)
        self.table = table = table[order]
        self.inputs, self.in_coreset = inputs[order], order < n_old
        self.arms, self.y = table[:, ARM].astype(np.intp), table[:, REWARD]
        arms, starts = np.unique(self.arms, return_index=True)
        stops = [*starts[1:].tolist(), len(table)]
        self.groups = dict(zip(arms.tolist(), map(slice, starts, stops), strict=True))
        self.fade = (settings.decay ** (clock.n_rows - table[:, STAMP])).clip(1e-12)
        self.weights = table[:, WEIGHT] * self.fade

        linear = self._linear(columns, theta)
        kernel = settings.depth, 1.0 if isinstance(likelihood, Bernoulli) else BLUR
        basis = FeatureMap.of(columns, self.inputs, *kernel, linear, scales, N_NTK)
        knots = knots_for(clock.now, clock.span(table[:, TIME]))
        basis = replace(basis, knots=knots, n_slots=int(table[:, SLOT].max() + 1))
        arm_basis = None
        if catalogue is not None:
            arm_basis = arm_basis_of(
                catalogue.sample(), catalogue.encoding, settings.depth
            )
        n_directions = 0 if arm_basis is None else len(arm_basis.kinds) - 1
        theta = resized(theta, int(arms[-1]) + 1, n_directions)
        self.pooled = table[:, POOLED]
        if isinstance(likelihood, Bernoulli):  # a click of weight n is from n contexts
            is_alike = (self.y * self.y == self.y) & (self.pooled == 1)
            self.pooled = np.where(is_alike, table[:, WEIGHT].clip(1), self.pooled)
        weight, signal = float(np.mean(table[:, WEIGHT] / self.pooled)), 1.0
        unit = MEDIAN_NOISE * weight  # a reward may be a mean of many
        if isinstance(likelihood, Bernoulli):  # the medians hold for the logit
            unit, signal = MEDIAN_NOISE, min(4 * likelihood.offset, 1.0)
        self.weight = weight if settings.sigma is None else 0.0
        prior = LatentPrior(
            theta, basis, arm_basis, settings.has_arms, arms, unit, signal
        )
        self.prior = prior
        self._set_directions(catalogue)
        self.design = basis.fixed_design(self.inputs, table[:, TIME], table[:, SLOT])
        self.n_parameters = 1.0 if old is None else old.n_parameters

        # Each arm starts from its mean, shrunk to the overall mean by one pseudo-row.
        totals = np.bincount(self.arms, self.weights * (self.y - likelihood.offset))
        means = totals / (np.bincount(self.arms, self.weights) + self.weights.mean())
        self.expected = likelihood.offset + means[self.arms]
        if settings.sigma is None and not isinstance(likelihood, Bernoulli):
            # A floor on the noise of arms with few rows, in case the others have none.
            counts = np.append(np.bincount(self.arms, table[:, POOLED]), 0).clip(1)
            gaps = np.append(2 * likelihood.latent(likelihood.offset + means), 1)
            gaps[np.setdiff1d(range(len(gaps)), arms)] = 1.0
            self.prior = replace(prior, least_noises=(gaps / counts) ** 2)
        self._find_mode()

    def _set_directions(self, catalogue: Catalogue | None) -> None:
        """Embed the arms' features. Where they have changed, take each arm's mean."""
        self.latest = self.deviations = None
        if catalogue is not None:
            self.latest = self.prior.directions(catalogue.features)
            self.deviations = catalogue.deviations(self.prior, self.table)
        self.directions, self.offsets = self.latest, np.zeros(len(self.table))
        self.within: Array | None = None
        if self.deviations is not None and self.latest is not None:
            means = np.zeros_like(self.latest)
            np.add.at(means, self.arms, self.deviations * self.weights[:, None])
            means /= np.bincount(self.arms, self.weights, len(means))[:, None] + 1e-300
            self.deviations -= means[self.arms]
            self.directions = self.latest + means

    def _linear(self, columns: InputMap, theta: Theta) -> Array:
        """Return the inputs that get a linear weight, the most predictive first."""
        y = (self.y - self.likelihood.offset) / self.likelihood.scale
        moments = [
            np.einsum("ij,i->j", self.inputs[i], y[i] - y[i].mean())
            for i in self.groups.values()
        ]
        scores = np.sum(np.square(moments), axis=0) + np.sum(moments, axis=0) ** 2
        # Damp chance correlations: inputs chosen by them would later look significant.
        scores += 8 * len(y) * columns.spread**2
        sources = columns.sources(theta["relevance"].shape[1] // 2)
        scores *= np.exp(theta["relevance"][EVERYWHERE, sources])
        order = np.argsort(-scores.astype(np.float32), kind="stable")
        is_indicator = order >= len(order) - len(columns.codes)
        return order[is_indicator | (np.cumsum(~is_indicator) <= N_LINEAR)]

    def _bounds(self) -> Bounds:
        """Return bounds on the hyperparameters that `sigma` or clicks constrain.

        A click's noise is fixed by its rate, as far as the link is logistic.
        """
        bounds: Bounds = {"arms": (0.0, 0.0)}
        if self.settings.sigma is not None:
            low = high = self.settings.sigma**2
        elif isinstance(self.likelihood, Bernoulli):
            low, high = max(1 - (1 - self.likelihood.curvature) ** 2, LEAST_NOISE), 1.0
            bounds["roughness"] = LEAST_ROUGHNESS, LIMIT
        else:
            return {}
        low, high = (math.log(end / self.prior.unit) for end in (low, high))
        return bounds | {"noise": (low, high)}

    def _sites(self) -> tuple[Array, Array]:
        """Return the rows as Gaussian observations, with precisions at a noise of 1."""
        latent = self.likelihood.latent(self.expected)
        values, precisions = sites(self.likelihood, self.y, latent)
        return values - self.offsets, precisions * self.weights

    def _find_mode(self) -> None:
        """Find the posterior mode of the weights, by damped Newton steps."""
        prior, likelihood = self.prior, self.likelihood
        self.rows = rows = prior.basis.completed(self.design, self.inputs)
        if isinstance(likelihood, Bernoulli):
            signal = prior.parts[OWN, [LINEAR, NTK]].sum() * prior.basis.at_ntk.any()
            noise = prior.unit * math.exp(prior.theta["noise"].item())
            self.likelihood = likelihood = likelihood.at_signal(signal / noise)
        theta = within(prior.theta, self._bounds())
        left = float(prior.basis.residual_diag(rows).mean()) * self.weight
        self.prior = prior = replace(prior, theta=theta, unexplained=left)
        self.residual_variance = prior.residual_variance(rows) / self.pooled
        self.design[:, -1] = 0.0
        for _ in range(12):
            self.expected = likelihood.possible(self.expected)
            values, precisions = self._sites()
            precisions /= prior.noise(self.arms)
            self.plain = as_noise(
                rows.design, self.residual_variance, values, precisions
            )
            designs = {arm: self.plain[i] for arm, i in self.groups.items()}
            if self.deviations is not None:
                self.within = self._within(self.deviations, values, precisions)
            self.posterior = LatentPosterior.of(
                prior, self.directions, designs, self.within
            )
            self.fitted = self.posterior.fitted(rows.design, self.groups.items())
            is_settled = self._update_offsets()
            latent = self.fitted + self.offsets
            if not likelihood.bend:
                self.expected = likelihood.mean(latent)
                if is_settled:
                    break
                continue
            before = likelihood.latent(self.expected)
            after = likelihood.possible(likelihood.mean(latent.clip(-300, 300)))
            step = (likelihood.latent(after) - before) * likelihood.bend
            largest = max(np.abs(step[i]).mean() for i in self.groups.values())
            if largest < 0.03 and is_settled:
                break
            self.expected = likelihood.mean(before + step.clip(-1, 1) / likelihood.bend)

    def _within(self, deviations: Array, values: Array, precisions: Array) -> Array:
        """Return what changes of the arms' features show, given the rest of the fit."""
        errors = values + self.offsets - self.likelihood.latent(self.expected)
        precisions = precisions / (1 + precisions * self.residual_variance)
        design = self.rows.design[:, : self.prior.n_crossed]
        return within_gram(deviations, design, errors + self.offsets, precisions)

    def _update_offsets(self) -> bool:
        """Find what those changes add to each row. Return whether that has settled."""
        if self.deviations is None:
            return True
        before = self.offsets
        self.offsets = self.posterior.effect(self.deviations, self.rows.design)
        return bool(np.std(self.offsets - before) <= 0.05 * self.offsets.std() + 1e-3)

    def evidence(self) -> MarginalLikelihood:
        """Return the objective, with the likelihood expanded about the current fit."""
        self.design[:, -1], precisions = self._sites()
        counts, squares = self.fade, np.zeros(len(self.y))
        if isinstance(self.likelihood, Bernoulli):  # a rate stands for all its trials
            is_rate = (self.table[:, POOLED] == 1) & (self.y * self.y < self.y)
            counts = np.where(is_rate, self.weights, counts)
            std = self.likelihood.slope_and_std(self.expected)[1]
            squares = is_rate * self.weights * self.y * (1 - self.y) / std**2
        within = {
            arm: ((counts[i] - 1).sum(), squares[i].sum())
            for arm, i in self.groups.items()
        }
        parts = self.inputs, self.design, self.groups, self.blocks, self.arms
        rows = self.weights, precisions / self.weights, self.pooled
        return MarginalLikelihood(
            self.prior, self.directions, *parts, *rows, within, self.weight, self.within
        )

    def tune(self) -> None:
        """Optimise the hyperparameters, in turns with a new search for the mode."""
        slight = TOLERANCE * len(self.y)
        for k in range(N_ROUNDS):
            evidence = self.evidence()
            n_steps = N_STEPS * (8 if k or self.old is None else 1)
            theta, gain, known = optimise(evidence, self._bounds(), n_steps, slight)
            self.prior = evidence.prior_at(theta)
            self.n_parameters = float(known["parts"][[FEATURES, OWN]].sum())
            self._find_mode()
            if gain < GAIN + 10 * slight:
                break

    def process(self, last_stamp: float, *, exactly: bool) -> LatentProcess:
        """Return the fitted process, with rows up to `last_stamp` in its coreset.

        Unless `exactly`, the residual counts as noise, which saves time if another
        refit follows at once.
        """
        prior, (values, precisions) = self.prior, self._sites()
        precisions /= prior.noise(self.arms)
        signal = self.residual_variance * precisions * (self.table[:, POOLED] == 1)
        is_exact = bool(np.mean(signal) > MIN_RESIDUAL)
        posterior = self.posterior
        if is_exact and exactly:
            posterior = self._exact_posterior(values, precisions, signal)
        is_old = self.table[:, STAMP] <= last_stamp
        residuals = values - self.fitted
        precisions = precisions / (1 + precisions * self.residual_variance)

        def with_effects(effects: CategoryEffects, i: Array) -> CategoryEffects:
            X = self.table[i, CONTEXT:]
            return effects.extended(prior, X, self.arms[i], residuals[i], precisions[i])

        past = effects = (
            CategoryEffects() if self.old is None else self.old.past_effects
        )
        if prior.basis.columns.has_effects:
            past = with_effects(past, is_old & ~self.in_coreset)
            effects = with_effects(past, ~is_old & ~self.in_coreset)
        coreset = self.table[self.in_coreset]
        if (is_old & ~self.in_coreset).any():
            i, size = is_old | self.in_coreset, self.settings.capacity / 2
            slopes = self.likelihood.slope_and_std(self.expected)[0]
            rows = self.table, self.rows.design, residuals, precisions, slopes
            coreset = select_coreset(self.posterior, size, *(part[i] for part in rows))
        if self.deviations is not None:
            posterior = posterior.redirected(self.latest)
        parts = self.likelihood, posterior, is_exact, self.n_parameters, coreset
        return LatentProcess(*parts, past, effects)

    def _exact_posterior(
        self, values: Array, precisions: Array, signal: Array
    ) -> LatentPosterior:
        """Condition each arm's residual on the rows that are most informative of it."""
        prior, exact, designs, gain = self.prior, {}, {}, 0.0
        ranks = np.round(np.log(signal + 1e-300)) + self.table[:, STAMP] * 1e-12
        for arm, i in self.groups.items():
            n = min(np.count_nonzero(signal[i]), self.settings.budget or len(signal))
            best = i.start + np.argsort(-ranks[i], kind="stable")[:n]
            designs[arm] = self.plain[i].copy()
            if n:
                at = self.posterior.stages(arm, self.rows[best]), values[best]
                exact[arm], design, more = with_exact(
                    prior, None, *at, precisions[best]
                )
                designs[arm][best - i.start] = design
                gain += more
        posterior = LatentPosterior.of(prior, self.directions, designs, self.within)
        return replace(posterior, exact=exact, own_gain=posterior.own_gain + gain)


def select_coreset(
    posterior: LatentPosterior, size: float, table: Array, *fit: Array
) -> Array:
    """Return about `size` weighted rows that stand for a table.

    Rows are sampled systematically by their leverage, so that each weight of the model
    keeps some that inform it. `fit` has each row's design, error and precision, and the
    slope of its link.
    """
    design, residuals, precisions, slopes = fit
    groups, leverages = rows_by_arm(table[:, ARM].astype(np.intp)), precisions.copy()
    for arm, i in groups:
        left, own = posterior.own_stage(arm, design[i])
        leverages[i] *= own + squared_norms(posterior.on_shared(arm, left))
    leverages, parts = leverages * (size / leverages.sum()), []
    for _, i in groups:
        chances = leverages[i].clip(min(4 / len(leverages[i]), 1), 1)
        kept = np.flatnonzero(np.diff(np.floor(chances.cumsum() + 0.5), prepend=0))
        rows, pooled = table[i][kept], 1 / chances[kept]
        moves = _target_shifts(
            design[i, :-1], residuals[i], precisions[i], kept, pooled
        )
        rows[:, REWARD] += slopes[i][kept] * moves
        rows[:, [WEIGHT, POOLED]] *= pooled[:, None]
        parts.append(rows)
    return np.vstack(parts)


def _target_shifts(
    design: Array, residuals: Array, precisions: Array, kept: Array, pooled: Array
) -> Array:
    """Return shifts of the coreset's targets that give it the gradient of all rows.

    Each kept row's error is first shrunk to that of a mean of the rows it stands for.
    """
    new, weights = residuals[kept] / np.sqrt(pooled), precisions[kept] * pooled
    some, free = design[kept], 1 - 1 / pooled
    lacking = (precisions * residuals).dot(design) - (weights * new).dot(some)
    ridge = 1e-3 * np.einsum("i,ij,ij->j", precisions, design, design) + 1e-12
    some = some / np.sqrt(ridge)
    gram = product(some.T * (weights * free), some) + np.eye(len(ridge))
    step = linalg.solve(gram, lacking / np.sqrt(ridge), assume_a="pos")
    return new + free * some.dot(step) - residuals[kept]
