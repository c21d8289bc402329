"""What may be wrong with an experiment's data, in plain sentences."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._utils.typing import Array
from ...data._arms import Arms
from ...evaluation._diagnostics import sample_ratio_mismatch
from .._settings import Settings
from .._times import DAY, in_words
from ._estimates import Finding, Rounds

# A silence is reported if chance gives it less often than this.
_CHANCE = 1e-5
# So many rounds should have brought some reward. This share of rewards may be late.
_PATIENCE, _LATE = 2000, 0.01
# With this share of them late, no winner is named.
_FAR_TOO_LATE = 0.2


def problems_of(
    rounds: Rounds,
    values: dict[int, Finding],
    rows: dict[str, Array],
    n_rewards: tuple[int, int],
    arms: Arms,
    settings: Settings,
    now: int,
) -> tuple[list[str], bool]:
    """Return them, and whether they may have decided which arm leads."""
    if not len(rounds):
        return [], False
    labels, offered, window = arms.labels, arms.offered, settings.window
    logged = rounds.arm, rounds.propensity, rounds.available, rounds.units
    grave = [lost] if (lost := sample_ratio_mismatch(*logged, labels)) else []
    grave += _stopped_rewards(rounds, labels, offered, settings)
    others = [
        *_late_rewards(*n_rewards, settings),
        *_stopped_learner(rows["time"], rows["learned"], now - window, window),
        *_untried_arms(rounds, values, labels, offered),
    ]
    return grave + others, bool(grave) or n_rewards[0] > _FAR_TOO_LATE * sum(n_rewards)


def _late_rewards(n_late: int, n_in_time: int, settings: Settings) -> Iterator[str]:
    if n_late > _LATE * (n_late + n_in_time):
        yield (
            f"{n_late:,} of {n_late + n_in_time:,} rewards came after the window of "
            f"{in_words(settings.window)}, and were not used. Arms whose rewards come "
            "slowly look worse than they are. If they were only sent late, give "
            "'reward' the time of each as 'now', before 'learn' runs."
        )


def _stopped_learner(
    time: Array, learned: Array, closed_by: int, window: int
) -> Iterator[str]:
    """Allow twice the usual time between two lessons, and at least a window."""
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
    rounds: Rounds, labels: list[Any], offered: list[int], settings: Settings
) -> Iterator[str]:
    is_paid = rounds.reward != settings.default_reward
    check = "Check that they are still sent to 'reward'."
    if not is_paid.any():
        if len(rounds) >= _PATIENCE:
            yield f"None of {len(rounds):,} decisions has had a reward in time."
    elif n := _silence(is_paid, rounds.time):
        yield f"Rewards have stopped: the last {n:,} decisions had none. {check}"
    else:
        for arm in offered:
            own = rounds.arm == arm
            if n := _silence(is_paid[own], rounds.time[own]):
                yield (
                    f"The rewards of {labels[arm]!r} have stopped: its last {n:,} "
                    f"decisions had none. {check}"
                )


def _silence(is_paid: Array, time: Array) -> int:
    """Return how many rounds came after the last reward, if that is too many."""
    if not is_paid.any():
        return 0
    n = int(np.count_nonzero(time > time[is_paid][-1]))
    return n if (1 - n / len(time)) ** int(is_paid.sum()) < _CHANCE else 0


def _untried_arms(
    rounds: Rounds, values: dict[int, Finding], labels: list[Any], offered: list[int]
) -> Iterator[str]:
    is_due = rounds.available.sum(axis=0) >= 100 * len(offered)
    untried = [repr(labels[k]) for k in offered if is_due[k] and values[k].unseen]
    if untried:
        more = f" and {len(untried) - 5} more" * (len(untried) > 5)
        yield (
            f"In some rounds there was next to no chance of {', '.join(untried[:5])}"
            f"{more}. What that would have earned is unknown, so the ranges are wide. "
            "A policy with some epsilon, or a least share in each batch, prevents this."
        )
