"""A report in words that need no statistics."""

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
    times: Array
    lifts: Array  # the value and its two ends, up to each time
    shares: Array  # of each arm, since the time before
    is_per_thousand: bool


class Story(NamedTuple):
    """All that the text and the page say."""

    name: str
    about: str
    verdict: str
    lift: str
    winner: str
    advice: str
    problems: list[str]
    cells: list[list[str]]  # a row for each arm
    counts: Array  # of each arm's rounds
    baseline: str
    confidence: float
    history: History | None


def number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"


def moment(time: int, span: int) -> str:
    text = str(np.datetime64(int(time), "us")).replace("T", " ")
    return text[:10] if span >= 3 * DAY else f"{text[:16]} UTC"


def period(times: Array, held_out: Array, *, has_slots: bool) -> str:
    if not len(times):
        return "No rounds so far."
    first, last = (moment(time, np.ptp(times)) for time in times[[0, -1]])
    when = f"at {first}" if first == last else f"from {first} to {last}"
    held = f" Of these, {held_out.sum():,} were held out." * bool(held_out.any())
    slots = " Only the first slot of each slate is judged." * has_slots
    return f"{len(times):,} round{'s' * (len(times) > 1)} {when}.{held}{slots}"


def lift_in_words(
    lift: OffPolicyEstimate, baseline: str, is_rate: bool
) -> tuple[str, str]:
    """Return whether the bandit works, and by how much."""
    value, low, high = (
        v * (1000 if is_rate else 1) for v in (lift.value, *lift.interval)
    )
    if low == high == 0:
        return (
            "Too early to say.",
            f"So far the bandit has done the same as {baseline}.",
        )
    if not math.isfinite(value + low + high) or (is_rate and high - low >= 2000):
        return (
            "Too early to say.",
            f"Too few rewards differ to compare it with {baseline}.",
        )
    verdict = (
        "Yes." if low > 0 else "No: it does worse." if high < 0 else "Not clear yet."
    )
    what = "rewards in every 1,000 rounds" if is_rate else "in each round"

    def amount(gain: float) -> str:
        word = "more" if gain >= 0 else "fewer" if is_rate else "less"
        return f"{number(float(f'{abs(gain):.2g}'))} {word}"

    return verdict, (
        f"Compared with {baseline}, the bandit has earned about {amount(value)} "
        f"{what}. Allowing for luck, it is between {amount(low)} and {amount(high)}."
    )


def cells(table: Array, offered: list[int], is_rate: bool) -> list[list[str]]:
    def reward(value: float) -> str:
        return f"{100 * value:.3g}%" if is_rate else number(value)

    rows = []
    for k, (arm, count, share, value, low, high, best) in enumerate(table.tolist()):
        chance = (
            "over 99%" if best > 0.99 else "under 1%" if best < 0.01 else f"{best:.0%}"
        )
        rows.append(
            [
                str(arm),
                f"{count:,}",
                f"{share:.0%}",
                "-" if math.isnan(value) else reward(value),
                f"{reward(low)} to {reward(high)}"
                if math.isfinite(high - low)
                else "-",
                "removed" if k not in offered else "-" if math.isnan(best) else chance,
            ]
        )
    return rows


def as_text(story: Story) -> str:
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
