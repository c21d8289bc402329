"""Cross-fitted reward models, for the direct method and the doubly robust estimate.

A log has the reward of one action a round. A reward model predicts those of all
actions. Cross-fitting predicts each round by a model fitted to other clusters of
rounds, so that overfitting does not bias the estimate.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from .._utils.random import seeded_copy, substream
from .._utils.typing import Array, Data
from ..data import NoContext, check_vector, raw_numbers, take_rows
from ._intervals import Clusters
from ._logged import LoggedRounds

#: For each fold, a mask of the rounds to fit to and one of those to predict.
Folds: TypeAlias = list[tuple[Array, Array]]

# With fewer rows than this, an arm is predicted by the mean reward of all arms.
_MIN_ROWS = 10
# The click model tries these prior variances of the logit, until one does worse.
_VARIANCES = 0.0, 0.05, 0.5, 5.0, 50.0
# liblinear is the quickest. It penalises the intercept too, unless that is scaled up.
_SOLVER = {"solver": "liblinear", "intercept_scaling": 30, "tol": 1e-3}


def random_folds(clusters: Clusters, seed: int) -> Folds:
    """Split the clusters into five folds at random."""
    order = substream(seed, "folds").permutation(len(clusters.sizes))
    folds = order[clusters.numbers] % 5
    return [(folds != fold, folds == fold) for fold in np.unique(folds)]


def sequential_folds(clusters: Clusters, times: Array | None) -> Folds:
    """Predict each cluster from earlier ones; refit after 100, 200, 400... of them."""
    order = np.argsort(clusters.numbers if times is None else times, kind="stable")
    arrivals = np.unique(clusters.numbers[order], return_index=True)[1]
    ranks = arrivals.argsort().argsort()[clusters.numbers]
    folds = np.frexp(ranks // 100)[1]
    return [(folds < fold, folds == fold) for fold in np.unique(folds)]


def _is_predictor(model: Any) -> bool:
    """Check the estimator's type too, since a stack has `predict` only once fitted."""
    if isinstance(model, BaseEstimator) and (
        is_regressor(model) or is_classifier(model)
    ):
        return True
    return hasattr(model, "predict") and not isinstance(model, type)


def cross_fitted(
    model: Any, table: Data, logged: LoggedRounds, folds: Folds, seed: int
) -> Array:
    """Return the predicted rewards, of shape (n_rounds, n_actions).

    `table` has the features, and a clone of `model` is fitted for each fold and arm.
    The default is ridge regression or, for rewards with two values, `_click_rates`.
    """
    if type(table) is NoContext:
        table = np.ones((len(table), 1))
    episode, rewards = logged.episode, logged.log.rewards
    if model is None:
        table = raw_numbers(table)
        gaps = SimpleImputer(add_indicator=True, keep_empty_features=True)
        if len(values := np.unique(rewards)) == 2:
            X = make_pipeline(gaps, StandardScaler()).fit_transform(table)
            rates = _click_rates(X, logged, 1.0 * (rewards == values[1]), folds)
            return values[0] + np.ptp(values) * rates
        model = make_pipeline(gaps, StandardScaler(), RidgeCV(np.logspace(-2, 6, 9)))
    elif not _is_predictor(model):
        raise TypeError(f"reward_model must be an sklearn regressor; got {model!r}.")
    model = seeded_copy(clone(model, safe=False), seed)
    predictions = np.zeros(episode.rewards.shape)

    def predict(train: Array, rows: Array) -> Array:
        X = take_rows(table, episode.rows_of(train, logged.columns[train]))
        if np.ptp(rewards[train]) == 0:  # a classifier would refuse them
            return np.full(rows.shape, rewards[train[0]])
        fitted = clone(model, safe=False).fit(X, rewards[train])
        X = take_rows(table, rows.ravel())
        if hasattr(fitted, "classes_"):
            found = fitted.predict_proba(X) @ fitted.classes_
        else:
            found = fitted.predict(X)
        return check_vector(found, "The reward model's prediction").reshape(rows.shape)

    for others, test in folds:
        predictions[test] = rewards[others].mean() if others.any() else 0.0
        if episode.arms is None and others.sum() >= _MIN_ROWS:
            predictions[test] = predict(np.flatnonzero(others), episode.index[test])
        for arm in range(0 if episode.arms is None else len(episode.arms)):
            train = np.flatnonzero(others & (logged.columns == arm))
            if len(train) >= _MIN_ROWS:
                predictions[test, arm] = predict(train, episode.index[test, 0])
    return predictions


def _click_rates(X: Array, logged: LoggedRounds, clicks: Array, folds: Folds) -> Array:
    """Predict binary rewards by one cross-fitted logistic regression for all arms.

    Each arm's coefficients are the sum of shared ones and its own. The penalty is
    chosen by the cross-fitted Brier score, and is the only thing that depends on all
    folds.
    """
    episode, n = logged.episode, len(clicks)
    X = np.c_[X / np.sqrt(X.shape[1]), np.ones(len(X))]
    rounds = np.flatnonzero(logged.columns >= 0)
    columns, y = logged.columns[rounds], clicks[rounds]
    design = X[episode.rows_of(rounds, columns)]
    if episode.arms is not None:
        design = _with_arm_interactions(design, columns, len(episode.arms))

    def cross_fitted(variance: float) -> Array:
        rates = np.empty(episode.rewards.shape)
        for others, test in folds:
            train = others[rounds]
            rates[test] = y[train].mean() if train.any() else 0.5
            if variance and 0 < y[train].sum() < train.sum():
                model = LogisticRegression(C=variance, random_state=0, **_SOLVER)
                model.fit(design[train], y[train])
                weights = model.coef_.reshape(-1, X.shape[1])
                if episode.arms is not None:
                    weights = weights[0] + weights[1:]
                logits = (X[episode.index[test]] @ weights.T).reshape(test.sum(), -1)
                rates[test] = expit(logits + model.intercept_)
        return rates

    best, least = np.zeros((n, 0)), np.inf
    for variance in _VARIANCES:
        rates = cross_fitted(variance)
        if (loss := np.sum((rates[rounds, columns] - y) ** 2)) >= least:
            break
        best, least = rates, loss
    return best


def _with_arm_interactions(X: Array, arms: Array, n_arms: int) -> sparse.csr_matrix:
    """Return each row in a shared block of columns, and again in its arm's block."""
    n, d = X.shape
    places = np.c_[0 * arms, 1 + arms][:, :, None] * d + np.arange(d)
    parts = np.tile(X, 2).ravel(), places.ravel(), 2 * d * np.arange(n + 1)
    return sparse.csr_matrix(parts, shape=(n, d * (1 + n_arms)))
