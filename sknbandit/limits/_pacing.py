"""Deciding rounds one after another within limits, by dual descent on their prices.

This follows Balseiro, Lu and Mirrokni (2020). Money and each arm's capacity have a
price, and the rule sees each arm's mean less the price of what it would use. A price
rises when a round uses more than its even share of what is left, and else falls.

The prices only steer. The limits are hard because an arm that does not fit is
unavailable. Both are settled before a round's draw, so its propensity is exact, given
the rounds before it.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from .._utils.typing import Array
from ..data import Keys
from ..rules._belief import Belief
from ._ledger import Ledger
from ._limits import ROUNDING, Bounds

# The step of a price, in spreads of the rewards, times the root of the units left.
_STEP = 0.8
# The highest price, likewise. A rule that always explores would drive it ever higher.
_MAX_PRICE = 100.0
# Stands for no limit, since infinity cannot be multiplied by 0.
_UNLIMITED = 1e200


class Exhausted(ValueError):
    """What is left of the limits pays for no arm that a round may get."""


class Holdout(NamedTuple):
    """The rounds that get the control, whatever the rule would choose."""

    share: float
    control: int  # its column
    rounds: Array  # a flag for each round


class Draws(NamedTuple):
    """The result of `pace`."""

    columns: Array  # of each round's arm
    proba: Array  # of every arm in each round, before it is known who is held out
    available: Array  # the arms that each round could afford

    def chosen(self) -> tuple[Array, Array]:
        """Return each round's column and its probability, as (n_rounds, 1)."""
        columns = self.columns[:, None]
        return columns, self.proba[np.arange(len(columns))[:, None], columns]


def pace(
    belief: Belief,
    rule: Callable[[Belief], Array],
    bounds: Bounds,
    ledger: Ledger,
    arms: list[int],
    keys: Keys,
    order: Array,
    n_later: float = 0.0,
    holdout: Holdout | None = None,
) -> Draws:
    """Draw the rounds' arms in this `order`, and enter them in the ledger.

    `arms` numbers the columns, and `n_later` rounds are expected in later calls. For
    speed, the prices stand for a few rounds at a time.
    """
    n, k = belief.mean.shape
    belief = of_rounds(belief, order) if n > 1 else belief
    cost = (
        bounds.cost[order] if bounds.cost.ndim > 1 else bounds.cost[None].repeat(n, 0)
    )
    available, resources = belief.available, ledger.resources(arms)
    limits = np.minimum([bounds.budget * (1 + ROUNDING), *bounds.high], _UNLIMITED)
    used, prices = ledger.used[resources], ledger.prices[resources]
    share, control, is_held = holdout or (0.0, 0, order)

    least = cost.min(1, where=available, initial=np.inf)
    excess = (cost - least[:, None]) * available
    ledger.observe(_means(belief, least, excess, control), n)
    spread, unit_cost, least_cost, control_cost = ledger.typical.tolist()
    units = np.array([unit_cost or 1.0] + [1.0] * k)
    # Money is kept back so that every later round can get its cheapest arm, and the
    # hold-out its control. Each row of `reserves` gives a mask: the arms that the rule
    # may choose, those that the hold-out may get, and all that can be paid for.
    n_most = _at_most(n_later)
    for_cheapest = _after(least) + n_most * least_cost
    reserves = np.array([for_cheapest, for_cheapest, for_cheapest - np.inf])
    if share:
        reserves[0] += _at_most(share * (np.arange(n)[::-1] + n_later)) * control_cost
    mean_cost = np.add.reduce(cost) / n
    shares = _LeastCounts(bounds.low, available, excess) if bounds.low.any() else None

    draws = Draws(np.empty(n, np.intp), np.empty((n, k)), np.empty((n, k), bool))
    start = 0
    while start < n:
        n_left, left = n - start + n_later, limits - used
        size = max(1, int(math.sqrt(n_left) / 4))
        kept = _overflow_cost(mean_cost, left[1:], n - start - 1 + n_most)
        if shares:
            floor, size, for_shares = shares.next(used[1:], start, size)
            kept += for_shares
        i = slice(start, min(start + size, n))
        fits = available[i] & (left[1:] >= 1)
        # These masks hold for as long as the rounds get their cheapest arms.
        money = left[0] - (least[i].cumsum() - least[i])
        masks = _affordable(fits, cost[i], money, kept + reserves[:, i])
        if not (m := _n_leading(masks[0].any(axis=1))):
            raise Exhausted(_why_exhausted(bounds, used, available[start], cost[start]))
        i, masks, rounds = slice(start, start + m), masks[:, :m], order[start:][:m]

        some = of_rounds(belief, i) if m < n else belief
        mean = some.mean - belief.scale * (prices[0] * excess[i] + prices[1:])
        proba = rule(replace(some, mean=mean, available=masks[0])) * masks[0]
        if bounds.shares is not None:
            proba = _within(proba, *(bounds.shares[:, None] * masks[0]))
        elif shares:
            proba = _within(proba, floor * masks[2], 1.0)
        columns = keys.pick(proba, rounds, 0)
        if share:  # the hold-out gets the control, or else the cheapest arm
            cheapest = np.where(masks[1], cost[i], np.inf).argmin(axis=1)
            held = np.where(masks[1, :, control], control, cheapest)
            columns = np.where(is_held[rounds], held, columns)
            proba = (1 - share) * proba + share * (held[:, None] == np.arange(k))

        taken = columns[:, None] == np.arange(k)
        usage = np.concatenate([cost[i][taken][:, None], taken], axis=1)
        if m > 1:  # keep the draws up to the first round whose masks they have changed
            then = left - (usage.cumsum(axis=0) - usage)
            fits = available[i] & (then[:, 1:] >= 1)
            actual = _affordable(fits, cost[i], then[:, 0], kept + reserves[:, i])
            m = _n_leading((actual == masks).all(axis=(0, 2)))
            i, rounds, proba = slice(start, start + m), rounds[:m], proba[:m]
        draws.columns[rounds], draws.proba[rounds] = columns[:m], proba
        draws.available[rounds] = masks[0, :m] | (proba > 0)
        ledger.price_sums[resources] += m * prices
        used += usage[:m].sum(axis=0)

        # The gradient is the rounds' expected use, less their even share of the rest.
        left[0] -= least[start] + for_cheapest[start]
        left = np.maximum(left, 0)
        use = np.array([np.vdot(proba, excess[i]), *proba.sum(axis=0)])
        step = _STEP * spread / np.sqrt(np.maximum(left / units, 1))
        prices = prices * units + step * (use - m * left / n_left) / units
        prices = np.minimum(np.maximum(prices, 0), _MAX_PRICE * spread) / units
        start += m
    ledger.used[resources], ledger.prices[resources] = used, prices
    return draws


