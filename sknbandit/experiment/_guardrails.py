"""Keeping the mean of a metric within bounds, by putting a price on it.

Each guarded metric has a model of its own, which learns from the same decisions as the
bandit. The bandit's rule then sees each arm's expected reward less the price of its
expected metrics, and so spares those whom an arm would harm. After each training batch,
the prices are set anew on a sample of recent contexts; see `limits._lagrangian`.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._learner import Learner
from .._utils.typing import Array, Data
from ..data import NoContext, RequestFormat, RoundBatch, split_pipeline, transform
from ..estimators import ArmBandit, AutoPolicy
from ..estimators._arm_bandit import arms_of, read_rounds
from ..estimators._base import read_rows
from ..limits._lagrangian import MetricBelief, Mixture, find_mixture_within_budget
from ..rules._belief import Belief
from ._bandits import accepts_of
from ._settings import Settings
from .store import Rows, unpack_masks

# The prices are set on so many of the latest rounds.
_SAMPLE_SIZE = 1000
# The models' errors are averaged over about this share of the rounds so far.
_MEMORY = 0.25


@dataclass
class Guardrails:
    """The models and prices of the guarded metrics, as a checkpoint keeps them."""

    models: dict[str, ArmBandit] = field(default_factory=dict)
    #: How far each metric has lately come above its model's prediction, on average.
    #: Choosing by a model favours its errors, so that this is seldom 0.
    errors: dict[str, float] = field(default_factory=dict)
    n_rounds: int = 0
    #: The latest rounds: each one's stored context, mask in hexadecimal, arm and cost.
    sample: list[list[Any]] = field(default_factory=list)
    #: The weight of each part of the `Mixture`, and each metric's price in those parts.
    weights: list[float] = field(default_factory=list)
    prices: dict[str, list[float]] = field(default_factory=dict)
    #: For a metric whose bound cannot be kept, the best mean that can be expected.
    unmet: dict[str, float] = field(default_factory=dict)

    def after(
        self, bandit: ArmBandit, table: Data, log: Array, rows: Rows, names: list[str]
    ) -> Guardrails:
        """Return the guardrails that have learned some rounds too. The prices stay."""
        if not names:
            return Guardrails()
        X, n, arms = _input_of(bandit, table), len(log), arms_of(bandit)
        models, errors, rate = {}, {}, n / (n + _MEMORY * self.n_rounds)
        for name in names:
            values, error = rows[f"metric:{name}"], self.errors.get(name, 0.0)
            if name in self.models:
                model = copy.copy(self.models[name])
                predicted = _predict_chosen(model, X, rows["arm"])
                error += rate * (float(np.mean(values - predicted)) - error)
            else:
                policy = AutoPolicy(column_types=accepts_of(bandit).column_types)
                model = ArmBandit(
                    policy, arms=bandit.arms, arm_features=bandit.arm_features
                )
                model._arms = arms
            own = log.copy()
            own["reward"] = values.reshape(own["reward"].shape)
            models[name], errors[name] = model.partial_fit(X, own), error
        i = np.linspace(0, n - 1, min(n, _SAMPLE_SIZE)).astype(int).tolist()
        costs, chosen = np.nan_to_num(rows["cost"]).tolist(), rows["arm"].tolist()
        masks: Any = rows["available"]
        latest = [[rows["context"][t], masks[t].hex(), chosen[t], costs[t]] for t in i]
        sample = [*self.sample, *latest][-_SAMPLE_SIZE:]
        n += self.n_rounds
        return replace(self, models=models, errors=errors, n_rounds=n, sample=sample)

    def set_prices(self, bandit: Any, form: RequestFormat, settings: Settings) -> None:
        """Find the prices at which the bandit, as it now is, keeps the bounds."""
        self.weights, self.prices, self.unmet = [], {}, {}
        names = [name for name in settings.bounds if name in self.models]
        if not names or not (found := self._sampled_rounds(bandit, form)):
            return
        last, table, mask = found
        arms, learner, batch = read_rounds(last, table, mask)
        metrics = [self._belief(name, last, table, mask) for name in names]
        belief = MetricBelief.of(
            learner.beliefs(batch)[0], metrics, np.zeros(len(names))
        )
        belief.metric_means += [self.errors[name] for name in names]
        held_out = settings.holdout * np.isin(arms.offered, settings.controls)

        def proba_of(priced: Belief) -> Array:
            return (1 - settings.holdout) * learner.probabilities(priced) + held_out

        # The means are estimates, so this aims two standard errors inside the bounds.
        bounds = [
            _narrowed(settings.bounds[name], 2 * metric.scale / self.n_rounds**0.5)
            for name, metric in zip(names, metrics, strict=True)
        ]
        chosen, costs = map(np.array, [*zip(*self.sample, strict=True)][2:])
        totals, counts = (
            np.bincount(chosen, w, len(arms.labels)) for w in (costs, None)
        )
        cost = (totals / np.maximum(counts, 1))[arms.offered]
        weights, prices, missed = find_mixture_within_budget(
            belief, proba_of, bounds, cost, costs.mean()
        )
        if prices.any():
            self.weights = weights.tolist()
            self.prices = dict(zip(names, prices.T.tolist(), strict=True))
        for name, (least, most), gap in zip(
            names, bounds, missed.tolist(), strict=True
        ):
            if gap:
                self.unmet[name] = gap + (most if gap > 0 else least)

    def _sampled_rounds(
        self, bandit: Any, form: RequestFormat
    ) -> tuple[ArmBandit, Data, Array] | None:
        """Return the last step, and its table and mask for the sample."""
        contexts, packed, _, _ = zip(*self.sample, strict=True)
        X = form.table(np.array(contexts, object), keep_types=accepts_of(bandit).raw)
        steps, last, X = split_pipeline(bandit, X)
        table = NoContext.of(len(packed)) if X is None else transform(steps, X)
        if not (arms := arms_of(last)).offered:
            return None
        bits = np.array([*map(bytes.fromhex, packed)], dtype=object)
        masks, which = unpack_masks(bits, len(arms.labels))
        masks = masks[:, arms.offered]
        masks[:, ~masks.any(axis=0)] = True  # arms that were added since
        masks[~masks.any(axis=1)] = True  # rounds whose arms were removed since
        return last, table, masks[which]

    def _belief(self, name: str, bandit: ArmBandit, table: Data, mask: Data) -> Belief:
        X = _input_of(bandit, table)
        _, learner, batch = read_rounds(self.models[name], X, mask)
        return learner.beliefs(batch)[0]

    def guarded(
        self, learner: Learner, bandit: ArmBandit, table: Data, mask: Array | None
    ) -> Learner:
        """Return a learner for these rounds, whose beliefs are net of the prices."""
        if not self.prices:
            return learner
        metrics = [self._belief(name, bandit, table, mask) for name in self.prices]
        weights, prices = np.array(self.weights), np.transpose([*self.prices.values()])
        rule = Mixture(learner.rule, weights, prices)
        options = learner.epsilon, learner.surplus
        return _PricedLearner(learner.model, rule, *options, metrics, weights @ prices)


@dataclass(slots=True)
class _PricedLearner(Learner):
    """A learner for one batch, which also knows the metrics that are expected there."""

    metrics: list[Belief]
    prices: Array

    def beliefs(self, batch: RoundBatch) -> list[Belief]:
        reward = Learner.beliefs(self, batch)[0]
        return [MetricBelief.of(reward, self.metrics, self.prices)]


def _narrowed(bounds: Sequence[Any], margin: float) -> tuple[Any, Any]:
    """Move each bound inwards by a margin, as far as they do not cross."""
    least, most = bounds
    if least is None or most is None:
        return (None, most - margin) if least is None else (least + margin, None)
    margin = min(margin, (most - least) / 2)
    return least + margin, most - margin


def _input_of(bandit: ArmBandit, table: Data) -> Data:
    """Return what a metric's model reads: the raw table, or else the bandit's rows."""
    if type(table) is NoContext or accepts_of(bandit).categories:
        return table
    return read_rows(bandit, table)[0]


def _predict_chosen(model: ArmBandit, X: Data, arms: Array) -> Array:
    rows, learner = read_rows(model, X)
    predicted = np.empty(len(arms))
    for arm in np.unique(arms).tolist():
        predicted[arms == arm] = learner.model.mean(rows[arms == arm], [arm])[:, 0]
    return predicted
