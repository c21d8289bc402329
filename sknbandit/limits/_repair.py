"""The least change after which every rounding of the probabilities meets the limits."""

from __future__ import annotations

import numpy as np
from scipy import optimize, sparse

from .._utils.linalg import distinct_rows
from .._utils.typing import Array
from ._limits import Bounds


def repaired(proba: Array, available: Array, counted: Array, bounds: Bounds) -> Array:
    """Move probability between arms, alike in all rounds that have the same mask."""
    totals, (cost, budget) = proba[counted].sum(axis=0), bounds.extra()
    if bounds.admit(np.ceil(totals)) and (np.floor(totals) >= bounds.low).all():
        return proba
    # The arms that no limit touches are one group, and each other arm is a group.
    is_free = (cost == 0) & (bounds.low == 0) & (bounds.high >= bounds.n_rounds)
    numbers = np.where(is_free, -1, np.arange(len(cost)))
    _, arms, groups = np.unique(numbers, return_index=True, return_inverse=True)
    members = sparse.csr_matrix(groups[:, None] == np.arange(len(arms)), dtype=float)
    proba = np.maximum(proba, 1e-200) * available
    by_group = proba @ members
    first, kinds = distinct_rows(np.packbits(by_group > 0, axis=1))
    had = np.transpose([np.bincount(kinds, p * counted) for p in by_group.T])
    limits = bounds.low[arms], bounds.high[arms], cost[arms], budget
    if (moves := _least_moves(had, by_group[first] > 0, *limits)) is None:
        raise ValueError(_why_not(available[counted], bounds))
    gained, lost = moves
    lost = np.divide(lost, had, out=0 * had, where=had > 0).clip(0, 1)
    gained /= gained.sum(axis=1, keepdims=True) + 1e-300
    lost *= gained.any(axis=1, keepdims=True)
    freed = by_group * lost[kinds]
    new = by_group - freed + freed.sum(axis=1, keepdims=True) * gained[kinds]
    return proba * (new / np.maximum(by_group, 1e-300))[:, groups]


def _least_moves(
    had: Array, is_open: Array, low: Array, high: Array, cost: Array, budget: float
) -> Array | None:
    """Return what each kind of round's groups gain and lose, if the limits can be met.

    A rounding gives a group at most a whole number of rounds, and the budget must pay
    for that. Those numbers are the integer variables.
    """
    if budget < 0 or (low > high).any():
        return None
    n_kinds, k = had.shape
    by_kind = sparse.kron(sparse.eye(n_kinds), np.ones((1, k)))
    by_group = sparse.kron(np.ones((1, n_kinds)), sparse.eye(k))
    scale = 1e4 / (budget or cost[cost > 0].min(initial=1.0))  # above its tolerance
    A = sparse.bmat(
        [
            [by_kind, -by_kind, None],
            [by_group, -by_group, None],
            [by_group, -by_group, -sparse.eye(k)],
            [None, None, sparse.csr_matrix(scale * cost)],
        ]
    )
    totals, zeros, inf = had.sum(axis=0), np.zeros(n_kinds), np.full(k, np.inf)
    least = np.r_[zeros, low - totals, -inf, -np.inf]
    most = np.r_[zeros, inf, -totals, scale * budget]
    room = np.r_[(is_open * had.sum(axis=1, keepdims=True)).ravel(), had.ravel(), high]
    found = optimize.milp(
        np.repeat([1, 0], [had.size, had.size + k]),
        integrality=np.r_[np.zeros(2 * had.size), cost > 0],
        bounds=optimize.Bounds(0, room),
        constraints=optimize.LinearConstraint(A, least, most),
        options={"mip_rel_gap": 0.2, "presolve": False},
    )
    return None if found.x is None else found.x[:-k].reshape(2, n_kinds, k).clip(0)


def _why_not(available: Array, bounds: Bounds) -> str:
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
