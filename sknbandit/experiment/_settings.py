"""The settings of an experiment, some of which `Experiment.update` may change."""

from __future__ import annotations

import copy
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from .._utils.parameters import check_number
from .._utils.pipelines import unwrap
from .._utils.random import as_seed, wrapper_seed
from ..data import Arms, RequestFormat, check_labels
from ..estimators._arm_bandit import arms_of, reward_check
from ..estimators._sup_policies import Sup
from ._bandits import last_step
from ._times import in_words, read_window


@dataclass(frozen=True)
class Settings:
    """The validated options of an `Experiment`, as they are stored with it."""

    window: int  # in microseconds
    default_reward: float
    control: int | None  # the number of that arm
    holdout: float
    seed: int  # of the draws for the hold-out and for the arms
    #: Pairs of a column and its type, since the keys of JSON are strings alone.
    column_types: Sequence[Any] = ()
    #: The least and the most for the mean of each guarded metric; either may be None.
    bounds: Mapping[str, Sequence[Any]] = field(default_factory=dict)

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
        arms = arms_of(last)
        if control is not None:
            control = int(arms.number(check_labels([control], "control"))[0])
        seed = as_seed(copy.deepcopy(wrapper_seed(last.random_state, last.policy)))
        return cls(read_window(window), default_reward, control, holdout, seed)

    @classmethod
    def loads(cls, text: str) -> Settings:
        return cls(**json.loads(text))

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    @property
    def types(self) -> dict[Any, str]:
        """The column types that `update` has set."""
        return {name: kind for name, kind in self.column_types}  # noqa: C416

    def with_types(self, types: Mapping[Any, str]) -> Settings:
        return replace(self, column_types=[*{**self.types, **types}.items()])

    def check_offer(self, arms: Arms) -> None:
        """Raise if there is a hold-out, and the control is not on offer."""
        if self.holdout and self.control not in arms.offered:
            raise ValueError(
                "A holdout needs a control, and that arm must be on offer."
            )

    def check_guardable(self, bandit: Any, form: RequestFormat | None) -> None:
        """Raise if there are guardrails, and the bandit could not keep them."""
        if self.bounds and isinstance(unwrap(last_step(bandit).policy)[1], Sup):
            raise TypeError("A Sup policy makes its own choices: give no guardrails.")
        if self.bounds and form is not None and (form.top_k or 1) > 1:
            raise ValueError("Guardrails are for one arm a round, and not for slates.")

    def check_agrees(
        self, given: Settings, earlier_windows: list[int], arms: Arms, *, strict: bool
    ) -> None:
        """Raise if a `given` setting differs; unless `strict`, defaults are skipped."""
        if given.window in earlier_windows:
            given = replace(given, window=self.window)
        usual = Settings(read_window("1D"), 0.0, None, 0.0, 0)
        for name in ("window", "default_reward", "control", "holdout"):
            old, new, default = (getattr(s, name) for s in (self, given, usual))
            if old != new and (strict or new != default):
                advice = "start an experiment with another name"
                if name == "window":
                    old, new, advice = in_words(old), in_words(new), "call update"
                elif name == "control":
                    old, new = (v if v is None else arms.labels[v] for v in (old, new))
                raise ValueError(
                    f"This experiment was started with {name}={old!r}, and not "
                    f"{new!r}. Give that, or {advice}."
                )
