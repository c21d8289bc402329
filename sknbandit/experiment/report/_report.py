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
from ._action import Action, Adviser
from ._activity import Activity
from ._estimates import ClosedRounds, Contrast, estimate_lift, estimate_value
from ._formats import as_typed, format_time
from ._html import as_html
from ._metrics import estimate_metrics
from ._problems import find_problems
from ._segments import Segmentation, estimate_segments
from ._text import (
    ARMS_HEADER,
    History,
    Story,
    arm_cells,
    as_text,
    describe_lift,
    describe_period,
    headline_figures,
    keys_table,
    metrics_table,
    rank_arms,
    segments_table,
    standings,
)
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
    action : {"keep", "ship", "wait", "mend"}
        What to do now: keep the bandit, ship one arm to everyone, wait, or mend the
        data. It allows for costs, guardrails and masks, which `winner` does not.
    lift : OffPolicyEstimate
        How much more a round of the bandit has earned than one of the control or, if
        there is none, of a uniform choice.
    arms : structured ndarray
        For each `arm`: its `rounds` and their `share`; the mean `reward` that it would
        have earned in all rounds in which it was available, between `low` and `high`;
        and its chance of being the `best` single arm. ``pandas.DataFrame`` takes it.
    per_key : structured ndarray or None
        If keys have several rounds, for each `arm`: the number of `keys` that got it
        first, and the total `reward` of such a key, between `low` and `high`.
    winner : label or None
        The arm that is shown to be the best to give to everyone, of those on offer.
    advice : str
        What to do about the winner, or what would bring one sooner.
    problems : list of str
        What may be wrong with the data.
    metrics : dict of OffPolicyEstimate
        The lift in each named metric, by its name.
    spend : float
        The total cost of the decisions so far, open and excluded ones too.
    segments : structured ndarray or None
        With `by`, for each `value` of that column: its `rounds`; the `lift`, between
        `low` and `high`; the `best` arm so far; and whether that `is_winner`. The
        confidence is for all segments together. The value of gaps is None.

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

    action: str
    lift: OffPolicyEstimate
    arms: Array
    per_key: Array | None
    winner: Any
    advice: str
    problems: list[str]
    metrics: dict[str, OffPolicyEstimate]
    spend: float
    segments: Array | None
    _story: Story

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Release 0.3 stored none of these.
        vars(self).update(action=None, metrics={}, spend=math.nan, segments=None)
        vars(self).update({"per_key": None} | state)

    def __repr__(self) -> str:
        return as_text(self._story)

    def _repr_html_(self) -> str:
        return as_html(self._story, is_page=False)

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
        html = as_html(self._story, is_page=True)
        if path is not None:
            Path(path).write_text(html, encoding="utf-8")
        return html


def build_report(
    name: str,
    rows: Rows,
    arms: Arms,
    settings: Settings,
    confidence: float,
    activity: Activity,
    *,
    unmet_guardrails: Sequence[str],
    has_context: bool,
    by: Segmentation | None,
) -> Report:
    """Report on the decisions in `rows`, whose reward windows have closed.

    The rows have the columns of `RewardTable.events` too.
    """
    labels, offered, window = arms.labels, arms.offered, settings.window
    rounds, now = ClosedRounds.from_rows(rows, len(labels)), activity.now
    lift = estimate_lift(rounds, settings.control, settings.holdout, confidence)
    values = {k: estimate_value(rounds, k, confidence) for k in range(len(labels))}
    problems, is_biased = find_problems(
        rounds, values, rows, arms, settings, confidence, now
    )
    problems += unmet_guardrails
    winner, ranking, answer, chances = None, None, "Not yet.", {}
    if not len(rounds):
        advice = f"Each decision counts once it is {in_words(window)} old. None is yet."
    elif not offered:
        advice = "No arm is on offer."
    elif is_biased:
        advice = "No winner is named while a problem may have decided it."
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
    metrics = estimate_metrics(rows, len(labels), settings, confidence)
    adviser = Adviser(
        rounds=rounds,
        costs=rows["cost"][rows["slot"] == 0],
        lift=lift,
        baseline=baseline,
        ranking=ranking,
        metrics=metrics,
        activity=activity,
        arms=arms,
        settings=settings,
        confidence=confidence,
        has_context=has_context,
    )
    action = adviser.action(is_biased)
    if ranking is not None and ranking.has_winner and action.kind == "keep":
        advice = (
            f"{winner!r} beats each of the other single arms, but keep the bandit. "
            f"{action.reason}"
        )
    advice, problems = as_typed(advice), list(map(as_typed, problems))

    segments, tables = None, [metrics_table(metrics, baseline)] if metrics else []
    if (per_key := _per_key(labels, rounds, confidence)) is not None:
        tables.append(keys_table(per_key, are_clicks(rounds.by_key.reward)))
    if by is not None:
        segments = estimate_segments(rounds, by, arms, settings, confidence, is_biased)
        tables.append(segments_table(segments, by.name, is_rate))
    verdict, amount = describe_lift(lift, baseline, is_rate)
    words = standings(table, offered, ranking)
    order = rank_arms(table, words)
    history = _history(rounds, settings, confidence, is_rate)
    story = Story(
        name=name,
        about=describe_period(rounds.time, rounds.held_out, bool(rows["slot"].any())),
        verdict="Unsure, because of the problem above." if is_biased else verdict,
        lift=as_typed(amount),
        winner=as_typed(answer),
        advice=advice,
        problems=problems,
        cells=arm_cells(table[order], [words[arm] for arm in order], is_rate),
        counts=table["rounds"][order],
        baseline=as_typed(baseline),
        confidence=confidence,
        history=history and history._replace(shares=history.shares[:, order]),
        header=ARMS_HEADER,
        ranges=np.c_[table["reward"], table["low"], table["high"]][order],
        action=Action(*map(as_typed, action)),
        as_of=format_time(now),
        waiting=activity.describe_waiting(),
        spend=activity.describe_spend(),
        figures=headline_figures(
            None if is_biased else lift, len(rounds), activity, is_rate
        ),
        tables=tables,
    )
    return Report(
        action=action.kind,
        lift=lift,
        arms=table,
        per_key=per_key,
        winner=winner,
        advice=advice,
        problems=problems,
        metrics={name: metric.lift for name, metric in metrics.items()},
        spend=activity.spend,
        segments=segments,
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


def _per_key(
    labels: list[Any], rounds: ClosedRounds, confidence: float
) -> Array | None:
    """Return `Report.per_key`."""
    if not rounds.keys_repeat:
        return None
    keys = rounds.by_key
    values = {k: estimate_value(keys, k, confidence) for k in range(len(labels))}
    table = _table(labels, keys, values, {})
    columns = {"arm": table["arm"], "keys": table["rounds"]}
    columns |= {name: table[name] for name in ("reward", "low", "high")}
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
