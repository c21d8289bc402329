"""The settings with which an experiment was started, and which never change."""

from __future__ import annotations

import copy
import json
import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from .._utils.parameters import check_number
from .._utils.pipelines import unwrap
from .._utils.random import as_seed, wrapper_seed
from ..data import Accepts, check_labels
from ..estimators import AutoPolicy
from ..estimators._arm_bandit import ArmBandit, accepted_input, arms_of, reward_check
from ._times import in_words, read_window


@dataclass(frozen=True)
class Settings:
    """The validated options of an `Experiment`, as they are stored with it."""

    window: int  # in microseconds
    default_reward: float
    control: int | None  # the number of that arm
    holdout: float
    seed: int  # of the draws for the hold-out and for the arms

    @classmethod
    def of(
        cls, bandit: Any, window: Any, default_reward: Any, control: Any, holdout: Any
    ) -> Settings:
        last = last_step(bandit)
        default_reward = check_number(default_reward, "default_reward", low=-math.inf)
        reward_check(last)(np.array([default_reward]))
        if (holdout := check_number(holdout, "holdout", high=1.0)) == 1:
            raise ValueError(
                "holdout must be below 1, or the bandit would get nothing."
            )
        arms = arms_of(last, need_offer=True)
        if control is not None:
            control = int(arms.number(check_labels([control], "control"))[0])
        seed = as_seed(copy.deepcopy(wrapper_seed(last.random_state, last.policy)))
        return cls(read_window(window), default_reward, control, holdout, seed)

    @classmethod
    def loads(cls, text: str) -> Settings:
        return cls(**json.loads(text))

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    def check_offer(self, bandit: Any) -> None:
        """Raise if there is a hold-out, and the bandit does not offer the control."""
        if self.holdout and self.control not in arms_of(last_step(bandit)).offered:
            raise ValueError(
                "A holdout needs a control, and that arm must be on offer."
            )

    def check_agrees(self, given: Settings, labels: list[Any], *, strict: bool) -> None:
        """Raise if a `given` setting differs; unless `strict`, defaults are skipped."""
        usual = replace(given, window=read_window("1D"), control=None)
        usual = replace(usual, default_reward=0.0, holdout=0.0)
        for name in ("window", "default_reward", "control", "holdout"):
            old, new, default = (getattr(s, name) for s in (self, given, usual))
            if old != new and (strict or new != default):
                if name == "window":
                    old, new = in_words(old), in_words(new)
                elif name == "control":
                    old, new = (v if v is None else labels[v] for v in (old, new))
                raise ValueError(
                    f"This experiment was started with {name}={old!r}, and not "
                    f"{new!r}. Give that, or start an experiment with another name."
                )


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


def with_column_types(bandit: Any, column_types: Any) -> ArmBandit:
    """Return a copy of a bandit whose `AutoPolicy` has these column types."""
    policy = last_step(bandit).policy
    if unwrap(bandit)[0] or not isinstance(policy, AutoPolicy | None):
        raise ValueError(
            "column_types is for an ArmBandit with AutoPolicy and no transformers. "
            "Otherwise the transformers or the policy decide how a column is read."
        )
    if (own := accepts_of(bandit).column_types) == column_types:
        return bandit
    if bandit.__sklearn_is_fitted__() or own is not None:
        raise ValueError(
            "The bandit has learned already, or has column types of its own. Give "
            "column_types to its AutoPolicy, before it is fitted."
        )
    return copy.deepcopy(bandit).set_params(policy__column_types=dict(column_types))
