"""Preparing a user's bandit for an experiment: its column types and its arms."""

from __future__ import annotations

import copy
import reprlib
from typing import Any

from sklearn.base import clone

from .._utils.pipelines import is_active, is_fitted, unwrap
from ..data import Accepts, Arms, check_column_types
from ..estimators import AutoPolicy
from ..estimators._arm_bandit import ArmBandit, accepted_input, arms_of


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


def with_arms(bandit: Any, old: Any) -> Any:
    """Give a new bandit the arms of an experiment's `old` one, by the same numbers."""
    new, source = last_step(bandit), last_step(old)
    own, arms = arms_of(new), arms_of(source)
    is_free = not new.__sklearn_is_fitted__() and new.arm_features is None
    if is_free and own.numbers.keys() <= arms.numbers.keys():
        if not own.labels:
            new.arm_features = source.arm_features
        if own.labels != arms.labels[: len(own.labels)] or not own.labels:
            is_named = source.arms is not None or new.arm_features is not None
            new.arms = source.arms if is_named else arms.labels
    if (labels := arms_of(new).labels) != arms.labels[: len(labels)]:
        raise ValueError(
            f"The new bandit has the arms {reprlib.repr(labels)}, but the experiment "
            f"has {reprlib.repr(arms.labels)}. Give those in that order, or none. "
            "Change them with add_arm and remove_arm."
        )
    follow_arms(new, arms)
    return bandit


def follow_arms(bandit: ArmBandit, arms: Arms) -> None:
    """Add and remove arms until a bandit has these, of which its own are the first."""
    own = arms_of(bandit)
    has_rows = own.features is not None and arms.features is not None
    offered, wanted = set(own.offered), set(arms.offered)
    for number, label in enumerate(arms.labels):
        if number >= len(own.labels):
            bandit.add_arm(label, arms.features[number] if has_rows else None)  # type: ignore[index]
            offered.add(number)
        if number in wanted and number not in offered:
            bandit.add_arm(label)
        elif number in offered and number not in wanted:
            bandit.remove_arm(label)
