"""The wording of a report, for readers without statistics, and its plain-text form."""

from __future__ import annotations

import math
import textwrap
from typing import NamedTuple

import numpy as np

from ..._utils.typing import Array
from ...evaluation import OffPolicyEstimate
from .._times import DAY

HEADER = "Arm", "Rounds", "Share", "Reward", "Range", "Chance of best"


class History(NamedTuple):
    """The data of a report's plots. Pickles hold it, so its fields must stay."""

    times: Array
    lifts: Array  # the estimate and the ends of its interval, up to each time
    shares: Array  # each arm's share of the rounds since the previous time
    is_per_thousand: bool  # whether `lifts` counts clicks in 1,000 rounds


class Story(NamedTuple):
    """The sentences and the table of a report, ready to show as text or HTML.

    Pickled reports hold it, so its fields must stay.
    """

    name: str
    about: str  # the number of rounds, and their period
    verdict: str  # the answer to "Is it working?"
    lift: str
    winner: str  # the answer to "Is there a winner?"
    advice: str
    problems: list[str]
    cells: list[list[str]]  # the table under `HEADER`, with a row for each arm
    counts: Array  # each arm's number of rounds
    baseline: str  # what the lift is measured against
    confidence: float
    history: History | None


def format_number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"


def format_time(time: int, span: int) -> str:
    """Show a time in microseconds; only its date, if the `span` shown is days long."""
    text = str(np.datetime64(int(time), "us")).replace("T", " ")
    return text[:10] if span >= 3 * DAY else f"{text[:16]} UTC"


def describe_period(times: Array, held_out: Array, has_slots: bool) -> str:
    if not len(times):
        return "No rounds so far."
    first, last = (format_time(time, np.ptp(times)) for time in times[[0, -1]])
    when = f"at {first}" if first == last else f"from {first} to {last}"
    held = f" Of these, {held_out.sum():,} were held out." * bool(held_out.any())
    slots = " Only the first slot of each slate is judged." * has_slots
    return f"{len(times):,} round{'s' * (len(times) > 1)} {when}.{held}{slots}"


def describe_lift(
    lift: OffPolicyEstimate, baseline: str, is_rate: bool
) -> tuple[str, str]:
    """Return a short answer to whether the bandit works, and a sentence on how well.

    `is_rate` tells that the rewards are clicks, which are counted in 1,000 rounds.
    """
    scale, early = 1000 if is_rate else 1, "Too early to say."
    value, low, high = (v * scale for v in (lift.value, *lift.interval))
    if low == high == 0:
        return early, f"So far the bandit has done the same as {baseline}."
    if not math.isfinite(value + low + high) or (is_rate and high - low >= 2000):
        return early, f"Too few rewards differ to compare it with {baseline}."
    verdict = (
        "Yes." if low > 0 else "No: it does worse." if high < 0 else "Not clear yet."
    )
    what = "rewards in every 1,000 rounds" if is_rate else "in each round"

    def amount(gain: float) -> str:
        word = "more" if gain >= 0 else "fewer" if is_rate else "less"
        return f"{format_number(float(f'{abs(gain):.2g}'))} {word}"

    return verdict, (
        f"Compared with {baseline}, the bandit has earned about {amount(value)} "
        f"{what}. Allowing for luck, it is between {amount(low)} and {amount(high)}."
    )


def table_cells(table: Array, offered: list[int], is_rate: bool) -> list[list[str]]:
    """Format the rows of `Report.arms`, for the columns of `HEADER`."""

    def reward(value: float) -> str:
        return f"{100 * value:.3g}%" if is_rate else format_number(value)

    def chance(p: float) -> str:
        if math.isnan(p):
            return "-"
        return "over 99%" if p > 0.99 else "under 1%" if p < 0.01 else f"{p:.0%}"

    return [
        [
            str(arm),
            f"{count:,}",
            f"{share:.0%}",
            "-" if math.isnan(value) else reward(value),
            f"{reward(low)} to {reward(high)}" if math.isfinite(high - low) else "-",
            chance(best) if k in offered else "removed",
        ]
        for k, (arm, count, share, value, low, high, best) in enumerate(table.tolist())
    ]


def as_text(story: Story) -> str:
    """Lay a report out for a terminal."""
    rows = [
        [c if c.isprintable() else repr(c) for c in r] for r in [HEADER, *story.cells]
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in rows
    ]
    paragraphs = [
        f"Experiment {story.name!r}: {story.about}",
        *(f"Problem: {problem}" for problem in story.problems),
        f"Is it working? {story.verdict} {story.lift}",
        f"Is there a winner? {story.winner} {story.advice}",
    ]
    return "\n\n".join([*(textwrap.fill(p, 80) for p in paragraphs), "\n".join(table)])
