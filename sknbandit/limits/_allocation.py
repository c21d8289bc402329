"""Assigning arms to a batch of rounds within limits, with exact propensities.

`allocate` takes three steps:

1. Pricing. Each limit gets a price, which is a dual variable of the linear programme
   that maximises the expected reward. The rule sees each arm's mean less its prices,
   and so explores around that programme's solution. Any remaining violation is removed
   by the change of probabilities with the least Kullback-Leibler divergence.
2. Repair. A small integer programme moves the least probability needed for every
   rounding of the expected counts to meet the limits.
3. Dependent rounding draws the arms, so that each count is its expectation, rounded.

Where costs differ between rounds, counts do not fix the total, so the rounds are paced.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize, sparse

from .._utils.forks import in_fresh_thread, no_fork
from .._utils.linalg import distinct_rows
from .._utils.typing import Array
from ..rules._belief import Belief
from ._lagrangian import MetricBelief, bisect_price
from ._limits import ROUNDING, Bounds
from ._pacing import Draws, of_rounds, pace_batch

# Probabilities are drawn as whole multiples of one over this, so that sums are exact.
_ONE = 2**40
# The prices are found on a sample of at most so many rounds.
_SAMPLE = 2000
# The linear programme is smoothed by this share of the typical gap between arms.
_SMOOTHING = 0.01
# The starting probability of an arm that the rule never plays, but a limit may need.
_LEAST_PROBA = 1e-3
# The integer programme stops with its best solution after so many nodes or seconds.
_SOLVER_LIMITS = {"node_limit": 1000, "time_limit": 20.0}


def allocate(
    belief: Belief,
    rule: Callable[[Belief], Array],
    bounds: Bounds,
    fixed: Array,
    rng: np.random.Generator,
) -> Draws:
    """Return the column of each round's chosen arm, and the probability of every arm.

    `fixed` is -1 for a round that is free, and otherwise the column that it must get,
    as in a hold-out. Such a round reports the probabilities of similar free rounds.
    """
    free, columns = fixed < 0, fixed.copy()
    bounds = bounds.after(fixed)
    if (bounds.high < 0).any() or bounds.budget < -ROUNDING * bounds.cost.max():
        raise ValueError("The limits cannot be met: the hold-out alone exceeds them.")
    if bounds.cost.ndim > 1:
        draws = pace_batch(belief, rule, bounds, free, rng)
        return draws._replace(columns=np.where(free, draws.columns, fixed))
    if free.any():
        proba = _priced(belief, rule, free, *bounds.inequalities())
    else:
        proba = rule(belief)
    proba = _repaired(proba * belief.available, belief.available, free, bounds)
    Q = (proba * _ONE).round().astype(np.int64, order="C")
    Q[np.arange(len(Q)), Q.argmax(axis=1)] += _ONE - Q.sum(axis=1)
    # The solver's tolerance leaves a chance of about 1e-7 that a draw misses a limit.
    for _ in range(10):
        order = rng.permutation(np.flatnonzero(free))
        columns[order] = _rounded(Q[order], rng)
        if bounds.admit(np.bincount(columns[order], minlength=Q.shape[1])):
            return Draws(columns, Q / _ONE, belief.available)
    raise ValueError("The limits cannot be met, by a margin as small as rounding.")


def _rounded(Q: Array, rng: np.random.Generator) -> Array:
    """Draw a column for each row, so that each column's count is its sum, rounded."""
    with no_fork:
        from ._rounding import round_along_cycles

    Q = np.vstack([Q, -Q.sum(axis=0) % _ONE])
    round_along_cycles(Q, _ONE, rng.random(np.count_nonzero(Q)))
    return Q[:-1].argmax(axis=1)


