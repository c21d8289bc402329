"""The ledger of a period: what has been used, the prices, and a forecast of traffic."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

import numpy as np

from .._utils.typing import Array

# Traffic is counted in so many equal parts of a period.
_N_BINS = 96
# The weight of the latest period in the usual traffic, once there have been several.
_RECENCY = 0.3
# `Ledger.typical` is a moving average over about so many rounds.
_MEMORY = 1000
# In the first period, the traffic so far is as much evidence as at most so many calls.
_TRUST = 1000


@dataclass
class Ledger:
    """What pacing knows about one period, and has learned from the earlier ones.

    `used`, `prices` and `price_sums` have an entry for each *resource*: money first,
    and then the rounds of each arm, by its number.
    """

    used: Array = field(default_factory=lambda: np.zeros(1))
    #: For one unit of a resource, in standard deviations of the rewards.
    prices: Array = field(default_factory=lambda: np.zeros(1))
    #: Over the rounds that have been decided in this period.
    price_sums: Array = field(default_factory=lambda: np.zeros(1))
    #: The rounds asked for in each part of this period, refused ones included.
    traffic: Array = field(default_factory=lambda: np.zeros(_N_BINS))
    #: A moving average of the earlier periods' `traffic`.
    usual: Array = field(default_factory=lambda: np.zeros(_N_BINS))
    #: The means of a round's spread of rewards, spread of costs, least cost, and the
    #: control's cost above that.
    typical: Array = field(default_factory=lambda: np.zeros(4))
    n_typical: float = 0.0  # the rounds in `typical`
    n_periods: float = 0.0  # the periods in `usual`
    n_calls: float = 0.0  # in this period
    first: float = 0.0  # the position in this period of its earliest call

    def to_bytes(self) -> bytes:
        numbers = self.n_typical, self.n_periods, self.n_calls, self.first
        fixed = numbers, self.typical, self.traffic, self.usual
        parts = *fixed, self.used, self.prices, self.price_sums
        return np.concatenate(parts, dtype="<f8").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Ledger:
        values, end = np.frombuffer(data, "<f8").copy(), 8 + 2 * _N_BINS
        traffic, usual = values[8:end].reshape(2, -1)
        used, prices, sums = values[end:].reshape(3, -1)
        return cls(
            used, prices, sums, traffic, usual, values[4:8], *values[:4].tolist()
        )

    def resources(self, arms: list[int]) -> Array:
        """Return the entries of money and of these arms, making room for new arms."""
        if (missing := max(arms) + 2 - len(self.used)) > 0:
            arrays = self.used, self.prices, self.price_sums
            self.used, self.prices, self.price_sums = np.pad(
                arrays, [(0, 0), (0, missing)]
            )
        return np.array([-1, *arms]) + 1

    def observe(self, means: Array, n_rounds: int) -> None:
        """Add some rounds, of which these are the means, to `typical`."""
        self.n_typical = min(self.n_typical, _MEMORY) + n_rounds
        self.typical += (means - self.typical) * (n_rounds / self.n_typical)

    def count(self, position: float, n_rounds: int) -> float:
        """Count a call, and return how many more rounds this period should bring.

        `position` is the share of the period that has passed.
        """
        self.first = min(self.first, position) if self.n_calls else position
        self.n_calls += 1
        self.traffic[int(position * _N_BINS)] += n_rounds
        seen, left = float(self.traffic.sum()), 1 - position
        if not self.n_periods:
            return self._first_forecast(position, seen)
        # The usual traffic, scaled to this period's. Calls may come somewhat earlier or
        # later than usual, as a scheduled job's do, without changing that scale.
        total = float(self.usual.sum())
        least, most = (_before(self.usual, position + d * left) for d in (-0.06, 0.06))
        expected, prior = min(max(seen, least), most), 0.02 * total + 5
        return max(total - expected, 0.0) * (seen + prior) / (expected + prior)

    def _first_forecast(self, position: float, seen: float) -> float:
        """Forecast without a history, by smooth cycles that fit the calls so far."""
        logs, rates, sums = _cycles()

        def before(position: float) -> Array:
            whole, part = divmod(position * _N_BINS, 1)
            return sums[int(whole)] + part * rates[int(whole)]

        # The calls span one interval fewer than their number. Until they show how long
        # that is, it counts as an hour of a day.
        n, past = self.n_calls, before(position)
        interval = max((position - self.first) / max(n - 1, 1), 1 / 24 / n) * _N_BINS
        exposure = np.maximum(past - before(self.first), 0)
        exposure += interval * rates[int(position * _N_BINS)]
        # A multinomial likelihood, tempered because no such cycle is exactly right.
        fit = (self.traffic @ logs / seen - np.log(exposure)) / (1 / n + 1 / _TRUST)
        weights = np.exp(fit - fit.max())
        to_come = np.maximum(sums[-1] - past, 0)
        return float(seen * weights @ (to_come / exposure) / weights.sum())

    def following(self) -> Ledger:
        """Return the next period's ledger, which starts from this one's mean prices."""
        traffic, first = self.traffic.copy(), int(self.first * _N_BINS)
        if not self.n_periods and first + 1 < _N_BINS:  # it may have begun part-way
            traffic[:first] = traffic[first + 1 :].mean()
        weight = max(1 / (self.n_periods + 1), _RECENCY)
        n_rounds = self.used[1:].sum()
        return Ledger(
            0 * self.used,
            self.price_sums / n_rounds if n_rounds else self.prices.copy(),
            0 * self.used,
            usual=self.usual + weight * (traffic - self.usual),
            typical=self.typical.copy(),
            n_typical=self.n_typical,
            n_periods=self.n_periods + 1,
        )


@functools.cache
def _cycles() -> tuple[Array, Array, Array]:
    """Return a prior sample of smooth cycles of traffic, by bin and cycle.

    The arrays are the log rates, the rates, and the sums of the rates before each bin.
    """
    harmonics = np.array([1, 2, 3])
    angles = 2 * np.pi * np.outer(np.arange(0.5, _N_BINS) / _N_BINS, harmonics)
    waves = np.hstack([np.cos(angles), np.sin(angles)]) / np.tile(harmonics, 2) ** 2
    logs = 0.7 * waves @ np.random.default_rng(0).normal(size=(6, 400))
    rates = np.exp(logs)
    return logs, rates, np.vstack([0 * rates[0], rates.cumsum(axis=0)])


def _before(traffic: Array, position: float) -> float:
    """Return the rounds before a position, spreading each bin's evenly over it."""
    whole, part = divmod(max(position, 0.0) * _N_BINS, 1)
    return float(traffic[: int(whole)].sum() + part * traffic[int(whole)])
