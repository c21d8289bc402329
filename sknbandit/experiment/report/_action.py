"""What to do now: mend the data, wait, keep the bandit, or ship one arm."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._utils.typing import Array
from ...data import Arms
from ...evaluation import OffPolicyEstimate
from .._settings import Settings
from .._times import in_words
from ._activity import Activity
from ._estimates import ClosedRounds, estimate_contrast, estimate_value
from ._formats import format_mean, format_number
from ._metrics import Metric
from ._winner import Ranking


class Action(NamedTuple):
    """What a report leads with. Pickled reports hold it, so its fields must stay."""

    kind: str  # as `Report.action`
    title: str
    reason: str


@dataclass(frozen=True)
class Adviser:
    """Weighs a report's findings against the costs, the guardrails and the masks."""

    rounds: ClosedRounds
    costs: Array  # of each of the rounds; NaN where none was given
    lift: OffPolicyEstimate
    baseline: str  # what the lift is measured against, in words
    ranking: Ranking | None
    metrics: dict[str, Metric]
    activity: Activity
    arms: Arms
    settings: Settings
    confidence: float
    has_context: bool

    def action(self, is_biased: bool) -> Action:
        ranking, (low, high) = self.ranking, self.lift.interval
        if is_biased:
            return Action(
                "mend",
                "Mend the data.",
                "A problem below may have decided which arm leads. Act on no figure "
                "here before you have dealt with it.",
            )
        if not len(self.rounds):
            return self._before_any_result()
        if ranking is not None and ranking.has_winner:
            if not (obstacle := self.obstacle(ranking.leader)):
                return self._bandit_or(ranking.leader)
            if not high < 0:
                return Action("keep", "Keep the bandit.", obstacle + self._gain())
        if high < 0:
            return self._when_worse()
        if low > 0:
            obstacle = "" if ranking is None else self.obstacle(ranking.leader)
            return Action(
                "keep", "Keep the bandit.", f"{self._gain()} {obstacle}".strip()
            )
        unknown = f"It is not yet clear whether the bandit beats {self.baseline}"
        if self.activity.has_stopped:
            reason = f"{unknown}, and without new decisions it never will be."
            return Action(
                "wait", "Resume the decisions, or end the experiment.", reason
            )
        return Action("wait", self._wait(), f"{unknown}, nor which arm is the best.")

    def _wait(self) -> str:
        forecast = self.ranking and self.ranking.forecast
        return f"Wait {forecast.in_time()}." if forecast and forecast.pace else "Wait."

    def _gain(self) -> str:
        if not self.lift.interval[0] > 0:
            return ""
        return f" The bandit beats {self.baseline} by more than luck explains."

    def _before_any_result(self) -> Action:
        activity = self.activity
        if len(waiting := activity.open_times):
            wait = in_words(waiting[0] + activity.window - activity.now)
            reason = "That is when the first rounds stop waiting for their rewards."
            return Action("wait", f"Wait about {wait}.", reason)
        if activity.n_excluded:
            reason = "Every round is excluded, so there is nothing to judge."
            return Action("mend", "Restore some rounds, or make new decisions.", reason)
        return Action("wait", "Start making decisions.", "None has been made so far.")

    def _when_worse(self) -> Action:
        control, reason = self.settings.control, "The bandit earns less than "
        reason += f"{self.baseline}, by more than luck explains."
        if control is None or control not in self.arms.offered:
            reason += " Unless limits cause that, check its rewards and its contexts."
            return Action("mend", "Check the bandit.", reason)
        if obstacle := self.obstacle(control):
            return Action("keep", "Keep the bandit.", f"{reason} {obstacle}")
        return Action("ship", f"Go back to {self.arms.labels[control]!r}.", reason)

    def _bandit_or(self, winner: int) -> Action:
        """Ship the winner, unless the bandit seems to earn more by personalising."""
        name, rounds = repr(self.arms.labels[winner]), self.rounds
        rounds = rounds.offering(winner)
        weights = ~rounds.held_out / (1 - self.settings.holdout), rounds.weights(winner)
        edge = estimate_contrast(rounds, *weights, self.confidence).estimate
        if self.has_context and edge.value > edge.standard_error:
            earns = "earns" if edge.interval[0] > 0 else "so far seems to earn"
            reason = (
                f"By giving each person what suits them, it {earns} more than even "
                f"{name}, the best single arm."
            )
            return Action("keep", "Keep the bandit.", reason)
        reason = (
            "It beats each of the other arms, and the bandit does not seem to earn "
            "more than it would. If it has a capacity, keep the bandit to share it out."
        )
        return Action("ship", f"Ship {name} to everyone.", reason)

    def obstacle(self, arm: int) -> str:
        """Tell why an arm cannot be given to everyone; "" if nothing is in the way."""
        rounds, everyone = self.rounds, f"Giving everyone {self.arms.labels[arm]!r}"
        if (is_costed := ~np.isnan(self.costs)).any():
            costs, weights = self.costs[is_costed], rounds.weights(arm)[is_costed]
            if not weights.any():
                return f"{everyone} may cost too much: the budget never let it be used."
            needed, spent = np.average(costs, weights=weights), costs.mean()
            if needed > spent and not math.isclose(needed, spent):
                n, period = self.activity.typical_period()
                return (
                    f"{everyone} would cost about {format_number(n * needed)} {period}"
                    f", and the spend is {format_number(n * spent)} {period}."
                )
        for name, metric in self.metrics.items():
            level = estimate_value(metric.rounds, arm, self.confidence).estimate.value
            if level < metric.least or level > metric.most:
                return (
                    f"{everyone} would break the guardrail on {name!r}, with about "
                    f"{format_mean(level, metric.is_rate)}."
                )
        is_available = rounds.masks[rounds.mask, arm]
        since = is_available.argmax()  # it may have been added later
        recent = is_available[max(since, len(rounds) * 9 // 10) :]
        if not recent.all():
            return (
                f"{everyone} is not possible: it was available in only "
                f"{format_mean(recent.mean(), True)} of the latest rounds."
            )
        return ""
