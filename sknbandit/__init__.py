"""Neural contextual bandits and neural tangent kernels for scikit-learn."""

from . import environments, rules, theory
from ._utils.warnings import BanditWarning
from .estimators import (
    CNNUCB,
    CNTKUCB,
    NNUCB,
    NTKUCB,
    ArmBandit,
    AutoPolicy,
    BanditClassifier,
    KernelTS,
    KernelUCB,
    LinUCB,
    NeuralTS,
    NeuralUCB,
    NTKClassifier,
    NTKRegressor,
    Pipeline,
    Policy,
    SupCNNUCB,
    SupCNTKUCB,
    SupNNUCB,
    SupNTKUCB,
    TableEmbedding,
    make_pipeline,
)
from .evaluation import (
    OffPolicyEstimate,
    choice_importance,
    make_log,
    off_policy_lift,
    off_policy_scorer,
    off_policy_value,
    online_scorer,
)
from .experiment import Decisions, Experiment, Report
from .kernels import (
    CNTK,
    NTK,
    EmpiricalNTK,
    GradientFeatures,
    NeuralTangentsKernel,
    TableKernel,
)
from .limits import Limits
from .persistence import load, save
from .persistence._names import register as _register_public_names
from .plotting import (
    ArmEffectsDisplay,
    CandidatesDisplay,
    InformationGainDisplay,
    OffPolicyDisplay,
    RegretDisplay,
)
from .simulation import (
    Comparison,
    ReplayResult,
    SimulationResult,
    compare,
    replay,
    simulate,
)

__version__ = "0.4.0"

__all__ = [
    "CNNUCB",
    "CNTK",
    "CNTKUCB",
    "NNUCB",
    "NTK",
    "NTKUCB",
    "ArmBandit",
    "ArmEffectsDisplay",
    "AutoPolicy",
    "BanditClassifier",
    "BanditWarning",
    "CandidatesDisplay",
    "Comparison",
    "Decisions",
    "EmpiricalNTK",
    "Experiment",
    "GradientFeatures",
    "InformationGainDisplay",
    "KernelTS",
    "KernelUCB",
    "Limits",
    "LinUCB",
    "NTKClassifier",
    "NTKRegressor",
    "NeuralTS",
    "NeuralTangentsKernel",
    "NeuralUCB",
    "OffPolicyDisplay",
    "OffPolicyEstimate",
    "Pipeline",
    "Policy",
    "RegretDisplay",
    "ReplayResult",
    "Report",
    "SimulationResult",
    "SupCNNUCB",
    "SupCNTKUCB",
    "SupNNUCB",
    "SupNTKUCB",
    "TableEmbedding",
    "TableKernel",
    "choice_importance",
    "compare",
    "environments",
    "load",
    "make_log",
    "make_pipeline",
    "off_policy_lift",
    "off_policy_scorer",
    "off_policy_value",
    "online_scorer",
    "replay",
    "rules",
    "save",
    "simulate",
    "theory",
]

_register_public_names(__name__, environments.__name__, rules.__name__, theory.__name__)
