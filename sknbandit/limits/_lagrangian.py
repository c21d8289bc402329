"""Bounds on the means of metrics, which a rule keeps by seeing them priced.

At given prices, a rule chooses by the Lagrangian: each action's expected reward, less
each metric's price times its expected value. One set of prices may not do, because all
rounds of one kind can change arms at the same price. So the choice is a mixture over a
few sets, which `find_mixture` finds by column generation (Dantzig and Wolfe 1960).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy import optimize

from .._utils.forks import in_fresh_thread
from .._utils.typing import Array
from ..rules._belief import Belief, Rule

# At the highest price, a metric counts so many times as much as the reward, each in
# units of its standard deviation. The rule then does next to the least harm.
_HIGHEST_PRICE = 100.0
_MAX_COLUMNS = 40


@dataclass(slots=True, eq=False, kw_only=True)
class MetricBelief(Belief):
    """A belief about the reward, with those about the metrics beside it.

    Its `mean` is net of the metrics at `prices`, so that limits can be priced on top.
    """

    prices: list[float]
    metric_means: Array  # of shape (n_rounds, n_actions, n_metrics), as is the next
    metric_stds: Array
    metric_scales: list[float]
    metric_offsets: list[float]

    @classmethod
    def of(cls, reward: Belief, metrics: list[Belief], prices: Array) -> MetricBelief:
        means = np.stack([metric.mean for metric in metrics], axis=2)
        given = {f.name: getattr(reward, f.name) for f in fields(Belief)}
        return cls(
            **given | {"mean": reward.mean - means @ prices},
            prices=prices.tolist(),
            metric_means=means,
            metric_stds=np.stack(
                [np.asarray(metric.std) for metric in metrics], axis=2
            ),
            metric_scales=[metric.scale for metric in metrics],
            metric_offsets=[metric.offset for metric in metrics],
        )

    def at(self, prices: Array) -> Belief:
        """Return the belief about the Lagrangian at some prices."""
        given = {f.name: getattr(self, f.name) for f in fields(Belief)}
        given["mean"] = self.mean + self.metric_means @ (self.prices - prices)
        given["offset"] = self.offset - float(prices @ self.metric_offsets)
        given["scale"] = math.hypot(self.scale, *prices * self.metric_scales)
        if self.std is not None:
            priced = np.linalg.norm(self.metric_stds * prices, axis=2)
            given["std"] = np.hypot(self.std, priced)
        return Belief(**given)


@dataclass(frozen=True)
class Mixture:
    """A rule that applies another at each row of `prices`, with some `weights`."""

    rule: Rule
    weights: Array
    prices: Array

    def probabilities(self, belief: Any) -> Array:
        parts = [self.rule.probabilities(belief.at(prices)) for prices in self.prices]
        return np.tensordot(self.weights, parts, 1)


def find_mixture(
    belief: MetricBelief,
    proba_of: Callable[[Belief], Array],
    bounds: Sequence[Sequence[float | None]],
) -> tuple[Array, Array, Array]:
    """Return the mixture with the most reward that keeps each metric's bounds.

    `belief` has the prices 0. If the bounds cannot be kept, the mixture comes as near
    as it can. Returns its weights, its prices, and how far each metric's expected mean
    then lies above its most or, if negative, below its least.
    """
    # Each bound becomes a row of ``signs @ means <= limits``, in standard deviations.
    ends = [
        (np.eye(len(bounds))[k] * sign / belief.metric_scales[k], k, end)
        for k, pair in enumerate(bounds)
        for sign, end in zip((-1, 1), pair, strict=True)
        if end is not None
    ]
    signs = np.array([row for row, _, _ in ends])
    limits = np.array([row[k] * end for row, k, end in ends])

    def column(prices: Array) -> tuple[float, Array]:
        """Return the mean reward at some prices, and the excess over each bound."""
        proba = proba_of(belief.at(prices)) / len(belief.mean)
        means = np.tensordot(proba, belief.metric_means, 2)
        reward = np.sum(proba * (belief.mean - belief.offset)) / belief.scale
        return float(reward), signs @ means - limits

    tried = [np.zeros(len(bounds))]
    columns = [column(tried[0])]
    if (columns[0][1] <= 0).all():
        return np.ones(1), np.array(tried), tried[0]
    while True:
        weights, excess, duals, best = _best_weights(columns)
        prices = belief.scale * duals @ signs
        reward, above = new = column(prices)
        if reward - duals @ above <= best + 1e-5 or len(columns) == _MAX_COLUMNS:
            break
        tried.append(prices)
        columns.append(new)
    is_used = weights > 1e-9
    missed = (excess * (excess > 1e-7)) @ np.sign(signs) * belief.metric_scales
    return weights[is_used] / weights[is_used].sum(), np.array(tried)[is_used], missed


def find_mixture_within_budget(
    belief: MetricBelief,
    proba_of: Callable[[Belief], Array],
    bounds: Sequence[Sequence[float | None]],
    cost: Array,
    spend: float,
) -> tuple[Array, Array, Array]:
    """Do `find_mixture` for rounds that may be held to a mean `spend` by a budget.

    A budget puts a price on each action's `cost`, and may so drive rounds from a dear,
    harmless action to a harmful one. Then the mixture is found together with that
    price. Otherwise the budget is ignored: it may not bind, and cannot be relied on.
    """
    found = find_mixture(belief, proba_of, bounds)
    if not np.ptp(cost):
        return found

    def net(price: float) -> MetricBelief:
        return replace(belief, mean=belief.mean - price * (cost - cost.min()))

    def proba(price: float, mixture: tuple[Array, Array, Array]) -> Array:
        parts = [proba_of(net(price).at(prices)) for prices in mixture[1]]
        return np.tensordot(mixture[0], parts, 1) / len(belief.mean)

    def least_price(mixture_at: Callable[[float], Any]) -> float:
        """Return the price of money at which a mixture spends no more."""
        return bisect_price(
            lambda price: (proba(price, mixture_at(price)) @ cost).sum() <= spend,
            belief.scale / np.ptp(cost),
        )

    def excess(price: float) -> Array:
        means = np.tensordot(proba(price, found), belief.metric_means, 2)
        least, most = np.array(bounds, float).T  # None becomes NaN, which fmax skips
        return np.fmax(np.fmax(least - means, means - most), 0) / belief.metric_scales

    if (excess(least_price(lambda _: found)) <= excess(0.0) + 0.01).all():
        return found
    price = least_price(lambda price: find_mixture(net(price), proba_of, bounds))
    return find_mixture(net(price), proba_of, bounds)


def bisect_price(is_enough: Callable[[float], Any], unit: float) -> float:
    """Return the least price that is enough, from 0.01 to 30 units, to within 1%."""
    low, high = 0.01 * unit, 30 * unit
    for _ in range(10):
        price = math.sqrt(low * high)
        low, high = (low, price) if is_enough(price) else (price, high)
    return high


def _best_weights(
    columns: list[tuple[float, Array]],
) -> tuple[Array, Array, Array, float]:
    """Solve the linear programme for the weights of the prices that have been tried.

    Returns the weights, the excess over each bound, the dual variables, and the reward
    less the penalty for any excess.
    """
    rewards, excesses = map(np.array, zip(*columns, strict=True))
    n, m = excesses.shape
    found = in_fresh_thread(
        optimize.linprog,
        np.r_[-rewards, np.full(m, _HIGHEST_PRICE)],
        A_ub=np.c_[excesses.T, -np.eye(m)],
        b_ub=np.zeros(m),
        A_eq=[np.r_[np.ones(n), np.zeros(m)]],
        b_eq=[1.0],
    )
    return found.x[:n], found.x[n:], -found.ineqlin.marginals, -found.fun
