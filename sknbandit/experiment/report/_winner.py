"""What would bring a winner sooner."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...evaluation._intervals import anytime_boundary
from .._times import in_words
from ._estimates import Race, Rounds


def advice_on(race: Race, rounds: Rounds, labels: list[Any]) -> str:
    """Go by the rival that is the least far behind, in standard errors."""
    if not race.leads:
        return "Only one arm is on offer. Add another to compare it with."
    arms, leads = [race.leader, *race.leads], race.leads
    deviates = {k: e.value / (e.standard_error or np.inf) for k, e in leads.items()}
    rival = min(leads, key=lambda k: np.nan_to_num(deviates[k], nan=-np.inf))
    pair = f"{labels[race.leader]!r} and {labels[rival]!r}"
    recent = rounds.arm[rounds.time >= rounds.time[-1 - len(rounds) // 10]]
    shares = np.array([np.mean(recent == k) for k in (race.leader, rival)]).clip(1e-4)
    even, rarer = 1 / len(arms), (race.leader, rival)[shares.argmin()]
    least = {labels[rarer]: (float(f"{0.8 * even:.2g}"), 1)}
    how = f"a least share, as in Limits(share={least})"
    n_times, is_uneven = len(np.unique(rounds.time)), bool(shares.min() < 0.6 * even)
    if n_times > len(rounds) / 20:  # limits are for batches
        how = "a high epsilon in the policy of a new experiment"
    remedy = "More rounds, or fewer arms, would bring a winner sooner."
    if is_uneven:
        remedy = (
            "More even shares would bring a winner sooner, at the price of some "
            f"reward: set {how}."
        )
    if np.isnan(deviates[rival]):
        return f"Too few rounds have had both {pair} on offer, and tried them."
    if not deviates[rival] > 1:
        return f"So far {pair} cannot be told apart, and they may be equal. {remedy}"

    def rounds_needed(shares: Any) -> float:
        n, lead = len(rounds), leads[rival]
        more = n * np.geomspace(0.02, 1000, 120)
        noise = np.var(rounds.reward - rounds.expected) * np.sum(1 / shares)
        errors = np.sqrt((n * lead.standard_error) ** 2 + more * noise) / (n + more)
        margins = errors * [anytime_boundary(n + m, race.confidence) for m in more]
        return float(f"{more[np.append(margins[:-1], 0) < lead.value][0]:.2g}")

    now, evenly = rounds_needed(shares), rounds_needed(np.full(2, 0.8 * even))
    span = np.ptp(rounds.time)
    pace = span * n_times / max(n_times - 1, 1) / len(rounds)
    wait = f", or {in_words(now * pace)}," if span else ""
    gain = f" It would then take about {evenly:,.0f}." * (is_uneven and evenly < now)
    return (
        f"{labels[race.leader]!r} is ahead of {labels[rival]!r}, but that may be luck. "
        f"If the lead is real, about {now:,.0f} more rounds{wait} will show it. "
        f"{remedy}{gain}"
    )
