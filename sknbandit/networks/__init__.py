"""Finite networks, for the neural policies and the empirical NTK. Not public.

torch is imported when the first network is built. Equations, algorithms and sections
are those of "the paper": Kassraie and Krause (2022).
"""

from ._build import build_network, checksum_of, train
from ._gradients import Gradients, Layer, Layout, n_factors
from ._interface import Examples, Solver, Training
