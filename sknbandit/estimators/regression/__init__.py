"""Gaussian process regression and classification, at any number of rows."""

from ._classifier import NTKClassifier
from ._embedding import TableEmbedding
from ._regressor import NTKRegressor

__all__ = ["NTKClassifier", "NTKRegressor", "TableEmbedding"]
