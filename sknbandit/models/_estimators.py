"""What an sklearn estimator can do, and how to call it."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import metadata_routing
from sklearn.utils.validation import has_fit_parameter

from .._utils.pipelines import unwrap
from .._utils.typing import Array, Data
from ..data._transformers import transform


def _is_forest(estimator: Any) -> bool:
    from sklearn import ensemble

    forests = (
        ensemble.ExtraTreesClassifier,
        ensemble.ExtraTreesRegressor,
        ensemble.RandomForestClassifier,
        ensemble.RandomForestRegressor,
    )
    return isinstance(estimator, forests)


def _reports_std(estimator: Any) -> bool:
    return "return_std" in inspect.signature(type(estimator).predict).parameters


def has_std(estimator: Any) -> bool:
    last = unwrap(estimator)[1]
    return _is_forest(last) or _reports_std(last)


def can_stream(estimator: Any) -> bool:
    """Tell whether to use `partial_fit`. A pipeline's would never refit its steps."""
    return hasattr(estimator, "partial_fit") and not unwrap(estimator)[0]


def check_targets(estimator: Any, y: Array) -> None:
    """Refuse now what would fail every later refit."""
    if is_classifier(estimator) and not np.isin(y, (0, 1)).all():
        raise ValueError(
            f"{estimator!r} is a classifier, so each reward must be 0 or 1. Give a "
            "rate as two rows, 1 and 0, with their counts as the weights. Use a "
            "regressor for other rewards."
        )
    if y.min(initial=1) <= 0 and (power := _tweedie_power(unwrap(estimator)[1])) >= 1:
        wanted = "above 0" if power >= 2 else "at least 0"
        if power >= 2 or y.min() < 0:
            raise ValueError(
                f"For {estimator!r}, each reward must be {wanted}; got {y.min():g}."
            )


def _tweedie_power(estimator: Any) -> float:
    """Return 1 for a Poisson loss and 2 for a gamma loss, in sklearn's own models."""
    if not type(estimator).__module__.startswith("sklearn."):
        return 0
    given = vars(estimator)
    name = type(estimator).__name__.removesuffix("Regressor").lower()
    loss = given.get("loss", given.get("criterion", name))
    return given.get("power", {"poisson": 1, "gamma": 2}.get(loss, 0))


def weight_options(estimator: Any, weights: Array) -> dict[str, Array]:
    """Return the argument that gives an estimator these weights, if they are any."""
    if (weights == 1).all():
        return {}
    router = metadata_routing.get_routing_for_object(estimator)
    if get_config()["enable_metadata_routing"] and hasattr(router, "route_params"):
        metadata_routing.process_routing(estimator, "fit", sample_weight=weights)
        return {"sample_weight": np.array(weights)}
    return {_weight_name(estimator): np.array(weights)}


def _weight_name(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        return f"{estimator.steps[-1][0]}__{_weight_name(estimator.steps[-1][1])}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if inspect.getfullargspec(inspect.unwrap(estimator.fit)).varkw is None:
        raise ValueError(f"{estimator!r} takes no sample_weight. Leave it out.")
    # A meta-estimator, which passes on what it is given.
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return "sample_weight" if inner is None else _weight_name(inner)


def predictions(fitted: Any, X: Data, least: float) -> tuple[Array, Any]:
    """Return the mean and the std. That of a forest is at least `least`."""
    steps, last = unwrap(fitted)
    X = transform(steps, X)

    def mean(model: Any) -> Array:
        return model.predict_proba(X)[:, 1] if is_classifier(last) else model.predict(X)

    if _is_forest(last):
        X = X if sparse.issparse(X) else np.asarray(X)  # its trees know no names
        votes = np.array([mean(tree) for tree in last.estimators_])
        return votes.mean(axis=0), np.hypot(votes.std(axis=0), least)
    return last.predict(X, return_std=True) if _reports_std(last) else (mean(last), 0.0)
