"""Neural contextual bandits and neural tangent kernels for scikit-learn."""

from . import environments
from .arms import ArmBandit, BanditClassifier
from .evaluation import make_log
from .kernels import NTK
from .plotting import RegretDisplay
from .policies import NTKUCB, KernelUCB, LinUCB
from .simulation import Comparison, SimulationResult, compare, simulate

__version__ = "0.1.0"

__all__ = [
    "NTK",
    "NTKUCB",
    "ArmBandit",
    "BanditClassifier",
    "Comparison",
    "KernelUCB",
    "LinUCB",
    "RegretDisplay",
    "SimulationResult",
    "compare",
    "environments",
    "make_log",
    "simulate",
]