def pace_batch(
    belief: Belief,
    rule: Callable[[Belief], Array],
    bounds: Bounds,
    free: Array,
    rng: np.random.Generator,
) -> Draws:
    """Pace the `free` rounds of one call, whose costs differ from round to round.

    The other rounds report the rule's probabilities at the mean prices.
    """
    (n, k), ledger = belief.mean.shape, Ledger()
    arms, rounds = [*range(k)], np.flatnonzero(free)
    draws = Draws(np.zeros(n, np.intp), np.empty((n, k)), belief.available.copy())
    ledger.resources(arms)

    def run() -> Draws:
        m = len(rounds)
        keys = Keys(*(rng.integers(2**64, size=s, dtype=np.uint64) for s in (m, k)))
        of_free = (
            of_rounds(belief, rounds),
            rule,
            replace(bounds, cost=bounds.cost[free]),
        )
        return pace(*of_free, ledger, arms, keys, rng.permutation(m))

    if len(rounds):
        with contextlib.suppress(Exhausted):  # a rehearsal, to find the first prices
            run()
        ledger = ledger.following()
        for whole, part in zip(draws, run(), strict=True):
            whole[rounds] = part
        if (short := bounds.low - ledger.used[1:]).max() > 0:
            raise ValueError(
                f"The limits cannot be met in these {len(rounds)} rounds: the others "
                f"leave too little for the share of {bounds.labels[short.argmax()]!r}."
            )
    if not free.all():
        prices, others = ledger.following().prices, of_rounds(belief, ~free)
        mean = others.mean - belief.scale * (
            prices[0] * bounds.cost[~free] + prices[1:]
        )
        draws.proba[~free] = rule(replace(others, mean=mean))
    return draws


