"""What is fixed for the whole of an experiment."""

from __future__ import annotations

import copy
import json
import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from .._utils.parameters import check_number
from .._utils.random import as_seed
from ..data import check_labels
from ._last_step import last_step
from ._times import in_words, read_window


@dataclass(frozen=True)
class Settings:
    window: int
    default_reward: float
    control: int | None  # the number of that arm
    holdout: float
    seed: int

    @classmethod
    def of(
        cls, bandit: Any, window: Any, default_reward: Any, control: Any, holdout: Any
    ) -> Settings:
        last = last_step(bandit)
        default_reward = check_number(default_reward, "default_reward", low=-math.inf)
        last._policy()._check_rewards(np.array([default_reward]))
        if (holdout := check_number(holdout, "holdout", high=1.0)) == 1:
            raise ValueError(
                "holdout must be below 1, or the bandit would get nothing."
            )
        arms = last._on_offer()
        if control is not None:
            control = int(arms.number(check_labels([control], "control"))[0])
        seed = as_seed(copy.deepcopy(last._given_seed()))
        return cls(read_window(window), default_reward, control, holdout, seed)

    @classmethod
    def loads(cls, text: str) -> Settings:
        return cls(**json.loads(text))

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    def check_offer(self, bandit: Any) -> None:
        if self.holdout and self.control not in last_step(bandit)._on_offer().offered:
            raise ValueError(
                "A holdout needs a control, and that arm must be on offer."
            )

    def check_agrees(self, given: Settings, labels: list[Any], *, all_: bool) -> None:
        """Raise if a setting differs. Unless `all_` count, a default one does not."""
        usual = replace(given, window=read_window("1D"), control=None)
        usual = replace(usual, default_reward=0.0, holdout=0.0)
        for name in ("window", "default_reward", "control", "holdout"):
            old, new, default = (getattr(s, name) for s in (self, given, usual))
            if old != new and (all_ or new != default):
                if name == "window":
                    old, new = in_words(old), in_words(new)
                elif name == "control":
                    old, new = (v if v is None else labels[v] for v in (old, new))
                raise ValueError(
                    f"This experiment was started with {name}={old!r}, and not "
                    f"{new!r}. Give that, or start an experiment with another name."
                )
