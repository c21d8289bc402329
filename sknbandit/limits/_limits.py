"""The `Limits` that a user states, and the `Bounds` on arm counts that they imply."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from .._utils.parameters import check_number
from .._utils.typing import Array, Data
from ..data import check_aligned, check_length, check_vector
from ._periods import Period

# So that 0.1 * 30 counts as 3, and a budget of 0.3 buys three at 0.1.
ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What the rounds of one call, or of each period, may use together.

    No limit is ever exceeded, and the propensities are those of the draw that was
    made. A scarce arm goes to the rounds that are expected to gain the most from it.
    Limits that cannot be met are an error. With a hold-out and no `per`, the control's
    propensity in a held-out round is approximate.

    Parameters
    ----------
    cost : dict, default=None
        What it costs to play an arm once: a number, or an array with a value for each
        round of the call. The arms that it leaves out are free.
    budget : float, default=None
        The most that all rounds together may cost. It need not be used up.
    capacity : dict, default=None
        The most rounds that an arm may get.
    share : dict, default=None
        The least and the most that an arm may get, as a pair of shares of the rounds.
        The least count is rounded up, and the most down. With `per`, they bound the
        arm's probability in each round in which it is available and affordable.
    per : str, timedelta or float, default=None
        The budget and the capacities hold for each such period, across all calls and
        processes of an `Experiment`, and are spread over its traffic. It is
        ``"month"``, whole days such as ``"1D"`` or ``"7D"``, or a part of a day such as
        ``"1h"``. By default they hold for one call of `select` or `decide`.
    timezone : str or zoneinfo.ZoneInfo, default="UTC"
        Whose calendar the periods follow, such as ``"Europe/Zurich"``. Days begin at
        its midnight, and weeks on Monday.

    Examples
    --------
    >>> from sknbandit import ArmBandit, Limits
    >>> limits = Limits(cost={"call": 2}, budget=30, share={"email": (0.6, 0.6)})
    >>> bandit = ArmBandit(arms=["email", "sms", "call"], random_state=0)
    >>> actions = bandit.select(None, n_rounds=100, limits=limits)
    >>> [actions.tolist().count(arm) for arm in bandit.arms]
    [60, 25, 15]
    """

    cost: Any = None
    budget: float | None = None
    capacity: Any = None
    share: Any = None
    per: Any = None
    timezone: str | ZoneInfo = "UTC"

    def __post_init__(self) -> None:
        checks: Any = {
            "cost": _check_cost,
            "capacity": check_number,
            "share": _check_pair,
        }
        for name, check in checks.items():
            if (given := getattr(self, name)) is None:
                continue
            if not hasattr(given, "items"):
                raise TypeError(f"{name} must be a dict by arm; got {given!r}.")
            found = {arm: check(v, f"{name}[{arm!r}]") for arm, v in given.items()}
            object.__setattr__(self, name, found)
        if (self.cost is None) != (self.budget is None):
            raise ValueError(
                "cost and budget go together: give both. To weigh costs against "
                "rewards without a budget, subtract them from the rewards."
            )
        if self.budget is not None:
            check_number(self.budget, "budget")
        if self.per is not None:
            Period.at(0, self.per, self.timezone)
            if sum(least for least, _ in (self.share or {}).values()) > 1 + ROUNDING:
                raise ValueError("The least shares add up to more than 1.")
        elif str(self.timezone) != "UTC":
            raise ValueError("timezone is that of the periods, so it needs per.")


def check_cost_rows(limits: Limits, X: Data) -> None:
    """Raise unless these are limits whose costs can be paired with the rows of `X`."""
    if not isinstance(limits, Limits):
        raise TypeError(f"limits must be a Limits; got {limits!r}.")
    costs = (limits.cost or {}).items()
    if series := {f"cost[{arm!r}]": c for arm, c in costs if hasattr(c, "iloc")}:
        check_aligned(X=X, **series)


def _check_cost(cost: Any, name: str) -> Any:
    if isinstance(cost, float) or not np.ndim(cost):
        return check_number(cost, name)
    values = check_vector(cost, name)
    check_number(float(values.min(initial=0.0)), f"Each value of {name}")
    # A pandas series keeps its index, to be compared with that of the contexts.
    return cost.astype(float) if hasattr(cost, "iloc") else values.astype(float)


