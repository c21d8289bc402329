"""The wording of a report, for readers without statistics, and its plain-text form."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._utils.typing import Array
from ...evaluation import OffPolicyEstimate
from ._action import Action
from ._activity import Activity
from ._formats import (
    as_typed,
    display_width,
    format_change,
    format_count,
    format_mean,
    format_name,
    format_number,
    format_range,
    format_time,
)
from ._metrics import Metric
from ._winner import Ranking

ARMS_HEADER = "Arm", "Rounds", "Share", "Reward", "Range", "Standing"
ARMS_NOTE = (
    "Reward is what a round would have earned on average, had everyone got that arm. "
    "The bandit can earn more than any single arm, by giving each person what suits "
    "them."
)
ITEMS_HEADER = "Item", "Times seen", "Share", "Reward", "Range", "Standing"
ITEMS_NOTE = (
    "Reward is the mean among those who saw the item. In a slate, it is scaled to the "
    "first slot. The bandit chose those people, so others may like the item less. The "
    "items are ranked by the low end of the range. Their ranges allow for the number "
    "of items, but not for looking every day."
)
_LONGEST_NAME = 24


class History(NamedTuple):
    """The data of a report's plots. Pickles hold it, so its fields must stay."""

    times: Array
    lifts: Array  # the estimate and the ends of its interval, up to each time
    shares: Array  # each arm's share of the rounds since the previous time
    is_per_thousand: bool  # whether `lifts` counts clicks in 1,000 rounds


class Table(NamedTuple):
    """A section that is a table. Pickles hold it, so its fields must stay."""

    title: str
    header: Sequence[str]
    cells: list[list[str]]
    note: str


class Story(NamedTuple):
    """The sentences and the tables of a report, ready to show as text or HTML.

    Pickled reports hold it, so its fields must stay, and a new one needs a default.
    """

    name: str
    about: str  # the number of rounds, and their period
    verdict: str  # the answer to "Is it working?"
    lift: str
    winner: str  # the answer to "Is there a winner?"
    advice: str
    problems: list[str]
    cells: list[list[str]]  # the table under `header`, with a row for each arm
    counts: Array  # each of those arms' number of rounds
    baseline: str  # what the lift is measured against
    confidence: float
    history: History | None
    header: Sequence[str] = (*ARMS_HEADER[:-1], "Chance of best")  # as in release 0.3
    ranges: Array | None = None  # each arm's reward, and the ends of its interval
    action: Action | None = None
    as_of: str = ""
    waiting: Sequence[str] = ()
    spend: str = ""
    figures: Sequence[tuple[str, str]] = ()  # the headline numbers, with their captions
    tables: Sequence[Table] = ()  # of the metrics and the segments
    question: str = "Is there a winner?"  # which `winner` and the arms' table answer
    note: str = ARMS_NOTE  # under that table
    has_slots: bool = False  # whether a round is a slate
    has_items: bool = False  # whether a table has ranges that hold for one look only


def describe_period(times: Array, held_out: Array, has_slots: bool) -> str:
    if not len(times):
        return "No round counts yet."
    first, last = (format_time(time, np.ptp(times)) for time in times[[0, -1]])
    when = f"at {first}" if first == last else f"from {first} to {last}"
    held = f" Of these, {held_out.sum():,} were held out." * bool(held_out.any())
    slots = " A round is a whole slate, and earns the sum of its slots." * has_slots
    return f"{format_count(len(times), 'round')} {when}.{held}{slots}"


def _is_known(low: float, high: float, is_rate: bool) -> bool:
    """Tell whether the interval of a lift rules anything out."""
    return math.isfinite(high - low) and not (is_rate and high - low >= 2)


