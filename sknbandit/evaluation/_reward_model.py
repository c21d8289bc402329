"""Predicting the rewards that a log does not have."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from .._utils.random import seeded_copy
from .._utils.typing import Array, Data
from ..data import NoContext, check_vector, raw_numbers, take_rows
from ._click_model import click_rates
from ._folds import Folds
from ._logged import LoggedRounds

# With fewer rows than this, an arm is predicted by the mean reward of all arms.
_FEWEST = 10


def _predicts(model: Any) -> bool:
    """Go by its kind too: a stack of estimators has `predict` only once fitted."""
    if isinstance(model, BaseEstimator) and (
        is_regressor(model) or is_classifier(model)
    ):
        return True
    return hasattr(model, "predict") and not isinstance(model, type)


def cross_fitted(
    model: Any, table: Data, logged: LoggedRounds, folds: Folds, seed: int
) -> Array:
    """Predict each action of each round, by a model that has not seen its unit.

    With arms, and but for the default on clicks, each has a model of its own.
    """
    if type(table) is NoContext:
        table = np.ones((len(table), 1))
    episode, rewards = logged.episode, logged.log.rewards
    if model is None:
        table = raw_numbers(table)
        gaps = SimpleImputer(add_indicator=True, keep_empty_features=True)
        if len(values := np.unique(rewards)) == 2:
            X = make_pipeline(gaps, StandardScaler()).fit_transform(table)
            rates = click_rates(X, logged, 1.0 * (rewards == values[1]), folds)
            return values[0] + np.ptp(values) * rates
        model = make_pipeline(gaps, StandardScaler(), RidgeCV(np.logspace(-2, 6, 9)))
    elif not _predicts(model):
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
        if episode.arms is None and others.sum() >= _FEWEST:
            predictions[test] = predict(np.flatnonzero(others), episode.index[test])
        for arm in range(0 if episode.arms is None else len(episode.arms)):
            train = np.flatnonzero(others & (logged.columns == arm))
            if len(train) >= _FEWEST:
                predictions[test, arm] = predict(train, episode.index[test, 0])
    return predictions
