"""The numbers behind a report, before any is put in words."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from ...data import Arms
from ...evaluation import OffPolicyEstimate
from .._settings import Settings
from ..store import Rows
from ._estimates import ClosedRounds, Contrast, estimate_lift, estimate_value
from ._metrics import Metric, estimate_metrics
from ._problems import find_problems
from ._winner import Ranking


@dataclass(frozen=True)
class Findings:
    """What some closed decisions show. Each part is computed when it is first needed.

    The `rows` have the columns of `RewardTable.events` and of the metrics too.
    """

    rows: Rows
    arms: Arms
    settings: Settings
    confidence: float
    now: int

    @cached_property
    def rounds(self) -> ClosedRounds:
        return ClosedRounds.from_rows(self.rows, len(self.arms.labels))

    @cached_property
    def lift(self) -> OffPolicyEstimate:
        return estimate_lift(self.rounds, self.settings, self.confidence)

    @property
    def baseline(self) -> str:
        """What the lift is measured against, in words."""
        if self.settings.control is None:
            return "a choice at random"
        return f"giving everyone {self.settings.control_labels(self.arms)!r}"

    @cached_property
    def values(self) -> dict[int, Contrast]:
        arms = range(len(self.arms.labels))
        return {k: estimate_value(self.rounds, k, self.confidence) for k in arms}

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        n_arms = len(self.arms.labels)
        return estimate_metrics(self.rows, n_arms, self.settings, self.confidence)

    @cached_property
    def _checks(self) -> tuple[list[str], bool]:
        options = self.arms, self.settings, self.confidence, self.now
        return find_problems(self.rounds, self.values, self.rows, *options)

    @property
    def problems(self) -> list[str]:
        return self._checks[0]

    @property
    def is_biased(self) -> bool:
        """Whether a problem may have decided which arm leads, or the lift's sign."""
        return self._checks[1]

    @cached_property
    def ranking(self) -> Ranking | None:
        """That of the arms on offer; None without sound rounds or without such arms."""
        if not (len(self.rounds) and self.arms.offered) or self.is_biased:
            return None
        values = {arm: self.values[arm] for arm in self.arms.offered}
        return Ranking(self.rounds, values, self.confidence)

    @property
    def winner(self) -> int | None:
        ranking = self.ranking
        return ranking.leader if ranking is not None and ranking.has_winner else None
