"""Choosing for a batch of rounds within a budget, capacities and shares."""

from ._allocation import allocate
from ._limits import Bounds, Limits

__all__ = ["Bounds", "Limits", "allocate"]
