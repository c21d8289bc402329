"""Calibrating a posterior's uncertainty by the leave-one-out residuals of its rows."""

from __future__ import annotations

import numpy as np
from scipy import linalg, optimize, special

from ..._utils.linalg import product, squared_norms
from ..._utils.typing import Array
from ...gp._batch import Solution
from ...gp._training_set import TrainingSet

# The intervals whose coverage is matched.
_LEVELS = np.linspace(0.93, 0.97, 5)
# The marginal likelihood's own variance counts as much as so many residuals.
_PRIOR_ROWS = 20


def implied_noises(solution: Solution, amplitude: float, fitted: float) -> Array:
    """Return the noise variance that explains each output's residuals.

    A sparse posterior needs this, since it misses some of the function too.
    """
    excess = solution.residuals**2 - amplitude * solution.variances[:, None]
    noises = excess.sum(axis=0) / np.sum(1 / solution.checks.weights)
    return noises.clip(0.01 * fitted)


def interval_factors(solution: Solution, amplitude: float, noises: Array) -> Array:
    """Return the factor on each output's variance with which 95% intervals cover.

    Real residuals are seldom Gaussian, so the right variance need not give the right
    coverage. Where a few residuals are huge, the factor is at least half their mean
    square, so that the std still tells of them.
    """
    weights = solution.checks.weights[:, None]
    variances = amplitude * solution.variances[:, None] + noises / weights
    return covering_factors(solution.residuals / np.sqrt(variances))


def covering_factors(scores: Array) -> Array:
    """Do `interval_factors`, given each row's residuals over their predicted stds."""
    scores, n = np.abs(scores), len(scores)
    quantiles = np.quantile(scores, _LEVELS, axis=0, method="weibull")
    factors = (quantiles.mean(axis=0) / special.ndtri(0.5 + _LEVELS / 2).mean()) ** 2
    factors = np.maximum(factors, 0.5 * np.mean(scores**2, axis=0))
    return factors.clip(1e-6) ** (n / (n + _PRIOR_ROWS))


def fit_softmax(features: Array, truth: Array, weights: Array) -> tuple[Array, Array]:
    """Return each feature's slope and each class's intercept, as in Platt's scaling.

    Weak priors keep them finite where the classes are separable. No slope is
    negative: leaving a row out biases the predictions against its own class.
    """
    (n_classes, k), weights = features.shape[1:], weights / np.median(weights)
    start, indicators = np.eye(k + n_classes)[1], np.eye(n_classes)[truth]
    precisions = np.r_[10.0, 1.0, np.full(k - 2, 10.0), np.ones(n_classes)] ** -2

    def loss(x: Array) -> tuple[float, Array]:
        logs = special.log_softmax(features @ x[:k] + x[k:], axis=1)
        errors = weights[:, None] * (np.exp(logs) - indicators)
        pull = precisions * (x - start)
        value = pull @ (x - start) / 2 - weights @ logs[range(len(truth)), truth]
        return value, pull + np.r_[np.tensordot(errors, features), errors.sum(axis=0)]

    bounds = [(0.0, None)] * k + [(None, None)] * n_classes
    x = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return x[:k], x[k:]


def fit_ridge(table: TrainingSet, checks: TrainingSet) -> tuple[Array, Array]:
    """Return a ridge regression's weights, and its leave-one-out means at `checks`.

    The penalty is the one with the least leave-one-out error at those rows.
    """
    G, b = np.zeros((2, 1, 1))
    for i in table.blocks():
        roots = np.sqrt(table.weights[i, None])
        rows = roots * table.rows(i)
        G, b = G + product(rows.T, rows), b + product(rows.T, roots * table.Y[i])
    values, vectors = linalg.eigh(G)
    scores, b = product(checks.rows(), vectors), product(vectors.T, b)
    fits = []
    for penalty in (values.mean() or 1.0) * np.logspace(-5, 1, 7):
        weights = b / (values[:, None] + penalty)
        leverages = checks.weights * (scores**2 @ (1 / (values + penalty)))
        residuals = (checks.Y - product(scores, weights)) / (1 - leverages[:, None])
        fits.append((checks.weights @ squared_norms(residuals), weights, residuals))
    _, weights, residuals = min(fits, key=lambda fit: fit[0])
    return product(vectors, weights), checks.Y - residuals
