"""Keeping the mean of a metric within bounds, by putting a price on it.

Each guarded metric has a model of its own, which learns from the same decisions as the
bandit. The bandit's rule then chooses by the Lagrangian: the expected reward less each
metric's price times its expected value. So it spares those whom an arm would harm. The
prices are the least at which the rule keeps the bounds on a sample of recent contexts.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._learner import Learner
from .._utils.typing import Array, Data
from ..data import NoContext, RequestFormat, RoundBatch, split_pipeline, transform
from ..estimators import ArmBandit, AutoPolicy
from ..estimators._arm_bandit import arms_of, read_rounds
from ..estimators._base import read_rows
from ..rules._belief import Belief, Rule
from ._bandits import accepts_of, follow_arms
from ._settings import Settings
from .store import Rows, unpack_masks

# The prices are set on so many of the latest rounds.
_SAMPLE_SIZE = 1000
# At the highest price, a metric counts so many times as much as the reward, each in
# units of its standard deviation. The rule then does next to the least harm.
_HIGHEST_PRICE = 100.0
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
    #: The latest rounds: each one's stored context, and its mask in hexadecimal.
    sample: list[list[Any]] = field(default_factory=list)
    prices: dict[str, float] = field(default_factory=dict)
    #: The `weight` and the `shifts`, by arm, of a `_Mixture`.
    weight: float = 0.0
    shifts: dict[int, float] = field(default_factory=dict)
    #: For a metric whose bound cannot be kept, the best mean that can be expected.
    unmet: dict[str, float] = field(default_factory=dict)

    def follow_arms(self, bandit: ArmBandit) -> None:
        for model in self.models.values():
            follow_arms(model, arms_of(bandit))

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
                model = ArmBandit(policy, arms=arms.labels, arm_features=arms.features)
                follow_arms(model, arms)
            own = log.copy()
            own["reward"] = values.reshape(own["reward"].shape)
            models[name], errors[name] = model.partial_fit(X, own), error
        i = np.linspace(0, n - 1, min(n, _SAMPLE_SIZE)).astype(int)
        latest = [[rows["context"][t], rows["available"][t].hex()] for t in i]
        sample = [*self.sample, *latest][-_SAMPLE_SIZE:]
        n += self.n_rounds
        return replace(self, models=models, errors=errors, n_rounds=n, sample=sample)

    def set_prices(self, bandit: Any, form: RequestFormat, settings: Settings) -> None:
        """Find the prices at which the bandit, as it now is, keeps the bounds."""
        self.prices, self.weight, self.shifts, self.unmet = {}, 0.0, {}, {}
        names = [name for name in settings.bounds if name in self.models]
        if not names or not (found := self._sampled_rounds(bandit, form)):
            return
        last, table, mask = found
        arms, learner, batch = read_rounds(last, table, mask)
        reward = learner.beliefs(batch)[0]
        metrics = {name: self._belief(name, last, table, mask) for name in names}
        held_out = settings.holdout * np.equal(arms.offered, settings.control or 0)

        def proba(prices: dict[str, float]) -> Array:
            return learner.probabilities(_net(reward, metrics, prices))

        def mean(name: str, chances: Array) -> float:
            chances = (1 - settings.holdout) * chances + held_out
            expected = np.mean(np.sum(chances * metrics[name].mean, axis=1))
            return float(expected + self.errors[name])

        # Each price depends on the others, so several metrics take turns.
        prices, last_priced = dict.fromkeys(names, 0.0), None
        for name in names * (1 if len(names) == 1 else 4):
            unit = reward.scale / metrics[name].scale
            prices[name], cheaper, bound = _least_price(
                lambda price, k=name: mean(k, proba(prices | {k: price})),  # type: ignore[misc]
                *settings.bounds[name],
                unit,
            )
            self.unmet.pop(name, None)
            if abs(prices[name]) == unit * _HIGHEST_PRICE:
                self.unmet[name] = mean(name, proba(prices))
            elif prices[name]:
                last_priced = name, cheaper, bound
        self.prices = prices
        if last_priced is None:
            return

        # A rule that is not random changes all rounds of one kind at a single price.
        # Mixing its choices on both sides of that price uses up the bound.
        name, cheaper, bound = last_priced
        safe, values = proba(prices), metrics[name].mean
        changes = np.abs(proba(prices | {name: cheaper}) - safe).sum(axis=1) > 0.1
        if changes.any():
            shifts = 2 * (prices[name] - cheaper) * values[changes].mean(axis=0)
            net = _net(reward, metrics, prices)
            bold = learner.probabilities(replace(net, mean=net.mean + shifts))
            if step := mean(name, bold) - mean(name, safe):
                self.weight = min(max((bound - mean(name, safe)) / step, 0.0), 1.0)
                self.shifts = dict(zip(arms.offered, shifts.tolist(), strict=True))

    def problems(self, rows: Rows, settings: Settings) -> Iterator[str]:
        """Name each bound that the models cannot keep, if recent rounds confirm it."""
        for name, best in self.unmet.items():
            if name not in settings.bounds or len(rows["id"]) < 4:
                continue
            values = rows[f"metric:{name}"][len(rows["id"]) // 2 :]
            least, most = settings.bounds[name]
            bound = most if most is not None and best > most else least
            if bound is None:
                continue
            excess = (values.mean() - bound) * np.sign(best - bound)
            if excess > 3 * values.std() / math.sqrt(len(values)):
                yield (
                    f"The guardrail on {name!r} cannot be met: its bound is {bound:g}, "
                    f"and no choice of arms is expected to do better than {best:.3g}. "
                    "The bandit comes as near to it as it can, whatever the reward. "
                    "Add an arm that keeps it, or call update(guardrails=...)."
                )

    def _sampled_rounds(
        self, bandit: Any, form: RequestFormat
    ) -> tuple[ArmBandit, Data, Array] | None:
        """Return the last step, and its table and mask for the sample."""
        contexts, packed = zip(*self.sample, strict=True)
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
        if not (prices := {name: p for name, p in self.prices.items() if p}):
            return learner
        metrics = {name: self._belief(name, bandit, table, mask) for name in prices}
        rule = learner.rule
        if self.weight:
            shifts = [self.shifts.get(arm, 0.0) for arm in arms_of(bandit).offered]
            rule = _Mixture(rule, self.weight, np.array(shifts))
        options = learner.epsilon, learner.surplus
        return _PricedLearner(learner.model, rule, *options, metrics, prices)


@dataclass(slots=True)
class _PricedLearner(Learner):
    """A learner for one batch, which also knows the metrics that are expected there."""

    metrics: dict[str, Belief]
    prices: dict[str, float]

    def beliefs(self, batch: RoundBatch) -> list[Belief]:
        return [_net(Learner.beliefs(self, batch)[0], self.metrics, self.prices)]


@dataclass(frozen=True)
class _Mixture:
    """A rule that, with the probability `weight`, sees each arm's mean shifted."""

    rule: Rule
    weight: float
    shifts: Array

    def probabilities(self, belief: Belief) -> Array:
        plain = self.rule.probabilities(belief)
        shifted = self.rule.probabilities(
            replace(belief, mean=belief.mean + self.shifts)
        )
        return plain + self.weight * (shifted - plain)


