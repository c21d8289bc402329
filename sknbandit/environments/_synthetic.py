"""Random contexts and noise around a reward function."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from .._utils.parameters import check_integer, check_number, check_option
from .._utils.random import as_seed, substream
from .._utils.typing import Array, Data, Seed
from ..data import check_matrix
from ._base import Rounds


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
        """Draw rounds.

        Parameters
        ----------
        n_rounds : int
            How many.
        random_state : int, RandomState instance or None, default=None
            Seeds the contexts and the noise.

        Returns
        -------
        rounds : Rounds
            The contexts, and the rewards of all actions.
        """
        n_rounds, seed = check_integer(n_rounds, "n_rounds"), as_seed(random_state)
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
