"""Choosing within a budget, capacities and shares, for one call or for each period."""

from ._allocation import allocate
from ._ledger import Ledger
from ._limits import Bounds, Limits, check_cost_rows
from ._pacing import Draws, Exhausted, Holdout, pace
from ._periods import Period

__all__ = [
    "Bounds",
    "Draws",
    "Exhausted",
    "Holdout",
    "Ledger",
    "Limits",
    "Period",
    "allocate",
    "check_cost_rows",
    "pace",
]
