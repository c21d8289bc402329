"""Calibrating a posterior's uncertainty by the leave-one-out residuals of its rows."""

from __future__ import annotations

import numpy as np
from scipy import optimize, special

from ..._utils.typing import Array
from ...gp._batch import Solution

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
    scores, n = np.abs(solution.residuals) / np.sqrt(variances), len(weights)
    quantiles = np.quantile(scores, _LEVELS, axis=0, method="weibull")
    factors = (quantiles.mean(axis=0) / special.ndtri(0.5 + _LEVELS / 2).mean()) ** 2
    factors = np.maximum(factors, 0.5 * np.mean(scores**2, axis=0))
    return factors.clip(1e-6) ** (n / (n + _PRIOR_ROWS))


def fit_softmax(features: Array, truth: Array, weights: Array) -> tuple[Array, Array]:
    """Return two slopes and each class's intercept, as in Platt's scaling.

    Weak priors keep them finite where the classes are separable. No slope is
    negative: leaving a row out biases the predictions against its own class.
    """
    n_classes, weights = features.shape[1], weights / np.median(weights)
    start, indicators = np.r_[0.0, 1.0, np.zeros(n_classes)], np.eye(n_classes)[truth]
    precisions = np.r_[10.0, np.ones(1 + n_classes)] ** -2

    def loss(x: Array) -> tuple[float, Array]:
        logs = special.log_softmax(features @ x[:2] + x[2:], axis=1)
        errors = weights[:, None] * (np.exp(logs) - indicators)
        pull = precisions * (x - start)
        value = pull @ (x - start) / 2 - weights @ logs[range(len(truth)), truth]
        return value, pull + np.r_[np.tensordot(errors, features), errors.sum(axis=0)]

    bounds = [(0.0, None)] * 2 + [(None, None)] * n_classes
    x = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return x[:2], x[2:]