def _priced(
    belief: Belief,
    rule: Callable[[Belief], Array],
    free: Array,
    A: Array,
    b: Array,
) -> Array:
    """Return probabilities whose mean `p` over the `free` rounds nears A p <= b."""
    proba = rule(belief)
    is_priced = A @ proba[free].mean(axis=0) > b
    if not is_priced.any():
        return proba
    rounds = np.flatnonzero(free)
    sample = np.random.default_rng(0).permutation(rounds)[:_SAMPLE]
    some = of_rounds(belief, sample)
    means = np.ma.array(some.mean, mask=~some.available)
    unit = _SMOOTHING * (float(means.std(axis=1).mean()) or belief.scale or 1.0)

    def logits(belief: Belief, prices: Array) -> Array:
        """Return the rule's log probabilities at these prices, by arm and round."""
        mean = belief.mean - unit * (prices @ A)
        gaps = np.where(belief.available, mean, -np.inf).T / unit
        gaps = np.ascontiguousarray(gaps) - gaps.max(axis=0)
        with np.errstate(divide="ignore"):
            chosen = np.log(rule(replace(belief, mean=mean)).T)
        return np.logaddexp(chosen, gaps + np.log(_LEAST_PROBA), order="C")

    scores = np.where(some.available, some.mean / unit, -np.inf).T.copy()
    # The prices shift the means, and the tilts then reweight the probabilities. Meeting
    # one limit may violate another, which is then priced too.
    for _ in range(len(b)):
        prices, i = np.zeros(len(b)), is_priced
        prices[i] = _solve_dual(
            scores, A[i], b[i], prices[i], prices[i], 1 / _SMOOTHING
        )
        tilts = _solve_dual(logits(some, prices), A, b, 0 * prices, -prices, 1.0)
        if not (tilts[~is_priced] > 0).any():
            break
        is_priced = is_priced | (tilts > 0)
    if isinstance(belief, MetricBelief) and (total := prices + tilts).any():
        # Guardrails mix rules that see other means than these. Tilting that mixture
        # would favour the harmful arms, so the prices rise until they suffice alone.
        def is_enough(factor: float) -> bool:
            shares = _softmax(logits(some, factor * total), 0 * A[0])[0].mean(axis=1)
            return bool(total @ (A @ shares - b) <= 0)

        prices = total * bisect_price(is_enough, belief.scale / unit / total.max())
        tilts = _solve_dual(logits(some, prices), A, b, 0 * prices, -prices, 1.0)
    found = logits(belief, prices)
    if len(rounds) > len(sample):
        of_free = found if free.all() else found[:, free].copy()
        tilts = _solve_dual(of_free, A, b, tilts, -prices, 1.0)
    return _softmax(found, tilts @ A)[0].T


def _softmax(logits: Array, prices: Array) -> tuple[Array, float]:
    """Return the probabilities, by arm and round, and the mean log of their sums."""
    odds = logits - prices[:, None]
    odds -= (top := odds.max(axis=0))
    sums = np.exp(np.maximum(odds, -300, out=odds), out=odds).sum(axis=0)
    odds /= sums
    return odds, float(np.mean(top + np.log(sums)))


def _solve_dual(
    logits: Array, A: Array, b: Array, start: Array, least: Array, step: float
) -> Array:
    """Return the prices that minimise the dual, whose gradient is the limits' slack."""
    sizes = np.sqrt(np.maximum(np.abs(b), 1 / logits.shape[1]))

    def dual(x: Array) -> tuple[float, Array]:
        prices = step * x / sizes
        proba, value = _softmax(logits, prices @ A)
        return (value + prices @ b) / step, (b - A @ proba.mean(axis=1)) / sizes

    found = optimize.minimize(
        dual,
        start * sizes / step,
        jac=True,
        method="L-BFGS-B",
        # If the limits cannot be met, the dual has no minimum.
        bounds=optimize.Bounds(least * sizes / step, 1e6),
        options={"maxfun": 200, "maxls": 50, "gtol": 3e-4, "ftol": 0.0},
    )
    return step * found.x / sizes


def _repaired(proba: Array, available: Array, free: Array, bounds: Bounds) -> Array:
    """Move probability between arms until every rounding of it meets the limits.

    Rounds with the same available arms are one kind, and are changed alike.
    """
    totals, (cost, budget) = proba[free].sum(axis=0), bounds.excess_costs()
    if bounds.admit(np.ceil(totals)) and (np.floor(totals) >= bounds.low).all():
        return proba
    # The arms that no limit touches are one group, and each other arm is a group.
    is_unlimited = (cost == 0) & (bounds.low == 0) & (bounds.high >= bounds.n_rounds)
    numbers = np.where(is_unlimited, -1, np.arange(len(cost)))
    _, arms, groups = np.unique(numbers, return_index=True, return_inverse=True)
    members = sparse.csr_matrix(groups[:, None] == np.arange(len(arms)), dtype=float)
    proba = np.maximum(proba, 1e-200) * available
    by_group = proba @ members
    first, kinds = distinct_rows(np.packbits(by_group > 0, axis=1))
    had = np.transpose([np.bincount(kinds, p * free) for p in by_group.T])
    limits = bounds.low[arms], bounds.high[arms], cost[arms], budget
    least = np.where(available[free], cost, np.inf).min(axis=1).sum()
    moves = None if least > budget else _few_moves(had, by_group[first] > 0, *limits)
    if moves is None:
        raise ValueError(_why_infeasible(available[free], bounds))
    gained, lost = moves
    lost = np.divide(lost, had, out=0 * had, where=had > 0).clip(0, 1)
    gained /= gained.sum(axis=1, keepdims=True) + 1e-300
    lost *= gained.any(axis=1, keepdims=True)
    freed = by_group * lost[kinds]
    new = by_group - freed + freed.sum(axis=1, keepdims=True) * gained[kinds]
    return proba * (new / np.maximum(by_group, 1e-300))[:, groups]


