"""Policies: regressors from the chosen action's row to its reward."""

from ._kernel import NTKUCB, KernelUCB
from ._linear import LinUCB

__all__ = ["NTKUCB", "KernelUCB", "LinUCB"]
