"""The scikit-learn estimators: policies, bandits, regressors and the pipeline."""

from ._arm_bandit import ArmBandit
from ._auto_policy import AutoPolicy
from ._bandit_classifier import BanditClassifier
from ._kernel_policies import CNTKUCB, NTKUCB, KernelTS, KernelUCB, LinUCB
from ._neural_policies import CNNUCB, NNUCB, NeuralTS, NeuralUCB
from ._pipeline import Pipeline, make_pipeline
from ._policy import Policy
from ._sup_policies import SupCNNUCB, SupCNTKUCB, SupNNUCB, SupNTKUCB
from .regression import NTKClassifier, NTKRegressor, TableEmbedding
