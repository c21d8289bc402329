"""Health checks of an experiment: lost rounds, late or no rewards, stalled learning.

Each check yields a sentence for the report, for each problem that it finds.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._utils.typing import Array
from ...data._arms import Arms
from ...evaluation._diagnostics import sample_ratio_mismatch
from .._settings import Settings
from .._times import DAY, in_words
from ..store import Rows
from ._estimates import ClosedRounds, Contrast

# A run of decisions without a reward is reported if its p-value is below this.
_P_VALUE = 1e-5
# So many rounds should have brought at least one reward.
_MANY_ROUNDS = 2000
# The shares of late rewards above which there is a warning, and no winner is named.
_LATE_WARNING, _LATE_LIMIT = 0.01, 0.2


def find_problems(
    rounds: ClosedRounds,
    values: dict[int, Contrast],
    rows: Rows,
    arms: Arms,
    settings: Settings,
    confidence: float,
    now: int,
) -> tuple[list[str], bool]:
    """Return the problems, and whether they may have decided which arm leads."""
    if not len(rounds):
        return [], False
    labels, offered, window = arms.labels, arms.offered, settings.window
    n_rewards = rows["n_late"].sum(), (rows["n_events"] - rows["n_late"]).sum()
    logged = rounds.arm, rounds.propensity, rounds.available, rounds.clusters
    biasing = [lost] if (lost := sample_ratio_mismatch(*logged, labels)) else []
    biasing += _stopped_rewards(rounds, labels, offered, settings)
    others = [
        *_late_rewards(*n_rewards, settings),
        *_stopped_learner(rows["time"], rows["learned"], now - window, window),
        *_untried_arms(rounds, values, labels, offered),
    ]
    if (failed := rows["error"].astype(bool)).any():
        pairs = zip(rows["id"][failed].tolist(), rows["error"][failed], strict=True)
        others.append(describe_failures([*pairs]))
    is_too_late = n_rewards[0] > _LATE_LIMIT * sum(n_rewards)
    return biasing + others, bool(biasing) or is_too_late


def describe_failures(failed: list[tuple[int, str]]) -> str:
    """Name the decisions that could not be learned, given their ids and errors."""
    ids = ", ".join(str(id_) for id_, _ in failed[:10]) + ", ..." * (len(failed) > 10)
    return (
        f"The bandit could not learn {len(failed):,} of the decisions, which were set "
        f"aside: the ids {ids}. The first error was {failed[0][1]!r}. Correct their "
        "rewards, or exclude(ids=...) them."
    )


def _late_rewards(n_late: int, n_in_time: int, settings: Settings) -> Iterator[str]:
    if n_late > _LATE_WARNING * (n_late + n_in_time):
        yield (
            f"{n_late:,} of {n_late + n_in_time:,} rewards came after the window of "
            f"{in_words(settings.window)}, and were not used. Arms whose rewards come "
            "slowly look worse than they are. If they were only sent late, send "
            "them again with the time of each as 'now'. Otherwise lengthen the window, "
            "with update(window=...)."
        )


def _stopped_learner(
    time: Array, learned: Array, closed_by: int, window: int
) -> Iterator[str]:
    """Check that no closed decision has waited too long to be learned.

    It may wait for twice the usual time between training batches, and at least a
    window.
    """
    if not len(waiting := time[learned == 0]):
        return
    gaps = np.diff(np.unique(time[:-1][np.diff(learned) != 0]))[-20:]
    allowed = max(window, 2 * np.median(gaps) if len(gaps) else DAY)
    if (overdue := closed_by - waiting[0]) > allowed:
        yield (
            f"The bandit has stopped learning: {len(waiting):,} decisions wait for "
            f"'learn', the oldest since {in_words(overdue)} ago. Check that it runs."
        )


def _stopped_rewards(
    rounds: ClosedRounds, labels: list[Any], offered: list[int], settings: Settings
) -> Iterator[str]:
    """Check that rewards still arrive: any at all, and then those of each arm."""
    is_rewarded = rounds.reward != settings.default_reward
    check = "Check that they are still sent to 'reward'."
    if not is_rewarded.any():
        if len(rounds) >= _MANY_ROUNDS:
            yield f"None of {len(rounds):,} decisions has had a reward in time."
    elif n := _rounds_without_reward(is_rewarded, rounds.time):
        yield f"Rewards have stopped: the last {n:,} decisions had none. {check}"
    else:
        for arm in offered:
            own = rounds.arm == arm
            if n := _rounds_without_reward(is_rewarded[own], rounds.time[own]):
                yield (
                    f"The rewards of {labels[arm]!r} have stopped: its last {n:,} "
                    f"decisions had none. {check}"
                )


def _rounds_without_reward(is_rewarded: Array, time: Array) -> int:
    """Return the number of rounds since the last reward if it is unlikely, else 0."""
    if not is_rewarded.any():
        return 0
    n = int(np.count_nonzero(time > time[is_rewarded][-1]))
    return n if (1 - n / len(time)) ** int(is_rewarded.sum()) < _P_VALUE else 0


def _untried_arms(
    rounds: ClosedRounds,
    values: dict[int, Contrast],
    labels: list[Any],
    offered: list[int],
) -> Iterator[str]:
    """Check that each arm had a chance in the rounds in which it was available."""
    is_due = rounds.available.sum(axis=0) >= 100 * len(offered)
    untried = [repr(labels[k]) for k in offered if is_due[k] and values[k].unsupported]
    if untried:
        more = f" and {len(untried) - 5} more" * (len(untried) > 5)
        yield (
            f"In some rounds there was next to no chance of {', '.join(untried[:5])}"
            f"{more}. What that would have earned is unknown, so the ranges are wide. "
            "A policy with some epsilon, or a least share in each batch, prevents this."
        )
