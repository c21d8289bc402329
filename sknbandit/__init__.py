"""Neural contextual bandits and neural tangent kernels for scikit-learn."""

from . import environments
from .arms import ArmBandit, BanditClassifier
from .evaluation import make_log
from .kernels import CNTK, NTK, EmpiricalNTK, GradientFeatures, NeuralTangentsKernel
from .plotting import RegretDisplay
from .policies import (
    CNNUCB,
    CNTKUCB,
    NNUCB,
    NTKUCB,
    KernelTS,
    KernelUCB,
    LinUCB,
    NeuralTS,
    NeuralUCB,
)
from .simulation import Comparison, SimulationResult, compare, simulate

__version__ = "0.1.0"

__all__ = [
    "CNNUCB",
    "CNTK",
    "CNTKUCB",
    "NNUCB",
    "NTK",
    "NTKUCB",
    "ArmBandit",
    "BanditClassifier",
    "Comparison",
    "EmpiricalNTK",
    "GradientFeatures",
    "KernelTS",
    "KernelUCB",
    "LinUCB",
    "NeuralTS",
    "NeuralTangentsKernel",
    "NeuralUCB",
    "RegretDisplay",
    "SimulationResult",
    "compare",
    "environments",
    "make_log",
    "simulate",
]
