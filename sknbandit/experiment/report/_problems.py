"""An experiment's problems, and whether they may have decided its verdict.

`_damage` finds the faults in the rewards. Here the verdict is worked out again as if
they were mended, and the rounds and the learner are checked.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..._utils.typing import Array
from ...data._arms import Arms
from ...evaluation._diagnostics import sample_ratio_mismatch
from .._settings import Settings
from .._times import DAY, in_words
from ..store import Rows, take
from . import _damage
from ._estimates import ClosedRounds, Contrast, estimate_lift, estimate_value
from ._winner import Ranking

# So many gaps are described. Mending them brings up the rest.
_N_GAPS = 10
# The chance that one report finds rounds missing from a whole record. It is a twelfth
# of that for a log, since a report is read again and again.
_RISK_OF_A_LOOK = 5e-4


def find_problems(
    rounds: ClosedRounds,
    values: dict[int, Contrast],
    rows: Rows,
    arms: Arms,
    settings: Settings,
    confidence: float,
    now: int,
) -> tuple[list[str], bool]:
    """Return the problems, and whether they may have decided the verdict."""
    if not len(rounds):
        return [], False
    labels, offered, window = arms.labels, arms.offered, settings.window
    damage = [*_damage.dominating_keys(rounds, rows)]
    # The other checks leave those keys out, since they might hide a fault or feign one.
    is_sound = _outside(damage, len(rounds))
    usual, first = rounds.where(is_sound), take(rows, is_sound) if damage else rows
    others = [] if damage else [*_untried_arms(rounds, values, labels, offered)]
    others += _stopped_learner(rows["time"], rows["learned"], now - window, window)
    if (failed := rows["error"].astype(bool)).any():
        pairs = zip(rows["id"][failed].tolist(), rows["error"][failed], strict=True)
        others.append(describe_failures([*pairs]))

    has_event, mended = first["n_events"] > 0, usual
    gaps = [*_damage.gaps_in_rewards(usual, has_event, labels, now)]
    judged = {None, *settings.controls, *offered}
    unreliable = [gap for arm, gap in gaps if arm in judged]
    damage += [gap for _, gap in gaps[:_N_GAPS]]
    huge = _damage.huge_rewards(usual, first, labels)
    if wrong := huge or _damage.inflated_clicks(usual, labels):
        damage, unreliable = [*damage, wrong], [*unreliable, wrong]
    late, are_many_late = _damage.late_rewards(first, labels, window)
    if late:
        mended = replace(usual, reward=_damage.with_late_rewards(first, now))
    mended = mended.where(_outside(unreliable, len(usual)))

    # For these two faults, nothing tells what the mended data would be.
    lost = [*_lost_rounds(usual, labels)]
    watched = [arm for arm in offered if arm not in settings.controls]
    silent, is_sure = _damage.silent_arms(usual, has_event, watched)
    options = offered, settings, confidence
    verdict = cache(lambda: _verdict(rounds, *options))
    if is_sure or (silent and verdict().has_winner):
        lost.append(_damage.describe_silence(usual, has_event, silent, labels))
    is_decisive = bool(lost)
    if not lost and (damage or are_many_late):
        is_decisive = verdict() != _verdict(mended, *options)
    elif not lost and late and verdict().has_winner:  # a few matter only to a winner
        is_decisive = are_many_late = verdict()[:2] != _verdict(mended, *options)[:2]
    if late and are_many_late:
        damage.append(late)
    return [*lost, *(each.sentence for each in damage), *others], is_decisive


def _outside(damage: list[_damage.Damage], n_rounds: int) -> Array:
    is_outside = np.ones(n_rounds, bool)
    for each in damage:
        is_outside[each.rounds] = False
    return is_outside


class _Verdict(NamedTuple):
    leader: int | None
    has_winner: bool
    lift: int  # its sign, or 0 if that is not proven


def _verdict(
    rounds: ClosedRounds, offered: list[int], settings: Settings, confidence: float
) -> _Verdict:
    if not (len(rounds) and offered):
        return _Verdict(None, False, 0)
    values = {arm: estimate_value(rounds, arm, confidence) for arm in offered}
    ranking = Ranking(rounds, values, confidence)
    lift = estimate_lift(rounds, settings, confidence)
    low, high = lift.interval
    return _Verdict(ranking.leader, ranking.has_winner, (low > 0) - (high < 0))


def _lost_rounds(rounds: ClosedRounds, labels: list[Any]) -> Iterator[str]:
    """Check each arm's number of rounds; or of keys, if arms affect their return."""
    r = rounds.by_key if rounds.visits_differ else rounds
    logged = r.arm, r.propensity, r.masks, r.clusters
    if lost := sample_ratio_mismatch(*logged, labels, _RISK_OF_A_LOOK, r.mask):
        yield (
            f"{lost} This covers the decisions {_damage.name_period(r.time)}. Restore "
            "the rounds, or exclude(start=..., end=...) the days that lack them."
        )


def describe_failures(failed: list[tuple[int, str]]) -> str:
    """Name the decisions that could not be learned, given their ids and errors."""
    ids = ", ".join(str(id_) for id_, _ in failed[:10]) + ", ..." * (len(failed) > 10)
    return (
        f"The bandit could not learn {len(failed):,} of the decisions, which were set "
        f"aside: the ids {ids}. The first error was {failed[0][1]!r}. Correct their "
        "rewards, or exclude(ids=...) them."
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


def _untried_arms(
    rounds: ClosedRounds,
    values: dict[int, Contrast],
    labels: list[Any],
    offered: list[int],
) -> Iterator[str]:
    """Check that each arm had a chance in the rounds in which it was available."""
    is_due = rounds.n_available >= 100 * len(offered)
    if untried := [k for k in offered if is_due[k] and values[k].unsupported]:
        yield (
            "In some rounds there was next to no chance of "
            f"{_damage.name_arms(untried, labels)}. What that would have earned is "
            "unknown, so the ranges are wide. "
            "A policy with some epsilon, or a least share in each batch, prevents this."
        )
