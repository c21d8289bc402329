"""Environments with random contexts and a known reward function.

The function is the user's in `FunctionEnv`. `GPEnv` and `RKHSEnv` draw one that meets
either assumption of Kassraie and Krause (2022): a GP sample, or a bounded RKHS norm.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy import linalg
from sklearn.gaussian_process.kernels import Kernel

from .._utils.linalg import batches
from .._utils.parameters import (
    check_integer,
    check_n_rounds,
    check_number,
    check_option,
)
from .._utils.random import as_seed, substream
from .._utils.typing import Array, Data, Seed
from ..data import check_labels, check_matrix, label_array
from ..kernels._prepared import check_kernel
from ._base import Environment, Rounds

# The most rows whose values `GPEnv` draws jointly.
_JOINT = 5000


def on_sphere(n: int, n_features: int, rng: np.random.Generator) -> Array:
    """Draw rows uniformly from the unit sphere."""
    X = rng.standard_normal((n, n_features))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return X


class SyntheticEnv(ABC):
    """Rounds on the unit sphere or on a pool of rows. A subclass gives the rewards."""

    arms: Array | None = None

    def __init__(
        self, n_features: int | None, n_arms: int | None, pool: Data, noise: float | str
    ) -> None:
        self.pool = None if pool is None else check_matrix(pool, "pool").copy()
        if self.pool is None and n_features is None:
            raise ValueError("Give n_features, or a pool of rows to draw from.")
        if self.pool is not None and n_features not in (None, self.pool.shape[1]):
            raise ValueError(
                f"n_features={n_features}, but the pool has {self.pool.shape[1]}. "
                "Leave it out."
            )
        n_features = n_features if self.pool is None else self.pool.shape[1]
        self.n_features = check_integer(n_features, "n_features")
        most = np.inf if self.pool is None or self.arms is not None else len(self.pool)
        n_arms = int(min(10, most)) if n_arms is None else n_arms
        self.n_arms = check_integer(n_arms, "n_arms")
        if self.n_arms > most:
            raise ValueError(f"n_arms={n_arms}, but the pool has only {most} rows.")
        self.noise = (
            check_option(noise, "noise", ["bernoulli"])
            if isinstance(noise, str)
            else check_number(noise, "noise")
        )

    @abstractmethod
    def _expected(self, X: Array, seed: int) -> Array:
        """Return the expected reward of each row or, with arms, of each arm at it."""

    def sample(self, n_rounds: int, *, random_state: Seed = None) -> Rounds:
        n_rounds, seed = check_n_rounds(n_rounds), as_seed(random_state)
        rng = substream(seed, "contexts")
        size = self.n_arms if self.arms is None else 1
        if self.pool is None:
            X = on_sphere(n_rounds * size, self.n_features, rng)
            expected = self._expected(X, seed)
        else:
            n_rows = len(self.pool)
            index = np.ravel([rng.choice(n_rows, size, False) for _ in range(n_rounds)])
            X, expected = self.pool[index], self._expected(self.pool, seed)[index]
        expected = expected.reshape(n_rounds, self.n_arms)
        contexts = X.reshape(n_rounds, size, -1) if self.arms is None else X
        return Rounds(contexts, expected, self._noisy(expected, seed), arms=self.arms)

    sample.__doc__ = Environment.sample.__doc__

    def _noisy(self, expected: Array, seed: int) -> Array:
        rng = substream(seed, "noise")
        if not isinstance(self.noise, str):
            return expected + self.noise * rng.standard_normal(expected.shape)
        if expected.min() < 0 or expected.max() > 1:
            raise ValueError(
                "With noise='bernoulli' the expected rewards must be between 0 and 1; "
                f"they range from {expected.min():g} to {expected.max():g}."
            )
        return (rng.random(expected.shape) < expected).astype(float)


class FunctionEnv(SyntheticEnv):
    """Random contexts, whose expected reward is a known function.

    Parameters
    ----------
    reward_fn : callable
        Maps rows of shape (n, n_features) to their expected rewards, of shape (n,)
        or, with `arms`, (n, n_arms).
    n_features : int, default=None
        Rows are drawn uniformly from the unit sphere of this dimension.
    n_arms : int, default=None
        The number of candidates in a round: by default 10, or all of a smaller pool.
    arms : array-like of labels, default=None
        Give each round one context and these arms, in place of candidates.
    pool : array-like of shape (n_rows, n_features), default=None
        Draw the rows from here, in place of the sphere; no row twice in a round.
    noise : float or "bernoulli", default=0.1
        The standard deviation of Gaussian noise, or clicks with the expected reward
        as their probability.

    Examples
    --------
    >>> from sknbandit import NTKUCB, simulate
    >>> from sknbandit.environments import FunctionEnv
    >>> env = FunctionEnv(lambda X: X[:, 0] * X[:, 1], n_features=4)
    >>> regret = simulate(NTKUCB(), env, 400, random_state=0).regret
    >>> print(regret[399] - regret[199] < regret[199] / 2)
    True
    """

    def __init__(
        self,
        reward_fn: Callable[[Array], Data],
        *,
        n_features: int | None = None,
        n_arms: int | None = None,
        arms: Data = None,
        pool: Data = None,
        noise: float | str = 0.1,
    ) -> None:
        if not callable(reward_fn):
            raise TypeError(f"reward_fn must be a function; got {reward_fn!r}.")
        self.reward_fn = reward_fn
        if arms is not None:
            self.arms = label_array(check_labels(arms, "arms"))
            if n_arms not in (None, len(self.arms)):
                raise ValueError("n_arms is not the length of arms. Leave it out.")
            n_arms = len(self.arms)
        super().__init__(n_features, n_arms, pool, noise)

    def _expected(self, X: Array, seed: int) -> Array:
        expected = np.array(self.reward_fn(X.copy()), dtype=float)
        shape = (len(X),) if self.arms is None else (len(X), self.n_arms)
        if expected.shape != shape:
            raise ValueError(
                f"reward_fn must take all rows at once, and return shape {shape} for "
                f"shape {X.shape}; it returned shape {expected.shape}."
            )
        if not np.isfinite(expected).all():
            raise ValueError("reward_fn returned NaN or infinity.")
        return expected


class GPEnv(SyntheticEnv):
    """Rewards that are drawn from ``GP(0, kernel)``, as Theorem 3.2 assumes.

    Each seed gives another function. Its values at the first 5,000 rows are drawn
    jointly. Those at any further rows are drawn given these, but independently of
    each other; a pool of up to 5,000 rows is exact for any number of rounds.

    Parameters
    ----------
    kernel : sklearn.gaussian_process.kernels.Kernel
        The covariance, such as ``NTK()`` or ``CNTK()``.
    n_features, n_arms, pool : as in FunctionEnv
        See `FunctionEnv`.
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
    n_features, n_arms, pool : as in FunctionEnv
        See `FunctionEnv`.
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
