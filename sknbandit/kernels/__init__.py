"""Neural tangent kernels for scikit-learn."""

from ._cntk import CNTK
from ._empirical import EmpiricalNTK, GradientFeatures
from ._neural_tangents import NeuralTangentsKernel
from ._ntk import NTK

__all__ = ["CNTK", "NTK", "EmpiricalNTK", "GradientFeatures", "NeuralTangentsKernel"]
