"""What the policies have learned, and the linear algebra of it. Not public."""

from ._blocks import BlockPosterior
from ._clones import ClonesPosterior
from ._covariance import DiagonalCovariance, ExactCovariance
from ._decay import Decay
from ._kernel import KernelBlock
from ._levels import LevelsPosterior
from ._linear import LinearBlock, LinearGeometry
from ._neural import NeuralPosterior
from ._noise import FIRST_SIGMA, NoiseEstimator
from ._regression import Block
from ._replay import ReplayMemory
from ._scale import RewardScale

__all__ = [
    "FIRST_SIGMA",
    "Block",
    "BlockPosterior",
    "ClonesPosterior",
    "Decay",
    "DiagonalCovariance",
    "ExactCovariance",
    "KernelBlock",
    "LevelsPosterior",
    "LinearBlock",
    "LinearGeometry",
    "NeuralPosterior",
    "NoiseEstimator",
    "ReplayMemory",
    "RewardScale",
]
