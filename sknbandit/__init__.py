"""Neural contextual bandits and neural tangent kernels for scikit-learn."""

from . import environments
from .arms import ArmBandit, BanditClassifier
from .evaluation import (
    OffPolicyEstimate,
    make_log,
    off_policy_scorer,
    off_policy_value,
    online_scorer,
)
from .kernels import CNTK, NTK, EmpiricalNTK, GradientFeatures, NeuralTangentsKernel
from .pipeline import Pipeline, make_pipeline
from .plotting import CandidatesDisplay, OffPolicyDisplay, RegretDisplay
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
from .simulation import (
    Comparison,
    ReplayResult,
    SimulationResult,
    compare,
    replay,
    simulate,
)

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
    "CandidatesDisplay",
    "Comparison",
    "EmpiricalNTK",
    "GradientFeatures",
    "KernelTS",
    "KernelUCB",
    "LinUCB",
    "NeuralTS",
    "NeuralTangentsKernel",
    "NeuralUCB",
    "OffPolicyDisplay",
    "OffPolicyEstimate",
    "Pipeline",
    "RegretDisplay",
    "ReplayResult",
    "SimulationResult",
    "compare",
    "environments",
    "make_log",
    "make_pipeline",
    "off_policy_scorer",
    "off_policy_value",
    "online_scorer",
    "replay",
    "simulate",
]
