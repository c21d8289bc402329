"""The transformers in front of a policy, in sklearn's Pipeline or in ours.

They are fitted once and never updated, because the rows that a policy has stored
would no longer be comparable with new ones.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .typing import Data
from .validation import (
    NoContext,
    as_table,
    column_names,
    wrapped_input,
)

Steps: TypeAlias = list[tuple[str, Any]]


def unwrap(estimator: Any) -> tuple[Steps, Any]:
    """Return the transformers of a pipeline, if it is one, and its last step."""
    steps: Steps = []
    while isinstance(estimator, Pipeline):
        steps += estimator.steps[:-1]
        estimator = estimator.steps[-1][1]
    return steps, estimator


def has_arms(estimator: Any) -> bool:
    """Tell a player that takes one context a round from one that takes candidates."""
    return hasattr(unwrap(estimator)[1], "arms")


def is_active(step: Any) -> bool:
    return step is not None and not isinstance(step, str)


def is_fitted(estimator: Any) -> bool:
    """Tell whether an estimator, and each step of a pipeline, is ready for use."""
    if isinstance(estimator, Pipeline):
        return all(is_fitted(step) for _, step in estimator.steps if is_active(step))
    try:
        check_is_fitted(estimator)
    except (NotFittedError, AttributeError, TypeError):  # the last two: not sklearn's
        return False
    return True


def _apply(name: str, step: Any, X: Data) -> Data:
    """Transform. Some transformers never look fitted, so this tries first."""
    if not is_active(step):
        return X
    try:
        return step.transform(X)
    except (NotFittedError, AttributeError) as error:
        if is_fitted(step):
            raise
        raise NotFittedError(
            f"The step {name!r} is not fitted, and choosing never fits it. Call the "
            "pipeline's fit_transformers(X) with some typical rows; they need no "
            "rewards."
        ) from error


def transform(steps: Steps, X: Data) -> Data:
    """Pass rows, if there are any, through fitted steps."""
    for name, step in [] if X is None or type(X) is NoContext else steps:
        X = _apply(name, step, X)
    return X


def check_wrapped_columns(estimator: Any, X: Data) -> Data:
    """Return `X` for a pipeline whose steps are about to be used one by one."""
    return wrapped_input(estimator, X) if unwrap(estimator)[0] else X


def parts_for(estimator: Any, X: Data) -> tuple[Steps, Any, Data]:
    """Do `unwrap` and `check_wrapped_columns`; for a search, on its best estimator."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    return *unwrap(estimator), check_wrapped_columns(estimator, X)


def allows_nan(estimator: Any) -> bool:
    """Tell whether an estimator, or the first step of a pipeline, takes NaN."""
    steps, last = unwrap(estimator)
    first = next((step for _, step in steps if is_active(step)), last)
    return isinstance(first, BaseEstimator) and get_tags(first).input_tags.allow_nan


def fit_missing(
    steps: Steps, X: Data, y: Data, *, is_batch: bool, trains: bool = True
) -> tuple[Steps, Data]:
    """Return the steps with fitted clones for the unfitted ones, and their output.

    `is_batch` says that the rows are only the first of more to come, and `trains` that
    something will be fitted to the output.
    """
    fitted: Steps = []
    for name, step in steps:
        if isinstance(step, BaseEstimator) and not get_tags(step).requires_fit:
            step = clone(step).fit(X, y)  # it learns only the number of features
        try:
            X = _apply(name, step, X)
        except NotFittedError:
            _check_sample(name, as_table(X), is_batch)
            step, is_batch = clone(step, safe=False), False
            if trains and y is not None and hasattr(step, "fit_transform"):
                X = step.fit_transform(X, y)  # or a row would be encoded by its reward
            else:
                step.fit(X, y)
                X = step.transform(X)
        fitted.append((name, step))
    return fitted, X


def _check_sample(name: str, X: Data, is_batch: bool) -> None:
    advice = "Fit it first on some typical rows, as a pipeline's fit_transformers does."
    if X.shape[0] < 2:
        raise ValueError(f"The step {name!r} cannot be fitted on one row. {advice}")
    if is_batch and (constant := _constant_columns(X)):
        raise ValueError(
            f"The step {name!r} would be fitted for good on {X.shape[0]} rows in which "
            f"{len(constant)} columns are constant, such as {constant[0]!r}. {advice}"
        )


def _constant_columns(X: Data) -> list[Any]:
    if sparse.issparse(X):
        ranges = (X.max(axis=0) - X.min(axis=0)).toarray().ravel()
        return np.flatnonzero(ranges == 0).tolist()
    table = np.asarray(X).reshape(X.shape[0], -1)
    if table.dtype == object:  # its missing values cannot be compared
        table = table.astype(str)
    names = column_names(X) or range(table.shape[1])
    return [names[k] for k in np.flatnonzero((table == table[0]).all(axis=0))]
