"""The default model of rewards that have two values, such as clicks."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from .._utils.typing import Array
from ._folds import Folds
from ._logged import LoggedRounds

# The prior variances of the logit that are tried, until one does worse than the last.
_VARIANCES = 0.05, 0.5, 5.0, 50.0
# This is the quickest. It penalises the intercept too, unless that is scaled up.
_SOLVER = {
    "solver": "liblinear",
    "intercept_scaling": 30,
    "tol": 1e-3,
    "random_state": 0,
}


def click_rates(X: Array, logged: LoggedRounds, clicks: Array, folds: Folds) -> Array:
    """Predict each action of each round by a logistic regression on the other folds.

    With arms, there are weights that all share, and each arm's own beside them. The
    penalty is the one thing that all rounds choose together.
    """
    episode, n = logged.episode, len(clicks)
    X = np.c_[X / np.sqrt(X.shape[1]), np.ones(len(X))]
    rounds = np.flatnonzero(logged.columns >= 0)
    columns, y = logged.columns[rounds], clicks[rounds]
    design = X[episode.rows_of(rounds, columns)]
    if episode.arms is not None:
        design = _with_own_copies(design, columns, len(episode.arms))

    def cross_fitted(variance: float) -> Array:
        rates = np.empty(episode.rewards.shape)
        for others, test in folds:
            train = others[rounds]
            rates[test] = y[train].mean() if train.any() else 0.5
            if variance and 0 < y[train].sum() < train.sum():
                model = LogisticRegression(C=variance, **_SOLVER)
                model.fit(design[train], y[train])
                weights = model.coef_.reshape(-1, X.shape[1])
                if episode.arms is not None:
                    weights = weights[0] + weights[1:]
                logits = (X[episode.index[test]] @ weights.T).reshape(test.sum(), -1)
                rates[test] = expit(logits + model.intercept_)
        return rates

    best, least = np.zeros((n, 0)), np.inf
    for variance in (0.0, *_VARIANCES):
        rates = cross_fitted(variance)
        if (loss := np.sum((rates[rounds, columns] - y) ** 2)) >= least:
            break
        best, least = rates, loss
    return best


def _with_own_copies(X: Array, arms: Array, n_arms: int) -> sparse.csr_matrix:
    """Return each row in the shared block of columns, and again in its arm's."""
    n, d = X.shape
    places = np.c_[0 * arms, 1 + arms][:, :, None] * d + np.arange(d)
    parts = np.tile(X, 2).ravel(), places.ravel(), 2 * d * np.arange(n + 1)
    return sparse.csr_matrix(parts, shape=(n, d * (1 + n_arms)))