def of_rounds(belief: Belief, i: Array | slice) -> Belief:
    """Return the belief about the rounds `i` alone."""
    given = ((field.name, getattr(belief, field.name)) for field in fields(belief))
    some: dict[str, Any] = {k: v[i] for k, v in given if type(v) is np.ndarray}
    return replace(belief, **some)


class _LeastCounts:
    """Meets the arms' least counts in a batch, by floors under their probabilities."""

    def __init__(self, low: Array, available: Array, excess: Array) -> None:
        self.low, self.chances = low, _after(available.astype(int)) + available
        n = np.maximum(available.sum(axis=0), 1)
        self.mean, self.most = excess.sum(axis=0) / n, excess.max(axis=0)
        self.std = np.sqrt((((excess - self.mean) * available) ** 2).sum(axis=0) / n)

    def next(self, counts: Array, start: int, size: int) -> tuple[Array, int, float]:
        """Return the floors, for how many rounds they stand, and the money to keep."""
        owed, chances = np.maximum(self.low - counts, 0), self.chances[start]
        slack = chances.min(where=owed > 0, initial=len(self.chances)) - owed.sum()
        likely = owed * self.mean + 4 * np.sqrt(owed) * self.std + self.most
        money = float(np.minimum(owed * self.most, likely).sum())
        return owed / np.maximum(chances, 1), int(max(1, min(size, slack))), money


def _means(belief: Belief, least: Array, excess: Array, control: int) -> Array:
    """Return the means over some rounds of what `Ledger.typical` holds."""
    mean, available = belief.mean, belief.available
    spread = mean.max(1, where=available, initial=-np.inf)
    spread -= mean.min(1, where=available, initial=np.inf)
    if belief.std is not None:  # arms may look alike only because they are unknown
        spread += 0.1 * belief.std.max(1, where=available, initial=0)
    columns = spread / belief.scale + 1e-6, excess.max(1), least, excess[:, control]
    return np.add.reduce(columns, 1) / len(mean)


def _at_most(count: Any) -> Any:
    """Return a number that a count with this forecast will hardly exceed."""
    return 1.1 * count + 4 * count**0.5 + 3 * (count > 0)


def _overflow_cost(cost: Array, room: Array, n_rounds: float) -> float:
    """Return what some rounds cost in addition because the cheapest arms fill up."""
    if room[cost.argmin()] >= n_rounds:
        return 0.0
    order = cost.argsort()
    beyond = np.maximum(n_rounds - np.maximum(room[order], 0).cumsum()[:-1], 0)
    return float(_at_most(beyond) @ np.diff(cost[order]))


def _affordable(fits: Array, cost: Array, money: Array, reserves: Array) -> Array:
    """Return the arms that leave each reserve whole, or else the cheapest that fit."""
    fits = fits & (cost <= money[:, None])
    least = cost.min(1, where=fits, initial=np.inf)
    return fits & (cost <= np.maximum(money - reserves, least)[..., None])


def _within(proba: Array, least: Array, most: Array | float) -> Array:
    """Move probability between the arms of each round, until it is within bounds."""
    least = least / np.maximum(least.sum(axis=1, keepdims=True), 1)
    clipped = np.clip(proba, least, most)
    missing = 1 - clipped.sum(axis=1, keepdims=True)
    # What is missing goes to the arms that have room; a surplus is taken likewise.
    room = np.where(missing > ROUNDING, most - clipped, clipped - least)
    total = room.sum(axis=1, keepdims=True)
    if (missing > total + ROUNDING).any():
        raise Exhausted(
            "The limits cannot be met: the most shares of the arms that are available "
            "and affordable add up to less than 1."
        )
    moved = np.clip(missing / np.maximum(total, 1e-300), -1, 1)
    return clipped + moved * room


def _after(values: Array) -> Array:
    """Return, for each round, the sum over the rounds after it."""
    return values[::-1].cumsum(axis=0)[::-1] - values


def _n_leading(flags: Array) -> int:
    """Count the true flags before the first false one."""
    return len(flags) if flags.all() else int(flags.argmin())


def _why_exhausted(bounds: Bounds, used: Array, available: Array, cost: Array) -> str:
    has_room = available & (used[1:] + 1 <= bounds.high)
    if not has_room.any():
        return "The limits cannot be met: each arm of a round is at its capacity."
    return (
        f"The limits cannot be met: a round costs at least {cost[has_room].min():g}, "
        f"and the budget has {max(bounds.budget - used[0], 0):g} left."
    )
