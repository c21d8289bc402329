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

from .._utils.pipelines import Steps, has_arms, is_active, is_fitted, unwrap
from .._utils.typing import Data
from ._masks import by_round, check_mask
from ._numbers import check_matrix
from ._schema import match_columns
from ._tables import NoContext, as_table, check_aligned, column_names, is_frame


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
    return match_columns(estimator, X) if unwrap(estimator)[0] else X


def split_pipeline(estimator: Any, X: Data) -> tuple[Steps, Any, Data]:
    """Split an estimator into its transformers and its last step, and check `X`.

    A fitted search stands for its best estimator.
    """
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
    """Raise if the rows are too few, or too alike, to fit a transformer for good."""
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


def transformed(pipeline: Any, X: Data) -> Data:
    """Check a table, and pass it through all steps of a pipeline but the last."""
    return transform(pipeline.steps[:-1], check_wrapped_columns(pipeline, X))


def by_row(pipeline: Any, available: Data) -> Data:
    """Return `available` if its index may label rows; None if it labels arms."""
    return by_round(available) if has_arms(pipeline) else available


def transform_candidates(
    pipeline: Any, Z: Data, options: dict[str, Any]
) -> tuple[Data, Any]:
    """Transform `Z`. If that makes a stack a data frame, put it in long form.

    The stack's shape is then returned too, and the options are adapted.
    """
    shape: Any = as_table(Z, "Z").shape if _is_nested(Z) else ()
    check_aligned(
        Z=Z,
        rounds=options.get("rounds"),
        keys=options.get("keys"),
        available=by_row(pipeline, options.get("available")),
    )
    Z = transformed(pipeline, flatten_rounds(Z))
    if len(shape) != 3:
        return Z, None
    if not is_frame(Z) or options.get("rounds") is not None:
        return check_matrix(Z, "Z", allow_nan=True).reshape(*shape[:2], -1), None
    options["rounds"] = np.arange(shape[0]).repeat(shape[1])
    if options.get("available") is not None:
        options["available"] = check_mask(options["available"], shape[:2]).ravel()
    return Z, shape[:2]


def _is_nested(Z: Data) -> bool:
    """Tell what may be a stack of rounds from tables and from lists of documents."""
    if isinstance(Z, list | tuple):
        return bool(Z) and isinstance(Z[0], list | tuple | np.ndarray)
    return len(getattr(Z, "shape", ())) == 3


def flatten_rounds(Z: Data) -> Data:
    """Return a stack of rounds as one table, and anything else as it is."""
    if _is_nested(Z) and (stack := as_table(Z, "Z")).ndim == 3:
        return stack.reshape(-1, stack.shape[2])
    return Z