def _few_moves(had: Array, is_open: Array, *limits: Any) -> Array | None:
    """Do `_least_moves` on few kinds of round, and on more only if those cannot do.

    The probabilities nearly meet the limits already, so the programme stays small
    however many kinds there are. Each group brings the kinds that give it the most.
    """
    ranked, size = np.argsort(-had - is_open, axis=0, kind="stable"), 8
    while True:
        some = np.unique(ranked[:size])
        found = _least_moves(had.sum(axis=0), had[some], is_open[some], *limits)
        if found is not None:
            moves = np.zeros((2, *had.shape))
            moves[:, some] = found
            return moves
        if len(some) == len(had):
            return None
        size *= 4


def _least_moves(
    totals: Array,
    had: Array,
    is_open: Array,
    low: Array,
    high: Array,
    cost: Array,
    budget: float,
) -> Array | None:
    """Return the probability that each group gains and loses; None if infeasible.

    `totals` is the expected count of each group of arms, and `had` its part in each
    kind of round that may change. Rounding may raise a group's count to a whole number,
    which the budget must cover. Those numbers are the integer variables.
    """
    # A group that cannot be afforded once is closed, and its cost does not matter.
    high, cost = high * (cost <= budget), cost * (cost <= budget)
    if budget < 0 or (low > high).any():
        return None
    n_kinds, k = had.shape
    by_kind = sparse.kron(sparse.eye(n_kinds), np.ones((1, k)))
    by_group = sparse.kron(np.ones((1, n_kinds)), sparse.eye(k))
    # The costs are scaled far above the solver's absolute tolerance.
    scaled = 1e4 * (cost / (budget or 1.0))
    A = sparse.bmat(
        [
            [by_kind, -by_kind, None],
            [by_group, -by_group, None],
            [by_group, -by_group, -sparse.eye(k)],
            [None, None, sparse.csr_matrix(scaled)],
        ]
    )
    zeros, inf = np.zeros(n_kinds), np.full(k, np.inf)
    least = np.r_[zeros, low - totals, -inf, -np.inf]
    most = np.r_[zeros, inf, -totals, 1e4]
    room = np.r_[(is_open * had.sum(axis=1, keepdims=True)).ravel(), had.ravel(), high]
    found = in_fresh_thread(
        optimize.milp,
        np.repeat([1, 0], [had.size, had.size + k]),
        integrality=np.r_[np.zeros(2 * had.size), cost > 0],
        bounds=optimize.Bounds(0, room),
        constraints=optimize.LinearConstraint(A, least, most),
        options={"mip_rel_gap": 0.2, "presolve": False, **_SOLVER_LIMITS},
    )
    if found.x is None and found.status == 1:
        raise ValueError(
            "The limits are so tight that the solver found no way to meet them in its "
            "time. Loosen them, or decide fewer rounds in each call."
        )
    return None if found.x is None else found.x[:-k].reshape(2, n_kinds, k).clip(0)


def _why_infeasible(available: Array, bounds: Bounds) -> str:
    """Return an error message that names the limit which cannot be met."""
    n, low = bounds.n_rounds, bounds.low
    high = np.minimum(bounds.high, available.sum(axis=0))
    cheapest = np.where(available, bounds.cost, np.inf).min(axis=1).sum()
    cheapest = max(cheapest, bounds.cost @ low)
    why = "together, and with the arms that are available, they leave no way"
    k = int((low - high).argmax())
    if low[k] > high[k]:
        why = f"{bounds.labels[k]!r} must get {low[k]:g}, and can get {high[k]:g}"
    elif low.sum() > n:
        why = f"the least shares come to {low.sum():g} whole rounds"
    elif high.sum() < n:
        why = f"the arms have room for only {high.sum():g}"
    elif cheapest > bounds.budget:
        why = f"they cost at least {cheapest:g}, and the budget has {bounds.budget:g}"
    return f"The limits cannot be met in these {n} rounds: {why}."
