"""What the policies have learned, and the linear algebra of it. Not public."""

from ._blocks import BlockPosterior
from ._clones import ClonesPosterior
from ._covariance import DiagonalCovariance, ExactCovariance
from ._kernel import KernelBlock
from ._linear import LinearBlock, LinearGeometry
from ._neural import NeuralPosterior
from ._scale import RewardScale

__all__ = [
    "BlockPosterior",
    "ClonesPosterior",
    "DiagonalCovariance",
    "ExactCovariance",
    "KernelBlock",
    "LinearBlock",
    "LinearGeometry",
    "NeuralPosterior",
    "RewardScale",
]
