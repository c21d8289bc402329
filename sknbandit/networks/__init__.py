"""Finite networks. Not public. torch is imported when the first one is built."""

from ._build import build_network, checksum_of, train
from ._gradients import Gradients, Layer, Layout, n_factors
from ._interface import Examples, Solver, Training

__all__ = [
    "Examples",
    "Gradients",
    "Layer",
    "Layout",
    "Solver",
    "Training",
    "build_network",
    "checksum_of",
    "n_factors",
    "train",
]
