"""Neural tangent kernels for scikit-learn."""

from ._ntk import NTK

__all__ = ["NTK"]
