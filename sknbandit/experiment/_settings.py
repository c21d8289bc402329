"""The settings of an experiment, some of which `Experiment.update` may change."""

from __future__ import annotations

import copy
import json
import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from .._utils.parameters import check_number
from .._utils.pipelines import unwrap
from .._utils.random import as_seed, wrapper_seed
from ..data import Arms, RequestFormat, check_labels
from ..data._labels import is_collection
from ..estimators._arm_bandit import arms_of, reward_check
from ..estimators._sup_policies import Sup
from ._bandits import last_step
from ._times import in_words, read_window


@dataclass(frozen=True)
class Settings:
    """The validated options of an `Experiment`, as they are stored with it."""

    window: int  # in microseconds
    default_reward: float
    control: int | list[int] | None  # the number of that arm, or those of a slate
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
            control = _read_control(control, arms)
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

    @property
    def controls(self) -> list[int]:
        """The control's arms: none, one, or a slate."""
        return [self.control] if isinstance(self.control, int) else self.control or []

    def control_labels(self, arms: Arms) -> Any:
        """Return the control as the user gives it."""
        labels = [arms.labels[number] for number in self.controls]
        return labels if len(labels) > 1 else next(iter(labels), None)

    def check_offer(self, arms: Arms) -> None:
        """Raise if there is a hold-out, and the control is not on offer."""
        absent = [arms.labels[k] for k in self.controls if k not in arms.offered]
        if self.holdout and (absent or not self.controls):
            raise ValueError(
                "A holdout needs a control, and that arm must be on offer"
                + (f"; {absent[0]!r} would not be." if absent else ".")
            )

    def check_slots(self, top_k: int | None) -> None:
        """Raise unless the control fits slates of this size."""
        n, n_slots = len(self.controls), top_k or 1
        if n > n_slots or (self.holdout and n < n_slots):
            raise ValueError(
                f"The control has {n} arm{'s' * (n > 1)}, but top_k={top_k}. A holdout "
                "gets the control in every slot: give it as a list of top_k arms."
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
                    old, new = (s.control_labels(arms) for s in (self, given))
                raise ValueError(
                    f"This experiment was started with {name}={old!r}, and not "
                    f"{new!r}. Give that, or {advice}."
                )


def _read_control(control: Any, arms: Arms) -> int | list[int]:
    given = control if is_collection(control, arms.numbers) else [control]
    if isinstance(given, Set):
        raise TypeError(
            "A control of several arms must be a list: their order matters."
        )
    numbers = arms.number(check_labels(given, "control")).tolist()
    if not numbers or len(set(numbers)) < len(numbers):
        raise ValueError(f"control must name each of its arms once; got {control!r}.")
    return numbers if len(numbers) > 1 else numbers[0]
