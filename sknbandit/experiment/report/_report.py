"""The `Report` of an experiment, and how it is built from the stored decisions."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.typing import Array
from ...data import label_array
from ...data._arms import Arms
from ...data._log import structured
from ...evaluation import OffPolicyEstimate
from ...evaluation._intervals import are_clicks
from .._settings import Settings
from .._times import in_words
from ..store import Rows
from ._estimates import ClosedRounds, Contrast, estimate_lift, estimate_value
from ._html import as_fragment, as_page
from ._problems import find_problems
from ._text import History, Story, as_text, describe_lift, describe_period, table_cells
from ._winner import Ranking

# The plots have at most so many points in time.
_N_POINTS = 30


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report:
    """What `Experiment.report` returns. Print it, or show it in a notebook.

    Its intervals are confidence sequences: they hold at all times at once, so it may be
    read as often as one likes, and acted on at any moment.

    Attributes
    ----------
    lift : OffPolicyEstimate
        How much more a round of the bandit has earned than one of the control or, if
        there is none, of a uniform choice.
    arms : structured ndarray
        For each `arm`: its `rounds` and their `share`; the mean `reward` that it would
        have earned in all rounds in which it was available, between `low` and `high`;
        and its chance of being the `best` single arm. ``pandas.DataFrame`` takes it.
    winner : label or None
        The arm that is shown to be the best to give to everyone, of those on offer.
    advice : str
        What to do about the winner, or what would bring one sooner.
    problems : list of str
        What may be wrong with the data.

    Examples
    --------
    >>> from sknbandit import ArmBandit, Experiment
    >>> bandit = ArmBandit(arms=["old", "new"], random_state=0)
    >>> pages = Experiment("pages", bandit, url="sqlite://", control="old")
    >>> shown = pages.decide(None, n_rounds=1000, now="2030-01-01")
    >>> pages.reward(shown.id[shown.action == "new"][::4], 1, now="2030-01-01")
    >>> report = pages.report(now="2030-01-02")
    >>> report.winner, report.lift.interval[0] > 0, report.problems
    ('new', True, [])
    """

    lift: OffPolicyEstimate
    arms: Array
    winner: Any
    advice: str
    problems: list[str]
    _story: Story

    def __repr__(self) -> str:
        return as_text(self._story)

    def _repr_html_(self) -> str:
        return as_fragment(self._story)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return a page that needs no other file, and no knowledge of statistics.

        Parameters
        ----------
        path : str or path-like, default=None
            A file to write it to as well.

        Returns
        -------
        html : str
            The page.
        """
        html = as_page(self._story)
        if path is not None:
            Path(path).write_text(html, encoding="utf-8")
        return html


def build_report(
    name: str,
    rows: Rows,
    arms: Arms,
    settings: Settings,
    confidence: float,
    now: int,
    unmet_guardrails: Sequence[str] = (),
) -> Report:
    """Report on the decisions in `rows`, whose reward windows have closed by `now`.

    The rows have the columns of `RewardTable.events` too.
    """
    labels, offered, window = arms.labels, arms.offered, settings.window
    rounds = ClosedRounds.from_rows(rows, len(labels))
    lift = estimate_lift(rounds, settings.control, settings.holdout, confidence)
    values = {k: estimate_value(rounds, k, confidence) for k in range(len(labels))}
    problems, is_biased = find_problems(
        rounds, values, rows, arms, settings, confidence, now
    )
    problems += unmet_guardrails
    winner, answer, chances = None, "Not yet.", {}
    if not len(rounds):
        advice = f"Each decision counts once it is {in_words(window)} old. None is yet."
    elif not offered:
        advice = "No arm is on offer."
    elif is_biased:
        advice = "With rounds or rewards missing, no winner can be named."
    else:
        ranking = Ranking(rounds, {arm: values[arm] for arm in offered}, confidence)
        chances, advice = ranking.chances(), ranking.advice(labels)
        if ranking.has_winner:
            winner = labels[ranking.leader]
            answer = f"Yes: {winner!r}."

    table, is_rate = _table(labels, rounds, values, chances), are_clicks(rounds.reward)
    baseline = "a choice at random"
    if settings.control is not None:
        baseline = f"giving everyone {labels[settings.control]!r}"
    verdict, amount = describe_lift(lift, baseline, is_rate)
    story = Story(
        name,
        describe_period(rounds.time, rounds.held_out, bool(rows["slot"].any())),
        "Unsure, until the problem is mended." if is_biased else verdict,
        amount,
        answer,
        advice,
        problems,
        table_cells(table, offered, is_rate),
        table["rounds"],
        baseline,
        confidence,
        _history(rounds, settings, confidence, is_rate),
    )
    return Report(
        lift=lift,
        arms=table,
        winner=winner,
        advice=advice,
        problems=problems,
        _story=story,
    )


def _table(
    labels: list[Any],
    rounds: ClosedRounds,
    values: dict[int, Contrast],
    chances: dict[int, float],
) -> Array:
    """Return the structured array of `Report.arms`."""
    counts = np.bincount(rounds.arm, minlength=len(labels))
    columns = {"arm": label_array(labels), "rounds": counts}
    columns["share"] = counts / max(len(rounds), 1)
    found = np.transpose([[e.value, *e.interval] for e, _ in values.values()])
    columns |= dict(zip(("reward", "low", "high"), found, strict=True))
    columns["best"] = np.array([chances.get(arm, math.nan) for arm in values])
    return structured(columns, len(labels))


def _history(
    rounds: ClosedRounds, settings: Settings, confidence: float, is_rate: bool
) -> History | None:
    """Return the data of the plots, or None if all rounds came at one time."""
    if len(times := np.unique(rounds.time)) < 2:
        return None
    if len(times) > _N_POINTS:
        ends = np.linspace(times[0], times[-1], _N_POINTS + 1)[1:].round().astype(int)
        times = np.unique(times[times.searchsorted(ends + 1, "right") - 1])
    options = settings.control, settings.holdout, confidence
    lifts = [estimate_lift(rounds.where(rounds.time <= t), *options) for t in times]
    counts = np.zeros((len(times), rounds.n_arms))
    np.add.at(counts, (times.searchsorted(rounds.time), rounds.arm), 1)
    bands = np.array([[lift.value, *lift.interval] for lift in lifts])
    shares = counts / counts.sum(axis=1, keepdims=True)
    return History(times, bands * (1000 if is_rate else 1), shares, is_rate)
