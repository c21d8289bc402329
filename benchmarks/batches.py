"""Hartmann 6 in batches of 8: the best value found, of the highest possible 3.322."""

import warnings

import numpy as np
from common import main, report
from joblib import delayed
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from task_runs import in_parallel

from sknbandit import NTKUCB, AutoPolicy, KernelUCB

SIZE, N_BATCHES = 8, 15
HEIGHTS = np.array([1.0, 1.2, 3.0, 3.2])
WIDTHS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
PEAKS = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def hartmann(X):
    return np.exp(-(WIDTHS * (X[:, None] - PEAKS) ** 2).sum(axis=2)) @ HEIGHTS


def matern_batch(X, y, Z):
    """GP-UCB with two stds, which takes each choice for observed at its mean."""
    gp = GaussianProcessRegressor(
        1.0 * Matern(1.0, nu=2.5), alpha=1e-6, normalize_y=True
    )
    with warnings.catch_warnings(action="ignore"):
        mean, chosen = gp.fit(X, y).predict(Z), []
    doubt = GaussianProcessRegressor(gp.kernel_, alpha=1e-6, optimizer=None)
    for _ in range(SIZE):
        doubt.fit(np.r_[X, Z[chosen]], np.zeros(len(X) + len(chosen)))
        bounds = mean + 2 * y.std() * doubt.predict(Z, return_std=True)[1]
        bounds[chosen] = -np.inf
        chosen.append(bounds.argmax())
    return chosen


def batch_of(policy):
    return lambda X, y, Z: clone(policy).fit(X, y).select_batch(Z, SIZE)


PLAYERS = {"GP-UCB on sklearn's Matern GP": matern_batch}
for kind in NTKUCB, AutoPolicy:
    PLAYERS |= {repr(policy): batch_of(policy) for policy in (kind(), kind(beta=4))}
PLAYERS["KernelUCB(Matern(nu=2.5), beta=4)"] = batch_of(
    KernelUCB(Matern(nu=2.5), beta=4)
)


def best_found(player, seed):
    """The candidates are 1,000 random points, and 500 about the best so far."""
    rng = np.random.default_rng(seed)
    X = rng.random((2 * SIZE, 6))
    for _ in range(N_BATCHES):
        y = hartmann(X)
        steps = rng.normal(size=(500, 6)) * rng.choice([0.02, 0.05, 0.15], (500, 1))
        Z = np.r_[rng.random((1000, 6)), (X[y.argmax()] + steps).clip(0, 1)]
        X = np.r_[X, Z[PLAYERS[player](2 * X - 1, y, 2 * Z - 1)]]
    return hartmann(X).max()


def batches(folder, seeds=range(20)):
    for player in PLAYERS:
        found = in_parallel([delayed(best_found)(player, seed) for seed in seeds])
        report(f"{player}, ± {found.std(ddof=1) / len(found) ** 0.5:.3f}", found.mean())


if __name__ == "__main__":
    main(__doc__, batches)
