"""Gaussian process solvers, which know nothing of bandits or estimators. Not public.

There are two ways to solve: exactly, in function space (`_exact`), and in weight space
(`_weight_space`). `_sparse` uses the second on the features of some inducing rows. All
three learn a stream of rows; `_batch` takes a whole table at once, also on a GPU.
"""

from ._base import JITTER, N_TARGETS, Batch, IncrementalGP, LocalCovariance, mixture
from ._exact import ExactGP
from ._sparse import Admission, SparseGP, inducing_factor
from ._weight_space import LinearGP, LinearKernel, WeightPosterior
