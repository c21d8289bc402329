"""Preparing a user's bandit for an experiment: its column types and its arms."""

from __future__ import annotations

import copy
import reprlib
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from .._utils.pipelines import is_active, is_fitted, unwrap
from ..data import Accepts, Arms, check_column_types
from ..data._arm_features import FeatureRows, differ, read_features, rows_of, widened
from ..estimators import AutoPolicy
from ..estimators._arm_bandit import ArmBandit, accepted_input, adopt_arms, arms_of


def last_step(bandit: Any) -> ArmBandit:
    """Return the `ArmBandit` of an experiment, which may end a pipeline."""
    if not isinstance(last := unwrap(bandit)[1], ArmBandit):
        raise TypeError(
            "bandit must be an ArmBandit, or a pipeline that ends in one; got "
            f"{type(last).__name__}. Wrap a policy as ArmBandit(policy, arms=...)."
        )
    return last


def accepts_of(bandit: Any) -> Accepts:
    """Return how the policy reads requests, unless transformers come before it."""
    last = last_step(bandit)
    has_transformers = unwrap(bandit)[0] or unwrap(last.policy)[0]
    return Accepts() if has_transformers else accepted_input(last)


def declared_types(bandit: Any) -> dict[Any, str]:
    return dict(accepts_of(bandit).column_types or {})


def unfitted_best(bandit: Any) -> Any:
    """Return a search's best estimator without what its last step has learned."""
    if not hasattr(bandit, "best_estimator_"):
        return bandit
    steps, last = unwrap(best := bandit.best_estimator_)
    return type(best)([*steps, ("bandit", clone(last))]) if steps else clone(last)


def count_fitted_steps(bandit: Any) -> int:
    """Count the fitted transformers, in front of the `ArmBandit` or inside it."""
    steps = unwrap(bandit)[0] + unwrap(last_step(bandit).policy)[0]
    return sum(is_fitted(step) for _, step in steps if is_active(step))


def with_column_types(bandit: Any, column_types: Any) -> Any:
    """Do `retyped` for a new experiment, whose bandit must be able to use the types."""
    if not _takes_types(bandit):
        raise ValueError(
            "column_types is for an ArmBandit with AutoPolicy and no transformers. "
            "Otherwise the transformers or the policy decide how a column is read."
        )
    return retyped(bandit, check_column_types(column_types))


def retyped(bandit: Any, column_types: dict[Any, str]) -> Any:
    """Return a copy of a bandit whose `AutoPolicy`, if any, has these column types."""
    own = declared_types(bandit)
    if not _takes_types(bandit) or own.items() >= column_types.items():
        return bandit
    if not bandit.__sklearn_is_fitted__():
        merged = dict(sorted({**own, **column_types}.items(), key=str))
        return copy.deepcopy(bandit).set_params(policy__column_types=merged)
    if bandit.column_types_.items() >= column_types.items():
        return bandit
    raise ValueError(
        "The bandit has learned already from other columns, so it cannot take these "
        "column_types. Give a bandit that is unfitted, or that was fitted with them."
    )


def _takes_types(bandit: Any) -> bool:
    policy = last_step(bandit).policy
    return not unwrap(bandit)[0] and isinstance(policy, AutoPolicy | None)


def with_arms(bandit: Any, first: Any, latest: Arms, *, has_history: bool) -> Any:
    """Give a new bandit the arms of an experiment's `first` one, by the same numbers.

    `latest` are today's arms, which the stored changes make of those. `has_history`
    tells whether any of those changes has features.
    """
    new, source = last_step(bandit), last_step(first)
    own, arms = arms_of(new), arms_of(source)
    is_unfitted = not new.__sklearn_is_fitted__()
    if is_unfitted and own.numbers.keys() <= latest.numbers.keys():
        if _has_features_of(own, latest) or (
            has_history and _has_known_table(new, arms, latest)
        ):  # the table stands for the whole history
            new.arm_features, own = None, Arms.of(None, None)
        if new.arm_features is None:
            if not own.labels:
                new.arm_features = source.arm_features
            if own.labels != latest.labels[: len(own.labels)] or not own.labels:
                is_named = source.arms is not None or new.arm_features is not None
                new.arms = source.arms if is_named else arms.labels
                new.__dict__.pop("_arms", None)
    own = arms_of(new)
    if own.labels != latest.labels[: len(own.labels)]:
        raise ValueError(
            f"The new bandit has the arms {reprlib.repr(own.labels)}, but the "
            f"experiment has {reprlib.repr(latest.labels)}. Give those in that order, "
            "or none. Change them with set_arms."
        )
    features = own.features
    if features is not None and new.arm_features is source.arm_features:
        features = arms.features
    elif features is not None:
        features = _first_features(own, arms, latest, has_history=has_history)
    labels = max(own.labels, arms.labels, key=len)
    is_updated = own.is_updated or arms.is_updated
    adopt_arms(new, Arms(None, labels, arms.offered, features, is_updated))
    return bandit


def _has_features_of(own: Arms, other: Arms) -> bool:
    """Tell whether some arms are among the others, and have the same features."""
    if own.features is None or other.features is None:
        return False
    if own.features.keys() != other.features.keys():
        return False
    if not own.numbers.keys() <= other.numbers.keys():
        return False
    theirs = other.features.values[other.number(own.labels)]
    return not differ(own.features.values, theirs).any()


def _has_known_table(bandit: ArmBandit, first: Arms, latest: Arms) -> bool:
    """Tell whether `arm_features` is an experiment's first table, or today's."""
    if (table := bandit.arm_features) is None or latest.features is None:
        return False
    own = Arms.of(bandit.arms, table)
    if _has_features_of(own, first):
        return True
    try:  # on its own, today's table may be read with other types than it is stored
        values, schema = read_features(table, latest.features)
    except (TypeError, ValueError):
        return False
    features = FeatureRows(values[rows_of(table, len(values), own.labels)], schema)
    return _has_features_of(replace(own, features=features), latest)


def _first_features(
    own: Arms, first: Arms, latest: Arms, *, has_history: bool
) -> FeatureRows:
    """Return the features that a new bandit with a table of its own starts with.

    The stored changes are differences from the first table. Applied to another, they
    would mix the two.
    """
    assert own.features is not None
    values, keys = own.features.values, own.features.keys()
    if has_history:
        is_known = _has_features_of(own, first) or _has_features_of(own, latest)
    else:
        is_alike = latest.features and keys == latest.features.keys()[: len(keys)]
        is_known = bool(is_alike) or len(own.labels) == len(latest.labels)
    if not is_known:
        raise ValueError(
            "The new bandit's arm_features lack some of the experiment's arms, or "
            "differ from those whose history it keeps. Give it no arms and no "
            "arm_features, and change the features with set_arms."
        )
    if has_history and first.features is not None:
        start = widened(first.features.values, values.shape[1])
        values = np.vstack([start, values[len(start) :]])
    elif len(values) < len(first.labels) and first.features is not None:
        values = np.vstack([values, first.features.values[len(values) :]])
    return own.features._replace(values=values)