def _net(
    reward: Belief, metrics: dict[str, Belief], prices: dict[str, float]
) -> Belief:
    """Return the belief about the reward less the priced metrics."""
    mean, std, scale, offset = reward.mean, reward.std, reward.scale, reward.offset
    for name, price in prices.items():
        metric = metrics[name]
        mean, offset = mean - price * metric.mean, offset - price * metric.offset
        scale = math.hypot(scale, price * metric.scale)
        if std is not None and metric.std is not None:
            std = np.hypot(std, price * metric.std)
    return replace(reward, mean=mean, std=std, scale=scale, offset=offset)


def _least_price(
    mean_at: Callable[[float], float],
    least: float | None,
    most: float | None,
    unit: float,
) -> tuple[float, float, float]:
    """Find by bisection the price nearest 0 at which a mean keeps its bounds.

    Returns it, a slightly smaller one that does not, and the bound. The price of a
    lower bound is negative. If no price will do, it is the highest.
    """
    free = mean_at(0.0)
    if most is not None and free > most:
        sign, bound = 1.0, most
    elif least is not None and free < least:
        sign, bound = -1.0, least
    else:
        return 0.0, 0.0, free
    low, high = 0.0, sign * unit * _HIGHEST_PRICE
    for _ in range(26 if sign * mean_at(high) <= sign * bound else 0):
        middle = (low + high) / 2
        is_kept = sign * mean_at(middle) <= sign * bound
        low, high = (low, middle) if is_kept else (middle, high)
    return high, low, bound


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
