"""Questions about an estimator that may be a scikit-learn pipeline."""

from __future__ import annotations

from typing import Any, TypeAlias

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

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


def allows_nan(estimator: Any) -> bool:
    """Tell whether an estimator, or the first step of a pipeline, takes NaN."""
    steps, last = unwrap(estimator)
    first = next((step for _, step in steps if is_active(step)), last)
    return isinstance(first, BaseEstimator) and get_tags(first).input_tags.allow_nan
