"""From the record's rows to a report."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._utils.typing import Array
from ...data import label_array
from ...data._arms import Arms
from ...data._log import structured
from ...evaluation._intervals import are_clicks
from .._settings import Settings
from .._times import in_words
from ._estimates import Finding, Race, Rounds, lift_of, value_of
from ._problems import problems_of
from ._report import Report
from ._text import History, Story, cells, lift_in_words, period
from ._winner import advice_on

# The plots have at most so many points in time.
_N_POINTS = 30


def build_report(
    name: str,
    rows: dict[str, Array],
    n_rewards: tuple[int, int],
    arms: Arms,
    settings: Settings,
    confidence: float,
    now: int,
) -> Report:
    """`n_rewards` counts the late ones and the others."""
    labels, offered, window = arms.labels, arms.offered, settings.window
    rounds = Rounds.of(rows, len(labels))
    lift = lift_of(rounds, settings.control, settings.holdout, confidence)
    values = {arm: value_of(rounds, arm, confidence) for arm in range(len(labels))}
    winner, chances = None, dict.fromkeys(offered, math.nan)
    problems, is_biased = problems_of(
        rounds, values, rows, n_rewards, arms, settings, now
    )
    if not len(rounds):
        advice = f"Each decision counts once it is {in_words(window)} old. None is yet."
    elif not offered:
        advice = "No arm is on offer."
    elif is_biased:
        advice = "With rounds or rewards missing, no winner can be named."
    else:
        race = Race.of(rounds, {arm: values[arm] for arm in offered}, confidence)
        chances, advice = race.chances(values, rounds), advice_on(race, rounds, labels)
        if race.is_won:
            winner = race.leader
            advice = (
                f"If everyone is to get the same, choose {labels[winner]!r}: it beats "
                "each of the others by more than luck explains."
            )
    table = _table(labels, rounds, values, chances)
    is_rate = are_clicks(rounds.reward)
    baseline = "a choice at random"
    if settings.control is not None:
        baseline = f"giving everyone {labels[settings.control]!r}"
    about = period(rounds.time, rounds.held_out, has_slots=bool(rows["slot"].any()))
    verdict, amount = lift_in_words(lift, baseline, is_rate)
    story = Story(
        name,
        about,
        "Unsure, until the problem is mended." if is_biased else verdict,
        amount,
        "Not yet." if winner is None else f"Yes: {labels[winner]!r}.",
        advice,
        problems,
        cells(table, offered, is_rate),
        table["rounds"],
        baseline,
        confidence,
        _history(rounds, settings, confidence, is_rate),
    )
    return Report(
        lift=lift,
        arms=table,
        winner=None if winner is None else labels[winner],
        advice=advice,
        problems=problems,
        _story=story,
    )


def _table(
    labels: list[Any],
    rounds: Rounds,
    values: dict[int, Finding],
    chances: dict[int, float],
) -> Array:
    counts = np.bincount(rounds.arm, minlength=len(labels))
    columns = {"arm": label_array(labels), "rounds": counts}
    columns["share"] = counts / max(len(rounds), 1)
    found = np.transpose([[e.value, *e.interval] for e, _ in values.values()])
    columns |= dict(zip(("reward", "low", "high"), found, strict=True))
    columns["best"] = np.array([chances.get(arm, math.nan) for arm in values])
    return structured(columns, len(labels))


def _history(
    rounds: Rounds, settings: Settings, confidence: float, is_rate: bool
) -> History | None:
    """Return the lift up to some moments, and the shares since the moment before."""
    if len(times := np.unique(rounds.time)) < 2:
        return None
    if len(times) > _N_POINTS:
        ends = np.linspace(times[0], times[-1], _N_POINTS + 1)[1:].round().astype(int)
        times = np.unique(times[times.searchsorted(ends + 1, "right") - 1])
    lifts = [
        lift_of(
            rounds.where(rounds.time <= t),
            settings.control,
            settings.holdout,
            confidence,
        )
        for t in times
    ]
    counts = np.zeros((len(times), rounds.available.shape[1]))
    np.add.at(counts, (times.searchsorted(rounds.time), rounds.arm), 1)
    bands = np.array([[lift.value, *lift.interval] for lift in lifts])
    shares = counts / counts.sum(axis=1, keepdims=True)
    return History(times, bands * (1000 if is_rate else 1), shares, is_rate)
