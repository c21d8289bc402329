"""What the policies believe about the rewards. Not public."""

from ._base import Feedback, Model, Window, rows_by_arm
from ._covariance import DiagonalCovariance, ExactCovariance
from ._estimators import check_targets, has_std, weight_options
from ._inducing import Admission, inducing_factor
from ._kernel import KernelBlock
from ._levels import Levels
from ._linear import LinearBlock, LinearKernel, LinearProcess
from ._memory import ReplayMemory
from ._neural import NetworkModel
from ._noise import FIRST_SIGMA, NoiseEstimator, without_resent
from ._observations import Observations
from ._paired import Paired, paired_width
from ._process import GaussianProcess
from ._regression import Block
from ._scale import Decay, RewardScale, check_rewards
from ._sklearn import ArmFit, Regressors
from ._summary import SummaryBlock
from ._weights import Weights
from .auto import AutoModel, AutoSettings, check_admitted