def describe_lift(
    lift: OffPolicyEstimate, baseline: str, is_rate: bool
) -> tuple[str, str]:
    """Return a short answer to whether the bandit works, and a sentence on how well.

    `is_rate` tells that the rewards are clicks, which are counted in 1,000 rounds.
    """
    (low, high), early = lift.interval, "Too early to say."
    if low == high == 0:
        return early, f"So far the bandit has done the same as {baseline}."
    if not _is_known(low, high, is_rate):
        return early, f"Too few rewards differ to compare it with {baseline}."
    verdict = (
        "Yes." if low > 0 else "No: it does worse." if high < 0 else "Not clear yet."
    )
    what = "rewards in every 1,000 rounds" if is_rate else "in each round"

    def amount(gain: float) -> str:
        word = "more" if gain >= 0 else "fewer" if is_rate else "less"
        return f"{format_change(gain, is_rate).lstrip('+-')} {word}"

    return verdict, (
        f"Compared with {baseline}, the bandit has earned about {amount(lift.value)} "
        f"{what}. Allowing for luck, it is between {amount(low)} and {amount(high)}."
    )


def _lift_cells(value: float, low: float, high: float, is_rate: bool) -> list[str]:
    if not _is_known(low, high, is_rate):
        return ["-", "unknown"]
    change, *ends = (format_change(v, is_rate) for v in (value, low, high))
    return [change, " to ".join(ends)]


def _lift_unit(is_rate: bool) -> str:
    return "per 1,000 rounds" if is_rate else "per round"


def headline_figures(
    lift: OffPolicyEstimate | None, n_rounds: int, activity: Activity, is_rate: bool
) -> list[tuple[str, str]]:
    """Return the numbers at the top of the page. `lift` is None if it is in doubt."""
    figures = [
        (f"{n_rounds:,}", "rounds counted"),
        (f"{len(activity.open_times):,}", "waiting for rewards"),
    ]
    if lift is not None and _is_known(*lift.interval, is_rate):
        change, ends = _lift_cells(lift.value, *lift.interval, is_rate)
        figures.insert(0, (change, f"lift {_lift_unit(is_rate)} ({ends})"))
    if activity.has_costs:
        figures.append((format_number(activity.spend), "spent"))
    return figures


def standings(table: Array, offered: list[int], ranking: Ranking | None) -> list[str]:
    """Say where each arm stands, by the same tests that name the winner."""
    words = ["removed"] * len(table)
    for arm in offered:
        words[arm] = "-"
        if ranking is None:
            continue
        if arm == ranking.leader and ranking.has_winner:
            words[arm] = "winner"
        elif arm != ranking.leader and ranking.leads[arm].interval[0] > 0:
            words[arm] = "beaten"
        elif not (
            ranking.values[arm].is_known
            and np.isfinite(table["high"][arm] - table["low"][arm])
        ):
            words[arm] = "too few data"
        else:
            words[arm] = "ahead so far" if arm == ranking.leader else "may be best"
    return words


def rank_arms(table: Array, words: list[str]) -> Array:
    """Return the arms' order: the leader, then by reward, and removed ones last."""
    groups = {"winner": 0, "ahead so far": 0, "too few data": 2, "removed": 3}
    group = np.array([groups.get(word, 1) for word in words])
    return np.lexsort([-table["reward"], group])


def arm_cells(table: Array, words: list[str], is_rate: bool) -> list[list[str]]:
    """Format the rows of `Report.arms`, for the columns of `ARMS_HEADER`."""
    columns = table[["arm", "rounds", "share", "reward", "low", "high"]].tolist()
    return [
        [
            format_name(arm),
            f"{count:,}",
            "<1%" if 0 < share <= 0.005 else f"{share:.0%}",
            format_mean(value, is_rate),
            format_range(low, high, is_rate),
            word,
        ]
        for (arm, count, share, value, low, high), word in zip(
            columns, words, strict=True
        )
    ]


def rank_items(table: Array, offered: list[int]) -> tuple[Array, list[str]]:
    """Return the order of an `item_table`, and whether each item is still on offer."""
    words = np.full(len(table), "removed", dtype=object)
    words[offered] = "on offer"
    return np.lexsort([-table["rounds"], -table["low"]]), words.tolist()


