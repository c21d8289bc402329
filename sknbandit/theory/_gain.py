"""Information gain: the mutual information between a GP and its noisy rewards."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from sklearn.gaussian_process.kernels import Kernel

from .._utils.linalg import cholesky
from .._utils.parameters import check_integer, check_sigma
from .._utils.typing import Array, Data
from ..data import check_matrix
from ..gp import JITTER
from ..kernels._prepared import prepare


def information_gain(
    kernel: Kernel, X: Data, sigma: float, *, cumulative: bool = False
) -> float | Array:
    """Return the information gain of the rows `X`, ``1/2 log det(I + K / sigma²)``.

    Parameters
    ----------
    kernel : sklearn.gaussian_process.kernels.Kernel
        Exact, such as `NTK`, or empirical, such as `EmpiricalNTK`.
    X : array-like of shape (n_samples, n_features)
        The sequence of rows.
    sigma : float
        The standard deviation of the noise.
    cumulative : bool, default=False
        Whether to return the gain of the first row, the first two, and so on.

    Returns
    -------
    gain : float or ndarray of shape (n_samples,)
        In nats.

    Examples
    --------
    >>> from sknbandit import NTK, theory
    >>> theory.information_gain(NTK(), [[1.0], [1.0]], 1.0, cumulative=True).round(3)
    array([0.347, 0.549])
    """
    X, sigma = check_matrix(X), check_sigma(sigma)
    prepared = prepare(kernel, X.shape[1], arms=False)
    K = prepared.gram(prepared.embed(X))
    noise = np.maximum(sigma**2, JITTER * K.diagonal())
    gains = np.log(cholesky(K, noise).diagonal() / np.sqrt(noise)).cumsum()
    return gains if cumulative else float(gains[-1])


class GreedyGain(NamedTuple):
    """Bounds on the maximum information gain, for each number of rounds.

    Attributes
    ----------
    lower : ndarray of shape (n_rounds,)
        The gain of the greedy sequence up to each round.
    upper : ndarray of shape (n_rounds,)
        ``lower / (1 - 1/e)``, which by submodularity no sequence in the pool exceeds.
    rows : ndarray of shape (n_rounds,)
        The greedy sequence, as positions in the pool.

    Examples
    --------
    >>> from sknbandit import NTK, theory
    >>> bounds = theory.max_information_gain(NTK(), [[1.0]], 2, 1.0)
    >>> bounds.lower.round(2), bounds.upper.round(2)
    (array([0.35, 0.55]), array([0.55, 0.87]))
    """

    lower: Array
    upper: Array
    rows: Array


def max_information_gain(
    kernel: Kernel, pool: Data, n_rounds: int, sigma: float
) -> GreedyGain:
    """Bound ``gamma_T``, the highest information gain of any `T` rows of a pool.

    Each round takes the row with the highest posterior variance; rows may repeat.

    Parameters
    ----------
    kernel : sklearn.gaussian_process.kernels.Kernel
        The prior covariance.
    pool : array-like of shape (n_rows, n_features)
        The domain, or a sample of it.
    n_rounds : int
        The largest `T`.
    sigma : float
        The standard deviation of the noise.

    Returns
    -------
    bounds : GreedyGain
        For each `T` up to `n_rounds`.

    Examples
    --------
    >>> from sknbandit import NTK, theory
    >>> theory.max_information_gain(NTK(), [[1.0], [1.0], [-1.0]], 2, 0.1).rows
    array([0, 2])
    """
    pool, sigma = check_matrix(pool, "pool"), check_sigma(sigma)
    n_rounds = check_integer(n_rounds, "n_rounds")
    prepared = prepare(kernel, pool.shape[1], arms=False)
    rows = prepared.embed(pool)
    variance = prepared.diag(rows)
    noise = np.maximum(sigma**2, JITTER * variance)
    basis = np.empty((n_rounds, len(pool)))
    chosen, gains = np.empty(n_rounds, dtype=np.intp), np.empty(n_rounds)
    for t in range(n_rounds):
        chosen[t] = i = variance.argmax()
        gains[t] = 0.5 * math.log1p(variance[i] / noise[i])
        covariance = prepared.gram(rows[[i]], rows)[0] - basis[:t, i] @ basis[:t]
        basis[t] = covariance / math.sqrt(variance[i] + noise[i])
        variance = np.maximum(variance - basis[t] ** 2, 0.0)
    return GreedyGain(gains.cumsum(), gains.cumsum() / (1 - 1 / math.e), chosen)
