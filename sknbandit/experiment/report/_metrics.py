"""The named metrics of an experiment: the level of each, and the bandit's lift."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...evaluation import OffPolicyEstimate
from ...evaluation._intervals import are_clicks
from .._settings import Settings
from ..store import Rows
from ._estimates import ClosedRounds, estimate_lift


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

    def mean(self, latest: float = 1.0) -> float:
        """Return the mean of all rounds, or of the `latest` share of them."""
        if not len(time := self.rounds.time):
            return math.nan
        start = time[int((1 - latest) * len(time))]
        return float(self.rounds.reward[time >= start].mean())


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
        lift = estimate_lift(rounds, settings.control, settings.holdout, confidence)
        least, most = settings.bounds.get(name, (None, None))
        least = -math.inf if least is None else least
        metrics[name] = Metric(rounds, lift, least, math.inf if most is None else most)
    return metrics
