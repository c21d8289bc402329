"""From a belief and a rule to choices that meet the limits."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._utils.forks import no_fork
from .._utils.typing import Array
from ..rules._belief import Belief
from ._limits import ROUNDING, Bounds
from ._prices import priced
from ._repair import repaired

# Probabilities are drawn as whole multiples of one over this, so that sums are exact.
_ONE = 2**40


def allocate(
    belief: Belief,
    rule: Callable[[Belief], Array],
    bounds: Bounds,
    fixed: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return each round's column, and the probabilities of all its columns.

    A round whose column is `fixed`, and not -1, gets that. Its probabilities are those
    of the other rounds that are like it.
    """
    counted, columns = fixed < 0, fixed.copy()
    bounds = bounds.after(np.bincount(fixed[~counted], minlength=len(bounds.low)))
    if (bounds.high < 0).any() or bounds.budget < -ROUNDING * bounds.cost.max():
        raise ValueError("The limits cannot be met: the hold-out alone exceeds them.")
    if counted.any():
        proba = priced(belief, rule, counted, *bounds.inequalities())
    else:
        proba = rule(belief)
    proba = repaired(proba * belief.available, belief.available, counted, bounds)
    Q = (proba * _ONE).round().astype(np.int64, order="C")
    Q[np.arange(len(Q)), Q.argmax(axis=1)] += _ONE - Q.sum(axis=1)
    # The solver's tolerance leaves a chance of about 1e-7 that a draw misses a limit.
    for _ in range(10):
        order = rng.permutation(np.flatnonzero(counted))
        columns[order] = _rounded(Q[order], rng)
        if bounds.admit(np.bincount(columns[order], minlength=Q.shape[1])):
            return columns, Q / _ONE
    raise ValueError("The limits cannot be met, by a margin as small as rounding.")


def _rounded(Q: Array, rng: np.random.Generator) -> Array:
    """Draw a column of each row, so that each column's count is its sum, rounded."""
    with no_fork:
        from ._rounding import round_along_cycles

    Q = np.vstack([Q, -Q.sum(axis=0) % _ONE])
    round_along_cycles(Q, _ONE, rng.random(np.count_nonzero(Q)))
    return Q[:-1].argmax(axis=1)
