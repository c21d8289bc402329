"""What the policies believe about the rewards. Not public."""

from ._base import Feedback, Model, Window, rows_by_arm
from ._covariance import DiagonalCovariance, ExactCovariance
from ._inducing import Admission, inducing_factor
from ._kernel import ExactGP
from ._levels import SupModel
from ._linear import LinearGP, LinearKernel, LinearProcess
from ._memory import ReplayMemory
from ._neural import NetworkModel
from ._noise import FIRST_SIGMA, NoiseEstimator, without_resent
from ._observations import Observations
from ._paired import ArmFeatureModel, paired_width
from ._process import GaussianProcess
from ._regression import IncrementalGP
from ._scale import Decay, RewardScale, check_rewards
from ._sklearn import ArmFit, SklearnModel, check_targets, has_std, weight_options
from ._summary import SparseGP
from ._weights import WeightPosterior
from .auto import AutoModel, AutoSettings, check_admitted
