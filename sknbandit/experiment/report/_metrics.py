"""The named metrics of an experiment: their levels, lifts and broken guardrails."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...evaluation import OffPolicyEstimate
from ...evaluation._intervals import are_clicks
from .._settings import Settings
from ..store import Rows
from ._damage import MANY_ROUNDS, name_period
from ._estimates import ClosedRounds, estimate_lift
from ._formats import format_number

# The standard error of a mean is not trusted with fewer independent rounds.
_FEW_CLUSTERS = 30


@dataclass(frozen=True)
class Metric:
    """A metric, as the reward of the closed `rounds`. A missing bound is infinite."""

    rounds: ClosedRounds
    lift: OffPolicyEstimate
    least: float
    most: float

    @property
    def is_rate(self) -> bool:
        return are_clicks(self.rounds.reward)

    @property
    def lately(self) -> ClosedRounds:
        """The last quarter of the rounds."""
        if not len(time := self.rounds.time):
            return self.rounds
        return self.rounds.where(time >= time[3 * len(time) // 4])

    @property
    def means(self) -> list[float]:
        """The mean of all rounds, and that of the last quarter."""
        parts = self.rounds, self.lately
        return [float(r.reward.mean()) if len(r) else math.nan for r in parts]

    def describe_absence(self, name: str) -> str | None:
        """Describe a guarded metric without any event, unless it is too soon to say."""
        if len(time := self.rounds.time) < MANY_ROUNDS:
            return None
        return (
            f"The guardrail on {name!r} has nothing to act on: none of {len(time):,} "
            f"decisions {name_period(time)} had that metric within its window. Check "
            f"the name and the times in reward(..., metric={name!r}). If there were no "
            "events, confirm it by sending a 0 for one decision."
        )

    def describe_breach(self, name: str, best: float | None, window: int) -> str | None:
        """Describe a mean that has lately been three standard errors out of bounds.

        `best` is the nearest that the models expect to come, if they cannot keep it.
        """
        if not len(rounds := self.lately):
            return None
        if best is None or self.least <= best <= self.most:
            # Nothing can be learned, or guarded, until the first window has closed.
            best, start = None, self.rounds.time[0] + window
            rounds = rounds.where(rounds.time >= start)
        if len(rounds.clusters.sizes) < _FEW_CLUSTERS:
            return None
        mean = float(rounds.reward.mean())
        bound = min(max(mean, self.least), self.most)
        error = rounds.clusters.standard_error(rounds.reward)
        if self.is_rate:  # a rare event may have no spread as yet
            error = max(error, math.sqrt(max(bound - bound**2, 0) / len(rounds)))
        if not abs(mean - bound) > 3 * error + 1e-9 * abs(bound):
            return None
        facts = (
            f"its bound is {bound:g}, and its mean {name_period(rounds.time)} was "
            f"{format_number(mean)}"
        )
        if best is None:
            return (
                f"The guardrail on {name!r} is not being kept: {facts}. A capacity, a "
                "share or a budget may force a harmful arm on people; if so, relax it. "
                "If the bound is new or the world has changed, 'learn' will catch up."
            )
        return (
            f"The guardrail on {name!r} cannot be met: {facts}. No choice of arms is "
            f"expected to do better than {format_number(best)}. The bandit comes as "
            "near to it as it can, whatever the reward. Add an arm that keeps it, or "
            "call update(guardrails=...)."
        )


def estimate_metrics(
    rows: Rows, n_arms: int, settings: Settings, confidence: float
) -> dict[str, Metric]:
    """Estimate each metric, of which the rows have a column ``metric:NAME``."""
    metrics = {}
    names = {c.removeprefix("metric:") for c in rows if c.startswith("metric:")}
    zeros = np.zeros(len(rows["id"]))
    for name in sorted(names):
        # The bandit's predictions are of the reward, and tell nothing of a metric.
        own = {"reward": rows[f"metric:{name}"], "expected": zeros}
        rounds = ClosedRounds.from_rows(rows | own, n_arms)
        lift = estimate_lift(rounds, settings, confidence)
        least, most = settings.bounds.get(name, (None, None))
        least = -math.inf if least is None else least
        metrics[name] = Metric(rounds, lift, least, math.inf if most is None else most)
    return metrics
