"""What the policies have learned, and the linear algebra of it. Not public."""

from ._blocks import BlockPosterior
from ._clones import ClonesPosterior
from ._covariance import DiagonalCovariance, ExactCovariance
from ._kernel import KernelBlock
from ._levels import LevelsPosterior
from ._linear import LinearBlock, LinearGeometry
from ._neural import NeuralPosterior
from ._regression import Block
from ._scale import RewardScale

__all__ = [
    "Block",
    "BlockPosterior",
    "ClonesPosterior",
    "DiagonalCovariance",
    "ExactCovariance",
    "KernelBlock",
    "LevelsPosterior",
    "LinearBlock",
    "LinearGeometry",
    "NeuralPosterior",
    "RewardScale",
]
