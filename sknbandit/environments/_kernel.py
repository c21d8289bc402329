"""The paper's two assumptions on the reward: a draw from a GP, or of bounded norm."""

from __future__ import annotations

import copy

import numpy as np
from scipy import linalg
from sklearn.gaussian_process.kernels import Kernel

from .._utils.linalg import batches
from .._utils.parameters import check_integer, check_number
from .._utils.random import substream
from .._utils.typing import Array, Data
from ..kernels._prepared import check_kernel
from ._synthetic import SyntheticEnv, on_sphere

# The most rows whose values are drawn jointly.
_JOINT = 5000


class GPEnv(SyntheticEnv):
    """Rewards that are drawn from ``GP(0, kernel)``, as Theorem 3.2 assumes.

    Each seed gives another function. Its values at the first 5,000 rows are drawn
    jointly. Those at any further rows are drawn given these, but independently of
    each other; a pool of up to 5,000 rows is exact for any number of rounds.

    Parameters
    ----------
    kernel : sklearn.gaussian_process.kernels.Kernel
        The covariance, such as ``NTK()`` or ``CNTK()``.
    n_features : int, default=None
        Rows are drawn uniformly from the unit sphere of this dimension.
    n_arms : int, default=None
        The number of candidates in a round: by default 10, or all of a smaller pool.
    pool : array-like of shape (n_rows, n_features), default=None
        Draw the rows from here, in place of the sphere; no row twice in a round.
    noise : float, default=0.1
        The standard deviation of Gaussian noise.

    Examples
    --------
    >>> from sknbandit import NTK
    >>> from sknbandit.environments import GPEnv
    >>> GPEnv(NTK(), n_features=3, n_arms=4).sample(50).rewards.shape
    (50, 4)
    """

    def __init__(
        self,
        kernel: Kernel,
        *,
        n_features: int | None = None,
        n_arms: int | None = None,
        pool: Data = None,
        noise: float = 0.1,
    ) -> None:
        self.kernel = copy.deepcopy(check_kernel(kernel))
        super().__init__(n_features, n_arms, pool, noise)

    def _expected(self, X: Array, seed: int) -> Array:
        values = substream(seed, "function").standard_normal(len(X))
        first, white = X[:_JOINT], values[:_JOINT].copy()
        K = self.kernel(first)
        K.flat[:: len(K) + 1] *= 1 + 1e-9  # equal rows make it singular
        K.flat[:: len(K) + 1] += np.finfo(float).tiny
        factor = linalg.cholesky(K, lower=True, overwrite_a=True)
        values[:_JOINT] = factor @ white
        for start in range(_JOINT, len(X), 1000):
            i = slice(start, start + 1000)
            V = linalg.solve_triangular(factor, self.kernel(first, X[i]), lower=True)
            variance = np.maximum(self.kernel.diag(X[i]) - (V**2).sum(axis=0), 0.0)
            values[i] = white @ V + np.sqrt(variance) * values[i]
        return values


class RKHSEnv(SyntheticEnv):
    """A reward function with a given norm in a kernel's RKHS, as Theorem 3.3 assumes.

    It is a random combination of ``kernel(x, center)``; each seed gives another.

    Parameters
    ----------
    kernel : sklearn.gaussian_process.kernels.Kernel
        Such as ``NTK()`` or ``CNTK()``.
    norm : float
        The function's norm, the paper's `B`.
    n_centers : int, default=100
        The number of centres, which are drawn from the sphere or the pool.
    n_features : int, default=None
        Rows are drawn uniformly from the unit sphere of this dimension.
    n_arms : int, default=None
        The number of candidates in a round: by default 10, or all of a smaller pool.
    pool : array-like of shape (n_rows, n_features), default=None
        Draw the rows from here, in place of the sphere; no row twice in a round.
    noise : float, default=0.1
        The standard deviation of Gaussian noise.

    Examples
    --------
    >>> from sknbandit import NTK
    >>> from sknbandit.environments import RKHSEnv
    >>> rounds = RKHSEnv(NTK(), 2.0, n_features=3).sample(50)
    >>> print(abs(rounds.expected_rewards).max() <= 2.0)
    True
    """

    def __init__(
        self,
        kernel: Kernel,
        norm: float,
        *,
        n_centers: int = 100,
        n_features: int | None = None,
        n_arms: int | None = None,
        pool: Data = None,
        noise: float = 0.1,
    ) -> None:
        self.kernel = copy.deepcopy(check_kernel(kernel))
        self.norm = check_number(norm, "norm")
        self.n_centers = check_integer(n_centers, "n_centers")
        super().__init__(n_features, n_arms, pool, noise)

    def _expected(self, X: Array, seed: int) -> Array:
        rng = substream(seed, "function")
        if self.pool is None:
            centers = on_sphere(self.n_centers, self.n_features, rng)
        else:
            centers = rng.permutation(self.pool)[: self.n_centers]
        alpha = rng.standard_normal(len(centers))
        alpha *= self.norm / np.sqrt(alpha @ self.kernel(centers, centers) @ alpha)
        parts = batches(len(X), 10_000)
        return np.concatenate([self.kernel(X[i], centers) @ alpha for i in parts])
