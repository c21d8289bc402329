"""Which single arm is the best and, if that is not yet known, how to find out."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._utils.typing import Array
from ...evaluation import OffPolicyEstimate
from ...evaluation._intervals import anytime_boundary
from ...rules._thompson import highest_draw
from .._times import in_words
from ._estimates import ClosedRounds, Contrast, estimate_lead, estimate_value


class Forecast(NamedTuple):
    """The range of further rounds that a winner will take, four times in five."""

    least: float
    most: float  # infinite if the lead may well be too small ever to show
    pace: float  # the time for a round, or 0 if that is unknown

    def in_rounds(self, noun: str) -> str:
        if math.isinf(self.most):
            return f"at least {self.least:,.0f} more {noun}"
        return f"{self.least:,.0f} to {self.most:,.0f} more {noun}"

    def in_time(self) -> str:
        least = in_words(self.least * self.pace)
        if math.isinf(self.most):
            return f"at least {least}"
        return f"{least} to {in_words(self.most * self.pace)}"


class Ranking:
    """The leader among the arms on offer, and its estimated lead over each other one.

    `values` has the estimated value of each of those arms. Two arms are compared on the
    rounds in which both were available. If an arm changes how often a key returns, the
    reward of a round would mislead, so the keys' total rewards are compared.
    """

    def __init__(
        self, rounds: ClosedRounds, values: dict[int, Contrast], confidence: float
    ) -> None:
        self.is_by_key = rounds.visits_differ
        if self.is_by_key:
            rounds = rounds.by_key
            values = {arm: estimate_value(rounds, arm, confidence) for arm in values}
        self.rounds, self.values = rounds, values
        # A Bonferroni correction, since any of the arms might have come to lead.
        # Only the lower end of an interval can name a winner, and it has half the risk.
        self.confidence = 1 - (1 - confidence) / max(len(values) / 2, 1)
        # An arm about which nothing is known does not lead, unless all are alike.
        sizes = {k: v.estimate.effective_sample_size for k, v in values.items()}
        enough = max(sizes.values()) / 3
        self.known = {
            k
            for k, v in values.items()
            if v.is_known or (sizes[k] >= enough and not v.unsupported)
        } or {*values}
        means = {k: v.estimate.value for k, v in values.items() if k in self.known}
        best = max(means, key=lambda arm: np.nan_to_num(means[arm], nan=-math.inf))
        for _ in range(3):  # an arm that came at a bad time may beat the best average
            self.leader = best
            self.leads = {
                arm: estimate_lead(rounds, best, arm, self.confidence)
                for arm in values
                if arm != best
            }
            ahead = [
                arm
                for arm, lead in self.leads.items()
                if (lead.value if arm in self.known else lead.interval[1]) < 0
            ]
            if not ahead:
                break
            best = min(ahead, key=lambda arm: self.leads[arm].value)

    @property
    def has_winner(self) -> bool:
        """Whether the interval of every lead lies above 0."""
        lows = [lead.interval[0] for lead in self.leads.values()]
        return bool(lows) and min(lows) > 0

    def chances(self) -> dict[int, float]:
        """Return each arm's posterior probability of being best, for a flat prior.

        Arms about which nothing is known are left out.
        """
        leads = {k: e for k, e in self.leads.items() if k in self.known}
        if self.has_winner:
            leads = self.leads
        elif self.leads and not leads:
            return {}
        arms, noise = [self.leader, *leads], float(self.rounds.reward.std()) or 1.0
        means = np.nan_to_num([0.0, *(-lead.value for lead in leads.values())])
        stds = np.array([_uncertainty(*self.values[arm], noise) for arm in arms])
        chances = highest_draw(means[None], stds[None], np.ones((1, len(arms)), bool))
        return dict(zip(arms, chances[0].tolist(), strict=True))

    def advice(self, labels: list[Any]) -> str:
        """Name the winner, or tell how long one will take and what would help."""
        note = (
            " The arms differ in how often a key returns, so they are compared by each "
            "key's total reward."
        )
        return self._advice(labels) + note * self.is_by_key

    @cached_property
    def rival(self) -> int:
        """The unbeaten arm that is fewest standard errors behind the leader."""
        unbeaten = [k for k, lead in self.leads.items() if not lead.interval[0] > 0]
        return min(unbeaten, key=lambda k: np.nan_to_num(self._z(k), nan=-np.inf))

    def _z(self, arm: int) -> float:
        return self.leads[arm].value / (self.leads[arm].standard_error or math.inf)

    @cached_property
    def _shares(self) -> Array:
        """The leader's and the rival's shares of the last tenth of the rounds."""
        time, arms = self.rounds.time, self.rounds.arm
        recent = arms[time >= time[-1 - len(time) // 10]]
        return np.maximum(
            [np.mean(recent == k) for k in (self.leader, self.rival)], 1e-4
        )

    @cached_property
    def forecast(self) -> Forecast | None:
        """How long a winner will probably take; None if there is one, or no telling."""
        if self.has_winner or not self.leads or self.rival not in self.known:
            return None
        lead = self.leads[self.rival]
        if not (self._z(self.rival) > 1 and math.isfinite(lead.interval[0])):
            return None
        least, most = self._rounds_needed(lead, self._shares)
        if math.isinf(least):
            return None
        time = self.rounds.time
        n_calls = len(np.unique(time))
        batch = len(time) / n_calls  # rounds close a whole call at a time
        least, most = (
            float(f"{np.ceil(n / batch) * batch:.2g}") for n in (least, most)
        )
        pace = np.ptp(time) / max(n_calls - 1, 1) / batch
        return Forecast(least, max(most, 2 * least), float(pace))

    def _advice(self, labels: list[Any]) -> str:
        if not self.leads:
            return "Only one arm is on offer. Add another to compare it with."
        leader = labels[self.leader]
        if self.has_winner:
            return (
                f"If everyone is to get the same, choose {leader!r}: it beats each of "
                "the others by more than luck explains."
            )
        pair = f"{leader!r} and {labels[self.rival]!r}"
        if math.isnan(self.leads[self.rival].value):
            return (
                f"Too few rounds have had both {pair} on offer, and tried them. If one "
                "of them is out of the question, take it off offer with remove_arm."
            )
        remedy = "More rounds, or fewer arms, would bring a winner sooner."
        if (share := self._shares.min()) < 0.6 / len(self.values):
            rarer = (self.leader, self.rival)[self._shares.argmin()]
            remedy = (
                "More even shares would bring a winner sooner, at the price of some "
                f"reward: {self._way_to_raise(rarer, labels[rarer], share)}."
            )
        if (forecast := self.forecast) is None:
            return (
                f"So far {pair} cannot be told apart, and they may be equal. {remedy}"
            )
        amount = forecast.in_rounds("keys" if self.is_by_key else "rounds")
        wait = f" ({forecast.in_time()})" if forecast.pace else ""
        return (
            f"{leader!r} is ahead of {labels[self.rival]!r}, but that may be luck. It "
            f"will probably take {amount}{wait} to tell. {remedy}"
        )

    def _way_to_raise(self, arm: int, label: Any, share: float) -> str:
        """Tell how to give an arm more than its recent `share` of the rounds.

        The limits of the calls are not stored. So a least share is proposed only if the
        arm has had as much before, in number and in share, which shows that it may.
        """
        _, call, sizes = np.unique(self.rounds.time, False, True, True)
        if len(sizes) > len(self.rounds) / 20:  # limits need batches; these are small
            return "give update(bandit=...) a policy with a higher epsilon"
        own = np.bincount(call, self.rounds.arm == arm)
        most = np.max(own / np.maximum(sizes, sizes[-10:].max()))
        least = min(0.8 / len(self.values), most)
        digits = 1 - math.floor(math.log10(least or 1))
        least = math.floor(least * 10**digits + 1e-9) / 10**digits
        if least < 1.5 * share:
            return f"raise any capacity, budget or share that holds {label!r} back"
        limits = f"Limits(share={ {label: (least, 1)} })"
        return f"set a least share, as in {limits}, and lift any capacity below it"

    def _rounds_needed(self, lead: OffPolicyEstimate, shares: Array) -> Array:
        """Return the 10% and 90% quantiles of the further rounds that prove a lead.

        They allow for the error of the lead so far, and for the noise still to come.
        A quantile is infinite if a thousand times as many rounds would not do.
        """
        n, error = len(self.rounds), lead.standard_error
        more = n * np.geomspace(0.02, 1000, 240)
        noise = np.var(self.rounds.reward - self.rounds.expected) * np.sum(1 / shares)
        errors = np.sqrt((n * error) ** 2 + more * noise) / (n + more)
        # What the margin has for small samples shrinks in proportion to the rounds.
        extra = lead.value - lead.interval[0]
        extra -= error * anytime_boundary(n, self.confidence)
        margins = errors * anytime_boundary(n + more, self.confidence)
        margins += extra * n / (n + more)
        moves = np.sqrt((more * error) ** 2 + more * noise) / (n + more)
        chances = np.append(special.ndtr((lead.value - margins) / moves), 1)
        return np.append(more, np.inf)[[np.argmax(chances >= p) for p in (0.1, 0.9)]]


def _uncertainty(value: OffPolicyEstimate, unsupported: float, noise: float) -> float:
    """Return the standard error of an arm's value, at most the rewards' `noise`.

    It is raised if it rests on few rounds, or if the arm at times had no chance.
    """
    if not value.effective_sample_size:
        return noise
    least = noise * (unsupported + value.effective_sample_size**-0.5)
    return min(max(value.standard_error, least), noise)
