"""The weight of exploration, as a number or a schedule."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

from .._utils.parameters import check_number

#: A constant, or a function of the round and the number of actions on offer.
Beta: TypeAlias = float | Callable[[int, int], float]


def gp_beta(t: int, n_arms: int, delta: float) -> float:
    """Return the schedule of Theorem 3.2."""
    return 2.0 * math.log(n_arms * t**2 * math.pi**2 / (6.0 * delta))


def sup_beta(horizon: int, n_arms: int, delta: float) -> float:
    """Return the constant of Theorems 3.3, 4.2 and 5.4."""
    return 2.0 * math.log(2.0 * horizon * n_arms / delta)


def check_beta(
    beta: Any, delta: Any = None, theory: Callable[..., float] = gp_beta
) -> Beta:
    """Resolve a policy's `beta`; `theory` is the schedule that its theorem uses."""
    if delta is not None:
        delta = check_number(delta, "delta", high=1.0, exclusive=True)
    if type(beta) is float and 0 <= beta < math.inf:
        return beta
    if isinstance(beta, str):
        if beta != "theory":
            raise ValueError(
                "beta must be a number >= 0, 'theory' or a function of (t, n_arms); "
                f"got {beta!r}."
            )
        return functools.partial(theory, delta=delta or 0.05)
    return beta if callable(beta) else check_number(beta, "beta")
