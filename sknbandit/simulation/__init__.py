"""Running learning policies against a simulated environment, or against a log."""

from ._compare import Comparison, compare
from ._replay import ReplayResult, replay
from ._simulate import SimulationResult, simulate

__all__ = [
    "Comparison",
    "ReplayResult",
    "SimulationResult",
    "compare",
    "replay",
    "simulate",
]