def metrics_table(metrics: dict[str, Metric], baseline: str) -> Table:
    cells = []
    for name, metric in metrics.items():
        is_rate, lift = metric.is_rate, metric.lift
        sides = {"at least": metric.least, "at most": metric.most}
        bounds = [
            f"{side} {format_mean(bound, is_rate)}"
            for side, bound in sides.items()
            if math.isfinite(bound)
        ]
        change, ends = _lift_cells(lift.value, *lift.interval, is_rate)
        change += " per 1,000" * (is_rate and change != "-")
        means = [format_mean(mean, is_rate) for mean in metric.means]
        guardrail = ", ".join(bounds) or "none"
        cells.append([format_name(name), *means, guardrail, change, ends])
    note = (
        "Overall is the mean of all rounds, and Lately that of the last quarter of "
        f"them. The lift is the bandit's effect on that mean, compared with {baseline}."
    )
    header = "Metric", "Overall", "Lately", "Guardrail", "Lift", "Range"
    return Table("What else has changed?", header, cells, as_typed(note))


def keys_table(per_key: Array, is_rate: bool) -> Table:
    ranked = per_key[np.argsort(-per_key["reward"], kind="stable")]
    cells = [
        [
            format_name(arm),
            f"{count:,}",
            format_mean(value, is_rate),
            format_range(low, high, is_rate),
        ]
        for arm, count, value, low, high in ranked.tolist()
    ]
    note = (
        "A key may have several rounds. This is the total reward of a key, by the arm "
        "that it got first."
    )
    return Table(
        "What does each key bring?", ("Arm", "Keys", "Reward", "Range"), cells, note
    )


def _segment_name(value: Any) -> str:
    if isinstance(value, float):
        return format_number(value, digits=7)  # which is all that a float32 has
    return "(missing)" if value is None else format_name(value)


def segments_table(
    segments: Array, by: Any, is_rate: bool, *, has_slots: bool
) -> Table:
    cells = [
        [
            _segment_name(value),
            f"{count:,}",
            *_lift_cells(lift, low, high, is_rate),
            "-" if best is None else format_name(best),
            "-" if best is None else "winner" if is_winner else "ahead so far",
        ]
        for value, count, lift, low, high, best, is_winner in segments.tolist()
    ]
    header = [format_name(by), "Rounds", "Lift", "Range", "Best arm", "Standing"]
    if has_slots:  # no single arm can win
        header, cells = header[:-2], [row[:-2] for row in cells]
    note = (
        f"The lift is the bandit's extra reward {_lift_unit(is_rate)}. The ranges "
        f"{'' if has_slots else 'and the winners '}allow for looking at "
        f"{format_count(len(cells), 'segment')}."
    )
    return Table("For whom does it work?", header, cells, note)


def as_text(story: Story) -> str:
    """Lay a report out for a terminal."""
    action = story.action
    paragraphs = [
        action and f"What to do now: {action.title} {action.reason}",
        *(f"Problem: {problem}" for problem in story.problems),
        " ".join([story.as_of and f"As of {story.as_of}.", *story.waiting]).strip(),
        f"Is it working? {story.verdict} {story.lift} {story.spend}",
        " ".join(filter(None, [story.question, story.winner, story.advice])),
    ]
    about = f"Experiment {as_typed(repr(story.name))}: {story.about}"
    parts = [_wrapped(text) for text in [about, *paragraphs] if text]
    parts.append(_aligned([story.header, *story.cells]))
    for table in story.tables:
        parts.append(_wrapped(f"{table.title} {table.note}"))
        parts.append(_aligned([table.header, *table.cells]))
    return "\n\n".join(parts)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 80, break_on_hyphens=False, break_long_words=False)


def _aligned(rows: list[Sequence[str]]) -> str:
    """Lay out a table. A long name in the first column gets a line to itself."""
    rows = [list(map(format_name, row)) for row in rows]  # release 0.3 stored raw names
    sizes = np.array([list(map(display_width, row)) for row in rows])
    is_long = sizes[:, 0] > _LONGEST_NAME
    sizes[is_long, 0] = 0
    lines = []
    for (name, *cells), gaps, wraps in zip(
        rows, sizes.max(axis=0) - sizes, is_long, strict=True
    ):
        padded = (" " * gap + cell for gap, cell in zip(gaps[1:], cells, strict=True))
        lines.append("  ".join([name + "\n" * int(wraps) + " " * gaps[0], *padded]))
    return "\n".join(lines)
