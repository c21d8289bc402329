"""The state of an experiment at a report's time: what is waiting, and what it spent."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._utils.typing import Array
from .._times import DAY, in_words
from ..store import Rows
from ._formats import format_count, format_number, format_time


@dataclass(frozen=True)
class Activity:
    """All decisions up to `now`, open and excluded ones too.

    `times` and `costs` have an entry for each round, in order of time.
    """

    now: int
    window: int
    times: Array
    costs: Array  # NaN where no cost was given
    n_excluded: int
    n_unlearned: int
    needs_repair: bool

    @classmethod
    def of(
        cls, made: Rows, counted: Rows, now: int, window: int, needs_repair: bool
    ) -> Activity:
        """`counted` has those of the rows `made` that are closed and not excluded."""
        is_first, counts = made["slot"] == 0, counted["slot"] == 0
        times, costs = made["time"][is_first], made["cost"][is_first]
        n_excluded = int(np.sum(times <= now - window) - counts.sum())
        n_unlearned = int(np.sum(counted["learned"][counts] == 0))
        return cls(now, window, times, costs, n_excluded, n_unlearned, needs_repair)

    @property
    def open_times(self) -> Array:
        return self.times[self.times > self.now - self.window]

    @property
    def has_costs(self) -> bool:
        return not np.isnan(self.costs).all()

    @property
    def spend(self) -> float:
        return float(np.nansum(self.costs))

    @property
    def has_stopped(self) -> bool:
        """Whether decisions have paused for over twice as long as ever before.

        The pause must also be over two windows, and over a week.
        """
        if not len(self.times):
            return False
        longest = max(np.diff(self.times).max(initial=0), self.window, 3.5 * DAY)
        return bool(self.now - self.times[-1] > 2 * longest)

    def typical_period(self) -> tuple[float, str]:
        """Return a number of rounds with costs, and the words for their period."""
        times = self.times[~np.isnan(self.costs)]
        if not len(gaps := np.diff(np.unique(times))):
            return len(times), "so far"
        # The last call covers the time until the next, such as the night after a day.
        if (span := gaps.sum() + max(gaps.mean(), min(gaps.max(), DAY))) < DAY:
            return len(times), "so far"
        return len(times) * DAY / span, "a day"

    def describe_spend(self) -> str:
        if not self.has_costs:
            return ""
        n_rounds, period = self.typical_period()
        total = f"The decisions have cost {format_number(self.spend)} in all"
        if period == "so far":
            return f"{total}."
        rate = format_number(n_rounds * np.nanmean(self.costs))
        return f"{total}, or about {rate} {period}."

    def describe_waiting(self) -> list[str]:
        """Return sentences on what the report does not count, and the model lacks."""
        notes = []
        if self.has_stopped:
            notes.append(
                f"Decisions have stopped: the last was {format_time(self.times[-1])}, "
                f"{in_words(self.now - self.times[-1])} ago."
            )
        if len(waiting := self.open_times):
            notes.append(
                f"Still waiting for rewards: {format_count(len(waiting), 'round')}, "
                f"which will count by {format_time(waiting[-1] + self.window)}."
            )
        elif len(self.times):
            notes.append("No round is waiting for its reward.")
        if self.n_unlearned:
            count = format_count(self.n_unlearned, "round")
            notes.append(f"The bandit has yet to learn from {count}.")
        if self.needs_repair:
            notes.append(
                "A change to the past is already counted here, and reaches the bandit "
                "at its next 'learn'."
            )
        if self.n_excluded:
            notes.append(f"Excluded: {format_count(self.n_excluded, 'round')}.")
        return notes
