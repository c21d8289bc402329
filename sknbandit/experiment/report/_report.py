"""The `Report` of an experiment, and how it is built from the stored decisions."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._utils.typing import Array
from ...data import label_array
from ...data._log import structured
from ...evaluation import OffPolicyEstimate
from ...evaluation._intervals import are_clicks
from .._times import in_words
from ._action import Action, choose_action
from ._activity import Activity
from ._estimates import ClosedRounds, Contrast, estimate_lift, estimate_value
from ._findings import Findings
from ._formats import as_typed, format_time
from ._html import as_html
from ._segments import Segmentation, estimate_segments
from ._slates import SlateFindings, item_table
from ._text import (
    ARMS_HEADER,
    ARMS_NOTE,
    ITEMS_HEADER,
    ITEMS_NOTE,
    History,
    Story,
    Table,
    arm_cells,
    as_text,
    describe_lift,
    describe_period,
    headline_figures,
    keys_table,
    metrics_table,
    rank_arms,
    rank_items,
    segments_table,
    standings,
)

# The plots have at most so many points in time.
_N_POINTS = 30
# Of more than `_MANY_ARMS` arms, a report prints the first `_N_PRINTED`.
_MANY_ARMS, _N_PRINTED = 50, 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report:
    """What `Experiment.report` returns. Print it, or show it in a notebook.

    Its intervals are confidence sequences: they hold at all times at once, so it may be
    read as often as one likes, and acted on at any moment.

    Attributes
    ----------
    action : {"keep", "ship", "wait", "mend"}
        What to do now: keep the bandit, ship one arm or the control's slate to
        everyone, wait, or mend the data. It allows for costs, guardrails and masks,
        which `winner` does not.
    lift : OffPolicyEstimate
        How much more a round of the bandit has earned than one of the control or, if
        there is none, of a uniform choice. With slates, a round is a whole slate.
    arms : structured ndarray
        For each `arm`: its `rounds` and their `share`; the mean `reward` that it would
        have earned in all rounds in which it was available, between `low` and `high`;
        and its chance of being the `best` single arm. ``pandas.DataFrame`` takes it.
        With slates, `rounds` counts the times that it was seen, `reward` is its mean in
        those, scaled to the first slot, and `best` is NaN.
    per_key : structured ndarray or None
        If keys have several rounds, for each `arm`: the number of `keys` that got it
        first, and the total `reward` of such a key, between `low` and `high`.
    winner : label or None
        The arm that is shown to be the best to give to everyone, of those on offer.
        With slates there is none.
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
    >>> _ = pages.reward(shown.id[shown.action == "new"][::4], 1, now="2030-01-01")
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
    found: Findings,
    activity: Activity,
    problems: list[str],
    *,
    has_context: bool,
    by: Segmentation | None,
) -> Report:
    """Assemble the attributes of a report, and the words that it prints."""
    labels, rounds = found.arms.labels, found.rounds
    has_slots = isinstance(found, SlateFindings)
    slots = found.slots if isinstance(found, SlateFindings) else found
    per_key = None if has_slots else _per_key(labels, rounds, found.confidence)
    segments = None if by is None else estimate_segments(found, by)
    winner = None if found.winner is None else labels[found.winner]
    action = choose_action(found, activity, has_context)
    arms = _items(slots) if has_slots else _arms(found, action)
    table, order = arms.table, arms.order
    shown = order[: _N_PRINTED if len(order) > _MANY_ARMS else None]
    advice = as_typed(arms.advice)
    if len(shown) < len(order):
        advice += (
            f" These are the first {len(shown)} of {len(order):,}; see report.arms."
        )

    is_rate, is_biased = are_clicks(_seen_rewards(slots)), found.is_biased
    tables = [metrics_table(found.metrics, found.baseline)] if found.metrics else []
    if len(shown) < len(order) and not has_slots:  # few of so many have an estimate
        items = _items(found)
        cells = items.cells(items.order[:_N_PRINTED], is_rate)
        tables.append(Table(items.question, items.header, cells, items.note))
    if per_key is not None:
        keyed = per_key if len(shown) == len(order) else per_key[shown]
        tables.append(keys_table(keyed, are_clicks(rounds.by_key.reward)))
    if by is not None and segments is not None and len(segments):
        tables.append(segments_table(segments, by.name, is_rate, has_slots=has_slots))
    verdict, amount = describe_lift(found.lift, found.baseline, is_rate)
    history = _history(found, slots, is_rate)
    story = Story(
        name=name,
        about=describe_period(rounds.time, rounds.held_out, has_slots),
        verdict="Unsure, because of the problem above." if is_biased else verdict,
        lift=as_typed(amount),
        question=arms.question,
        note=arms.note,
        has_slots=has_slots,
        has_items=has_slots or len(shown) < len(order),
        winner=arms.answer,
        advice=advice,
        problems=problems,
        cells=arms.cells(shown, is_rate),
        counts=table["rounds"][order],
        baseline=as_typed(found.baseline),
        confidence=found.confidence,
        history=history and history._replace(shares=history.shares[:, shown]),
        header=arms.header,
        ranges=np.c_[table["reward"], table["low"], table["high"]][shown],
        action=action._replace(
            title=as_typed(action.title), reason=as_typed(action.reason)
        ),
        as_of=format_time(found.now),
        waiting=activity.describe_waiting(),
        spend=activity.describe_spend(),
        figures=headline_figures(
            None if is_biased else found.lift, len(rounds), activity, is_rate
        ),
        tables=tables,
    )
    return Report(
        action=action.kind,
        lift=found.lift,
        arms=table,
        per_key=per_key,
        winner=winner,
        advice=as_typed(arms.advice),
        problems=problems,
        metrics={name: metric.lift for name, metric in found.metrics.items()},
        spend=activity.spend,
        segments=segments,
        _story=story,
    )