def _check_pair(pair: Any, name: str) -> tuple[float, float]:
    if np.shape(pair) != (2,):
        raise TypeError(f"{name} must be a pair such as (0.1, 1); got {pair!r}.")
    least = check_number(pair[0], f"The least of {name}", high=1.0)
    return least, check_number(pair[1], f"The most of {name}", low=least, high=1.0)


@dataclass(frozen=True)
class Bounds:
    """`Limits` as arrays over the arms on offer, for a batch of `n_rounds`.

    Counts are allowed if ``low <= counts <= high`` and ``cost @ counts <= budget``.
    If the costs differ between rounds, `cost` has a row for each, and they are paced.
    With a period, `high` and `budget` are for all of it, and `shares` has the least and
    the most probability of each arm.
    """

    labels: list[Any]
    n_rounds: int
    low: Array
    high: Array
    cost: Array
    budget: float
    shares: Array | None = None

    @classmethod
    def of(
        cls,
        limits: Limits,
        labels: list[Any],
        number: Callable[[list[Any]], Array],
        n_rounds: int,
    ) -> Bounds:
        """Return the bounds of the arms `labels`, ignoring any arm that was removed.

        `number` maps labels to arm numbers, and raises for an unknown label.
        """
        offered = number(labels).tolist()

        def by_arm(given: Any, default: Any) -> list[Any]:
            if not given:
                return [default] * len(offered)
            found = dict(zip(number(list(given)).tolist(), given.values(), strict=True))
            return [found.get(k, default) for k in offered]

        costs, budget = by_arm(limits.cost, 0.0), limits.budget or 0.0
        if all(isinstance(values, float) for values in costs):
            cost = np.array(costs)
        else:
            cost = np.empty((n_rounds, len(costs)))
            for k, values in enumerate(costs):
                if not isinstance(values, float):
                    check_length(values, f"cost[{labels[k]!r}]", n_rounds)
                cost[:, k] = values
            cost = cost[0] if (cost == cost[0]).all() else cost
        shares = np.array(by_arm(limits.share, (0.0, 1.0))).T
        high = np.floor(np.array(by_arm(limits.capacity, math.inf)) + ROUNDING)
        if limits.per is not None:
            low, given = np.zeros(len(high)), shares if limits.share else None
            return cls(labels, n_rounds, low, high, cost, budget, given)
        least, most = shares * n_rounds
        low, high = (
            np.ceil(least - ROUNDING),
            np.minimum(high, np.floor(most + ROUNDING)),
        )
        return cls(labels, n_rounds, low, high, cost, budget)

    def cost_of(self, columns: Array) -> Array:
        """Return what each round costs, given the column of its arm."""
        if self.cost.ndim == 1:
            return self.cost[columns]
        return self.cost[np.arange(len(columns)), columns]

    def after(self, fixed: Array) -> Bounds:
        """Return what remains after the rounds whose column is fixed, not -1."""
        is_fixed = fixed >= 0
        counts = np.bincount(fixed[is_fixed], minlength=len(self.low))
        return replace(
            self,
            n_rounds=self.n_rounds - int(counts.sum()),
            low=np.maximum(self.low - counts, 0),
            high=self.high - counts,
            budget=self.budget - self.cost_of(fixed)[is_fixed].sum(),
        )

    def excess_costs(self) -> tuple[Array, float]:
        """Return the costs and the budget, less the cheapest arm's cost per round."""
        least = self.cost.min()
        left = self.budget - least * self.n_rounds
        return self.cost - least, left + ROUNDING * (abs(self.budget) + least)

    def admit(self, counts: Array) -> bool:
        """Tell whether these counts of the arms meet all limits."""
        cost, budget = self.excess_costs()
        are_within = (self.low <= counts).all() and (counts <= self.high).all()
        return bool(are_within and cost @ counts <= budget)

    def inequalities(self) -> tuple[Array, Array]:
        """Return `A` and `b` of ``A @ shares <= b``, for the limits that can bind."""
        (cost, budget), eye = self.excess_costs(), np.eye(len(self.low))
        size = cost.max() or 1.0
        A = np.vstack([cost / size, eye, -eye])
        b = np.r_[budget / size, self.high, -self.low] / self.n_rounds
        can_bind = A.max(axis=1) > b
        return A[can_bind], b[can_bind]
