"""The transformers in front of a policy, in sklearn's Pipeline or in ours.

They are fitted once and never updated, because the rows that a policy has stored
would no longer be comparable with new ones.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

from .._utils.pipelines import Steps, is_active, is_fitted, unwrap
from .._utils.typing import Data
from ._columns import wrapped_input
from ._frames import column_names
from ._tables import NoContext, as_table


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
