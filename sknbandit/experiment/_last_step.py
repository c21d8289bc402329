"""The `ArmBandit` of an experiment, which may be the end of a pipeline."""

from __future__ import annotations

from typing import Any

from .._utils.pipelines import unwrap
from ..estimators import ArmBandit


def last_step(bandit: Any) -> ArmBandit:
    if not isinstance(last := unwrap(bandit)[1], ArmBandit):
        raise TypeError(
            "bandit must be an ArmBandit, or a pipeline that ends in one; got "
            f"{type(last).__name__}. Wrap a policy as ArmBandit(policy, arms=...)."
        )
    return last
