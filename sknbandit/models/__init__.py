"""Models of the rewards: what the policies learn, and predict with. Not public."""

from ._base import Feedback, Model, Window, rows_by_arm
from ._composite import ArmFeatureModel, SupModel, paired_width
from ._neural import DiagonalCovariance, ExactCovariance, NetworkModel, ReplayMemory
from ._noise import FIRST_SIGMA, NoiseEstimator
from ._process import GaussianProcess, LinearProcess
from ._scale import Decay, RewardScale, check_rewards
from ._sklearn import ArmFit, SklearnModel, check_targets, has_std, weight_options
from .auto import AutoModel, AutoSettings, check_admitted
