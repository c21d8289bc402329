"""The `Limits` that a user states, and the `Bounds` on arm counts that they imply."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._utils.parameters import check_number
from .._utils.typing import Array

# So that 0.1 * 30 counts as 3, and a budget of 0.3 buys three at 0.1.
ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What the rounds of one call may use together, for `select` and `decide`.

    No limit is ever exceeded, and the propensities are those of the draw that was
    made. A scarce arm goes to the rounds that are expected to gain the most from it.
    Limits that cannot be met are an error.

    Parameters
    ----------
    cost : dict, default=None
        What it costs to play an arm once. The arms that it leaves out are free.
    budget : float, default=None
        The most that all rounds together may cost. It need not be used up.
    capacity : dict, default=None
        The most rounds that an arm may get.
    share : dict, default=None
        The least and the most that an arm may get, as a pair of shares of the rounds.
        The least count is rounded up, and the most down.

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

    def __post_init__(self) -> None:
        for name in ("cost", "capacity", "share"):
            check: Any = _check_pair if name == "share" else check_number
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


def _check_pair(pair: Any, name: str) -> tuple[float, float]:
    if np.shape(pair) != (2,):
        raise TypeError(f"{name} must be a pair such as (0.1, 1); got {pair!r}.")
    least = check_number(pair[0], f"The least of {name}", high=1.0)
    return least, check_number(pair[1], f"The most of {name}", low=least, high=1.0)


@dataclass(frozen=True)
class Bounds:
    """`Limits` as arrays over the arms on offer, for a batch of `n_rounds`.

    Counts are allowed if ``low <= counts <= high`` and ``cost @ counts <= budget``.
    """

    labels: list[Any]
    n_rounds: int
    low: Array
    high: Array
    cost: Array
    budget: float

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
        if not isinstance(limits, Limits):
            raise TypeError(f"limits must be a Limits; got {limits!r}.")

        def by_arm(given: Any, default: Any) -> Array:
            given = given or {}
            found = dict(zip(number(list(given)).tolist(), given.values(), strict=True))
            return np.array([found.get(k, default) for k in number(labels).tolist()])

        least, most = by_arm(limits.share, (0.0, 1.0)).T * n_rounds
        most = np.minimum(most, by_arm(limits.capacity, math.inf))
        low, high = np.ceil(least - ROUNDING), np.floor(most + ROUNDING)
        cost = by_arm(limits.cost, 0.0)
        return cls(labels, n_rounds, low, high, cost, limits.budget or 0.0)

    def after(self, counts: Array) -> Bounds:
        """Return the bounds that remain once each arm has been given so many rounds."""
        return replace(
            self,
            n_rounds=self.n_rounds - int(counts.sum()),
            low=np.maximum(self.low - counts, 0),
            high=self.high - counts,
            budget=self.budget - self.cost @ counts,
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
