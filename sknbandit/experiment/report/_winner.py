"""Which single arm is the best and, if that is not yet known, how to find out."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._utils.typing import Array
from ...evaluation import OffPolicyEstimate
from ...evaluation._intervals import anytime_boundary
from ...rules._thompson import highest_draw
from .._times import in_words
from ._estimates import ClosedRounds, Contrast, estimate_contrast


class Ranking:
    """The leader among the arms on offer, and its estimated lead over each other one.

    `values` has the estimated value of each of those arms. Two arms are compared on the
    rounds in which both were available.
    """

    def __init__(
        self, rounds: ClosedRounds, values: dict[int, Contrast], confidence: float
    ) -> None:
        self.rounds, self.values = rounds, values
        # A Bonferroni correction, since any of the arms might have come to lead.
        self.confidence = 1 - (1 - confidence) / len(values)
        means = {arm: value.estimate.value for arm, value in values.items()}
        best = max(means, key=lambda arm: np.nan_to_num(means[arm], nan=-math.inf))
        for _ in range(3):  # an arm that came at a bad time may beat the best average
            self.leader = best
            self.leads = {arm: self._lead_over(arm) for arm in values if arm != best}
            if not (ahead := [k for k, lead in self.leads.items() if lead.value < 0]):
                break
            best = min(ahead, key=lambda arm: self.leads[arm].value)

    def _lead_over(self, arm: int) -> OffPolicyEstimate:
        available = self.rounds.available
        both = self.rounds.where(available[:, self.leader] & available[:, arm])
        weights = both.weights(self.leader), both.weights(arm)
        return estimate_contrast(both, *weights, self.confidence).estimate

    @property
    def has_winner(self) -> bool:
        """Whether the interval of every lead lies above 0."""
        lows = [lead.interval[0] for lead in self.leads.values()]
        return bool(lows) and min(lows) > 0

    def chances(self) -> dict[int, float]:
        """Return each arm's posterior probability of being best, for a flat prior."""
        arms, noise = [self.leader, *self.leads], float(self.rounds.reward.std()) or 1.0
        means = np.nan_to_num([0.0, *(-lead.value for lead in self.leads.values())])
        stds = np.array([_uncertainty(*self.values[arm], noise) for arm in arms])
        chances = highest_draw(means[None], stds[None], np.ones((1, len(arms)), bool))
        return dict(zip(arms, chances[0].tolist(), strict=True))

    def advice(self, labels: list[Any]) -> str:
        """Name the winner, or tell how long one will take and what would help.

        That is judged by the closest rival: the arm that is fewest standard errors
        behind. `labels` has the label of each arm.
        """
        rounds, leader, leads = self.rounds, self.leader, self.leads
        if not leads:
            return "Only one arm is on offer. Add another to compare it with."
        if self.has_winner:
            return (
                f"If everyone is to get the same, choose {labels[leader]!r}: it beats "
                "each of the others by more than luck explains."
            )
        z = {k: e.value / (e.standard_error or np.inf) for k, e in leads.items()}
        rival = min(leads, key=lambda k: np.nan_to_num(z[k], nan=-np.inf))
        pair = f"{labels[leader]!r} and {labels[rival]!r}"
        if np.isnan(z[rival]):
            return f"Too few rounds have had both {pair} on offer, and tried them."

        # The two arms' shares of the last tenth of the rounds.
        recent = rounds.arm[rounds.time >= rounds.time[-1 - len(rounds) // 10]]
        shares = np.array([np.mean(recent == k) for k in (leader, rival)]).clip(1e-4)
        even, n_times = 1 / len(self.values), len(np.unique(rounds.time))
        remedy = "More rounds, or fewer arms, would bring a winner sooner."
        if is_uneven := bool(shares.min() < 0.6 * even):
            rarer = labels[(leader, rival)[shares.argmin()]]
            least = {rarer: (float(f"{0.8 * even:.2g}"), 1)}
            how = f"a least share, as in Limits(share={least})"
            if n_times > len(rounds) / 20:  # limits need batches, and these are small
                how = "a high epsilon in the policy of a new experiment"
            remedy = (
                "More even shares would bring a winner sooner, at the price of some "
                f"reward: set {how}."
            )
        if not z[rival] > 1:
            return (
                f"So far {pair} cannot be told apart, and they may be equal. {remedy}"
            )

        needed = self._rounds_needed(leads[rival], shares)
        evenly = self._rounds_needed(leads[rival], np.full(2, 0.8 * even))
        span = np.ptp(rounds.time)
        pace = span * n_times / max(n_times - 1, 1) / len(rounds)  # time for a round
        wait = f", or {in_words(needed * pace)}," if span else ""
        if is_uneven and evenly < needed:
            remedy += f" It would then take about {evenly:,.0f}."
        return (
            f"{labels[leader]!r} is ahead of {labels[rival]!r}, but that may be luck. "
            f"If the lead is real, about {needed:,.0f} more rounds{wait} will show it. "
            f"{remedy}"
        )

    def _rounds_needed(self, lead: OffPolicyEstimate, shares: Array) -> float:
        """Return the further rounds that prove a lead, if its arms get these shares."""
        n = len(self.rounds)
        more = n * np.geomspace(0.02, 1000, 120)
        noise = np.var(self.rounds.reward - self.rounds.expected) * np.sum(1 / shares)
        errors = np.sqrt((n * lead.standard_error) ** 2 + more * noise) / (n + more)
        margins = errors * [anytime_boundary(n + m, self.confidence) for m in more]
        return float(f"{more[np.append(margins[:-1], 0) < lead.value][0]:.2g}")


def _uncertainty(value: OffPolicyEstimate, unsupported: float, noise: float) -> float:
    """Return the standard error of an arm's value, at most the rewards' `noise`.

    It is raised if it rests on few rounds, or if the arm at times had no chance.
    """
    if not value.effective_sample_size:
        return noise
    least = noise * (unsupported + value.effective_sample_size**-0.5)
    return min(max(value.standard_error, least), noise)
