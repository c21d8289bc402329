"""Fitting one latent function anew: its features, its prior, and its posterior."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..._utils.typing import Array
from ._basis import LINEAR, NTK, Basis, knots_for
from ._climb import LIMIT, Bounds, maximised, within
from ._columns import Columns
from ._effects import Effects
from ._evidence import Evidence, blocks_first
from ._history import ARM, CONTEXT, POOLED, REWARD, SLOT, STAMP, TIME, WEIGHT
from ._hyperprior import EVERYWHERE, FEATURES, OWN, Theta, first_theta, resized
from ._likelihoods import Bernoulli, Gaussian, sites
from ._posterior import Posterior, as_noise, with_exact
from ._prior import MEDIAN_NOISE, N_LINEAR, N_NTK, Prior, arm_basis_of, scales_of
from ._process import Process
from ._schedule import AutoSettings, Clock
from ._summary import summarised

# A round of the optimiser has so many steps. Another follows if it gained so much.
N_STEPS, N_ROUNDS, GAIN = 4, 5, 15.0
# A gain of so much for each row is not worth climbing on for. So few rows are cheap.
SLIGHT, CHEAP = 0.001, 500
# The remainder is learned if its variance is this share of the noise's.
FAINT = 0.01
# With it, a small radius gives a smooth function. Clicks may have steps, and get none.
BLUR = 0.99
# The least noise of a click, over its variance: without it, a few columns that fit the
# clicks so far would be trusted for good.
LEAST_NOISE = 0.03


class Refit:
    """A scratch copy of a process's rows: its summary, and then the latest.

    They are put in order of arm, with each arm's block first.
    """

    def __init__(
        self,
        settings: AutoSettings,
        clock: Clock,
        table: Array,
        likelihood: Gaussian,
        old: Process | None,
        categorical: list[int],
        arm_features: Array | None,
    ) -> None:
        self.settings, self.likelihood, self.old = settings, likelihood, old
        n_old = 0 if old is None else len(old.summary)
        table = np.vstack([old.summary, table]) if old and n_old else table
        theta = first_theta(settings.n_features) if old is None else old.prior.theta
        columns = Columns.of(table[:, CONTEXT:], categorical)
        inputs, scales = columns.inputs(table[:, CONTEXT:]), scales_of(theta, columns)
        order, self.blocks = blocks_first(table, inputs * scales)
        self.table = table = table[order]
        self.inputs, self.is_summary = inputs[order], order < n_old
        self.arms, self.y = table[:, ARM].astype(np.intp), table[:, REWARD]
        arms, starts = np.unique(self.arms, return_index=True)
        stops = [*starts[1:].tolist(), len(table)]
        self.groups = dict(zip(arms.tolist(), map(slice, starts, stops), strict=True))
        self.fade = (settings.decay ** (clock.n_rows - table[:, STAMP])).clip(1e-12)
        self.weights = table[:, WEIGHT] * self.fade

        linear = self._linear(columns, theta)
        kernel = settings.depth, 1.0 if isinstance(likelihood, Bernoulli) else BLUR
        basis = Basis.of(columns, self.inputs, *kernel, linear, scales, N_NTK)
        knots, n_slots = knots_for(table[:, TIME], clock.now), table[:, SLOT].max() + 1
        basis = replace(basis, knots=knots, n_slots=int(n_slots))
        arm_basis = arm_basis_of(arm_features, settings.depth)
        n_directions = 0 if arm_basis is None else len(arm_basis.kinds) - 1
        theta = resized(theta, int(arms[-1]) + 1, n_directions)
        self.pooled = table[:, POOLED]
        if isinstance(likelihood, Bernoulli):  # so many alike are from as many contexts
            is_alike = (self.y * self.y == self.y) & (self.pooled == 1)
            self.pooled = np.where(is_alike, table[:, WEIGHT].clip(1), self.pooled)
        weight, signal = float(np.mean(table[:, WEIGHT] / self.pooled)), 1.0
        unit = MEDIAN_NOISE * weight  # a reward may be a mean of many
        if isinstance(likelihood, Bernoulli):  # the medians hold for the logit
            unit, signal = MEDIAN_NOISE, min(4 * likelihood.offset, 1.0)
        self.weight = weight if settings.sigma is None else 0.0
        prior = Prior(theta, basis, arm_basis, settings.has_arms, arms, unit, signal)
        self.prior, self.directions = prior, prior.directions(arm_features)
        self.design = basis.fixed_design(self.inputs, table[:, TIME], table[:, SLOT])
        self.n_parameters = 1.0 if old is None else old.n_parameters

        # Each arm starts from its mean, beside one reward of the overall mean.
        totals = np.bincount(self.arms, self.weights * (self.y - likelihood.offset))
        means = totals / (np.bincount(self.arms, self.weights) + self.weights.mean())
        self.expected = likelihood.offset + means[self.arms]
        if settings.sigma is None and not isinstance(likelihood, Bernoulli):
            # Beside quiet arms, a few rewards would pass for exact.
            counts = np.append(np.bincount(self.arms, table[:, POOLED]), 0).clip(1)
            gaps = np.append(2 * likelihood.latent(likelihood.offset + means), 1)
            gaps[np.setdiff1d(range(len(gaps)), arms)] = 1.0
            self.prior = replace(prior, least_noises=(gaps / counts) ** 2)
        self._settle()

    def _linear(self, columns: Columns, theta: Theta) -> Array:
        """Return the inputs that get a weight, those that go with the rewards first."""
        y = (self.y - self.likelihood.offset) / self.likelihood.scale
        moments = [
            np.einsum("ij,i->j", self.inputs[i], y[i] - y[i].mean())
            for i in self.groups.values()
        ]
        scores = np.sum(np.square(moments), axis=0) + np.sum(moments, axis=0) ** 2
        # This keeps chance from deciding, which would pass for evidence later.
        scores += 8 * len(y) * columns.spread**2
        sources = columns.sources(self.settings.n_features)
        scores *= np.exp(theta["relevance"][EVERYWHERE, sources])
        order = np.argsort(-scores.astype(np.float32), kind="stable")
        is_indicator = order >= len(order) - len(columns.codes)
        return order[is_indicator | (np.cumsum(~is_indicator) <= N_LINEAR)]

    def _bounds(self) -> Bounds:
        """A click's noise is fixed by its rate, as far as the link is logistic.

        An arm's few clicks cannot tell its NTK's size, and too low a one would stick.
        """
        bounds = {"sizes": (0.0, 0.0)} if isinstance(self.likelihood, Bernoulli) else {}
        if self.settings.sigma is not None:
            low = high = self.settings.sigma**2
        elif isinstance(self.likelihood, Bernoulli):
            low, high = max(1 - (1 - self.likelihood.curvature) ** 2, LEAST_NOISE), 1.0
            bounds["roughness"] = -1.0, LIMIT  # or a polynomial would fit each step
        else:
            return bounds
        low, high = (math.log(end / self.prior.unit) for end in (low, high))
        return bounds | {"noise": (low, high), "arms": (0.0, 0.0)}

    def _sites(self) -> tuple[Array, Array]:
        """Return the rows' values, and their precisions at a noise of 1."""
        latent = self.likelihood.latent(self.expected)
        values, precisions = sites(self.likelihood, self.y, latent)
        return values, precisions * self.weights

    def _settle(self) -> None:
        """Find the weights under the prior, by damped steps of Newton's method."""
        prior, likelihood = self.prior, self.likelihood
        self.rows = rows = prior.basis.completed(self.design, self.inputs)
        if isinstance(likelihood, Bernoulli):
            signal = prior.parts[OWN, [LINEAR, NTK]].sum() * prior.basis.at_ntk.any()
            noise = prior.unit * math.exp(prior.theta["noise"].item())
            self.likelihood = likelihood = likelihood.at_signal(signal / noise)
        theta = within(prior.theta, self._bounds())
        left = float(prior.basis.remainder_diag(rows).mean()) * self.weight
        self.prior = prior = replace(prior, theta=theta, unexplained=left)
        self.remainder = prior.remainder_variance(rows) / self.pooled
        self.design[:, -1] = 0.0
        for _ in range(12):
            self.expected = likelihood.possible(self.expected)
            values, precisions = self._sites()
            precisions /= prior.noise(self.arms)
            self.plain = as_noise(rows.design, self.remainder, values, precisions)
            designs = {arm: self.plain[i] for arm, i in self.groups.items()}
            self.posterior = Posterior.of(prior, self.directions, designs)
            self.fitted = self.posterior.fitted(rows.design, self.groups.items())
            if not likelihood.bend:
                break
            before = likelihood.latent(self.expected)
            after = likelihood.possible(likelihood.mean(self.fitted.clip(-300, 300)))
            step = (likelihood.latent(after) - before) * likelihood.bend
            if max(np.abs(step[i]).mean() for i in self.groups.values()) < 0.03:
                break
            self.expected = likelihood.mean(before + step.clip(-1, 1) / likelihood.bend)

    def evidence(self) -> Evidence:
        self.design[:, -1], precisions = self._sites()
        counts, squares = self.fade, np.zeros(len(self.y))
        if isinstance(self.likelihood, Bernoulli):  # a rate tells all of its clicks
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
        return Evidence(self.prior, self.directions, *parts, *rows, within, self.weight)

    def tune(self) -> None:
        """Alternate between the hyperparameters and the likelihood's expansion."""
        slight = SLIGHT * max(len(self.y) - CHEAP, 0)
        for k in range(N_ROUNDS):
            evidence = self.evidence()
            n_steps = N_STEPS * (8 if k or self.old is None else 1)
            theta, gain, known = maximised(evidence, self._bounds(), n_steps, slight)
            self.prior = evidence.prior_at(theta)
            self.n_parameters = float(known["parts"][[FEATURES, OWN]].sum())
            self._settle()
            if gain < GAIN + 10 * slight:
                break

    def process(self, last_stamp: float, *, exactly: bool) -> Process:
        """Return the result. Its summary has the rows up to a stamp too."""
        prior, (values, precisions) = self.prior, self._sites()
        precisions /= prior.noise(self.arms)
        signal = self.remainder * precisions * (self.table[:, POOLED] == 1)
        is_exact = bool(np.mean(signal) > FAINT)
        posterior = self.posterior
        if is_exact and exactly:
            posterior = self._exact_posterior(values, precisions, signal)
        is_old = self.table[:, STAMP] <= last_stamp
        residuals = values - self.fitted
        precisions = precisions / (1 + precisions * self.remainder)

        def with_effects(effects: Effects, i: Array) -> Effects:
            X = self.table[i, CONTEXT:]
            return effects.extended(prior, X, self.arms[i], residuals[i], precisions[i])

        past = effects = Effects() if self.old is None else self.old.past_effects
        if len(prior.basis.columns.categorical):
            past = with_effects(past, is_old & ~self.is_summary)
            effects = with_effects(past, ~is_old & ~self.is_summary)
        summary = self.table[self.is_summary]
        if (is_old & ~self.is_summary).any():
            i, size = is_old | self.is_summary, self.settings.capacity / 2
            slopes = self.likelihood.slope_and_std(self.expected)[0]
            rows = self.table, self.rows.design, residuals, precisions, slopes
            summary = summarised(self.posterior, size, *(part[i] for part in rows))
        parts = self.likelihood, posterior, is_exact, self.n_parameters, summary
        return Process(*parts, past, effects)

    def _exact_posterior(
        self, values: Array, precisions: Array, signal: Array
    ) -> Posterior:
        """Condition each remainder on the rows that tell the most of it."""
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
        posterior = Posterior.of(prior, self.directions, designs)
        return replace(posterior, exact=exact, own_gain=posterior.own_gain + gain)
