"""Playing policies against environments."""

from ._compare import Comparison, compare
from ._simulate import SimulationResult, simulate

__all__ = ["Comparison", "SimulationResult", "compare", "simulate"]