class _Listing(NamedTuple):
    """The table `Report.arms`, in its printed order, and the words around it."""

    table: Array
    order: Array
    standings: list[str]
    header: Sequence[str]
    question: str
    answer: str
    advice: str
    note: str

    def cells(self, arms: Array, is_rate: bool) -> list[list[str]]:
        return arm_cells(self.table[arms], [self.standings[k] for k in arms], is_rate)


def _arms(found: Findings, action: Action) -> _Listing:
    """List the arms by what each would earn if everyone got it."""
    labels, ranking = found.arms.labels, found.ranking
    chances = {} if ranking is None else ranking.chances()
    table = _table(labels, found.rounds, found.values, chances)
    words, answer = standings(table, found.arms.offered, ranking), "Not yet."
    if found.winner is not None:
        answer = as_typed(f"Yes: {labels[found.winner]!r}.")
    text = "Is there a winner?", answer, _advice(found, action), ARMS_NOTE
    return _Listing(table, rank_arms(table, words), words, ARMS_HEADER, *text)


def _items(found: Findings) -> _Listing:
    """List the arms by what each has earned when it was seen."""
    table = item_table(found)
    advice = "They are ranked by what they have earned when they were seen."
    text = "Which items lead?", "", advice, ITEMS_NOTE
    return _Listing(table, *rank_items(table, found.arms.offered), ITEMS_HEADER, *text)


def _seen_rewards(found: Findings) -> Array:
    return found.rows["reward"][~found.rows["unseen"]]


def _advice(found: Findings, action: Action) -> str:
    """Return `Report.advice`."""
    if not len(found.rounds):
        age = in_words(found.settings.window)
        return f"Each decision counts once it is {age} old. None is yet."
    if not found.arms.offered:
        return "No arm is on offer."
    if found.ranking is None:
        return "No winner is named while a problem may have decided it."
    if found.winner is not None and action.arm != found.winner:
        return (
            f"{found.arms.labels[found.winner]!r} beats each of the other single arms, "
            f"but do not ship it. {action.title} {action.reason}"
        )
    return found.ranking.advice(found.arms.labels)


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


def _history(found: Findings, slots: Findings, is_rate: bool) -> History | None:
    """Return the data of the plots, or None if all rounds came at one time."""
    rounds, rows = found.rounds, slots.rows
    if len(times := np.unique(rounds.time)) < 2:
        return None
    if len(times) > _N_POINTS:
        ends = np.linspace(times[0], times[-1], _N_POINTS + 1)[1:].round().astype(int)
        times = np.unique(times[times.searchsorted(ends + 1, "right") - 1])
    options = found.settings, found.confidence
    lifts = [estimate_lift(rounds.where(rounds.time <= t), *options) for t in times]
    counts = np.zeros((len(times), len(slots.arms.labels)))
    np.add.at(counts, (times.searchsorted(rows["time"]), rows["arm"]), 1)
    bands = np.array([[lift.value, *lift.interval] for lift in lifts])
    shares = counts / counts.sum(axis=1, keepdims=True)
    return History(times, bands * (1000 if is_rate else 1), shares, is_rate)
