"""What the user chose, and when the prior is fitted anew."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, cast

from ..._utils.typing import Array
from .._base import Feedback

# A refit is due when the rewards have grown by a share. It rises from the first of
# these to the second, and is half way at so many rows. After a surprise it is the last.
EARLY, LATE, HALF_WAY, AFTER_SURPRISE = 0.15, 0.4, 800, 0.01


@dataclass(slots=True)
class AutoSettings:
    n_features: int
    has_arms: bool
    depth: int
    sigma: float | None
    likelihood: str
    budget: int | None
    decay: float

    @property
    def memory(self) -> float:
        return math.inf if self.decay == 1 else max(8, round(1 / (1 - self.decay)))

    @property
    def capacity(self) -> float:
        """The rows that a refit keeps as they came."""
        return 10 * min(self.budget or math.inf, self.memory)


@dataclass(slots=True)
class Clock:
    """How much has been learned, and how much of it since the prior was fitted."""

    n_rows: int = 0
    weight: float = 0.0
    now: float = 0.0  # the latest time of the last two calls, so a stray one passes
    last: float = 0.0  # and of the last
    origin: float | None = None  # of the given times, once there have been some
    batch: float = 1.0  # the rewards in a recent call
    refitted_rows: int = 0
    refitted_weight: float = 0.0

    def after(self, feedback: Feedback, *, counts: bool) -> tuple[Clock, Array | float]:
        """Return it after a call, and the time of the call's rows.

        A call without times is a step. Once times have been given, its rows take as
        long as earlier ones did. If the weights are `counts`, they make the batch.
        """
        n_rows, weight = len(feedback.y), float(feedback.weights.sum())
        origin, times = self.origin, cast(Any, feedback.times)
        if times is None:
            is_timed = origin is not None and self.now > 0
            step = self.now * n_rows / self.n_rows if is_timed else 1.0
            last = times = self.now + step
        else:
            origin = float(times.min()) - self.now if origin is None else origin
            last = float((times := times - origin).max())
        batch = max(weight if counts else n_rows, 1.0)
        batch = (self.batch + batch) / 2 if self.n_rows else batch
        totals = self.n_rows + n_rows, self.weight + weight
        refitted, now = (self.refitted_rows, self.refitted_weight), max(last, self.last)
        return Clock(*totals, now, last, origin, batch, *refitted), times

    def is_due(self, settings: AutoSettings, is_surprised: bool) -> bool:
        growth = LATE - (LATE - EARLY) / (1 + self.n_rows / HALF_WAY)
        growth = AFTER_SURPRISE if is_surprised else growth
        most = min(growth * self.refitted_rows, settings.capacity, settings.memory / 4)
        is_outweighed = self.weight >= (1 + growth) * self.refitted_weight
        return is_outweighed or self.n_rows - self.refitted_rows >= most
