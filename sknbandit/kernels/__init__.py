"""Neural tangent kernels for scikit-learn."""

from ._cntk import CNTK
from ._empirical import EmpiricalNTK, GradientFeatures
from ._neural_tangents import NeuralTangentsKernel
from ._ntk import NTK
from ._table import TableKernel

__all__ = [
    "CNTK",
    "NTK",
    "EmpiricalNTK",
    "GradientFeatures",
    "NeuralTangentsKernel",
    "TableKernel",
]
