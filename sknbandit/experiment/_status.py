"""What `Experiment.report`, `status` and `history` read from the record."""

from __future__ import annotations

import datetime
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from ..data import Arms
from ._exclusions import Exclusion, are_excluded, exclusions_in, without_excluded
from ._logs import with_default
from ._model_store import ModelStore, State
from .report import (
    Activity,
    Findings,
    Report,
    SlateFindings,
    as_typed,
    build_report,
    find_segments,
)
from .report._damage import describe_late_metric
from .store import Change, Rows

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def closed_decisions(
    models: ModelStore, now: int, *, contexts: bool
) -> tuple[State, Rows, Rows]:
    """Return the state, the closed decisions, and those of them that count."""
    record = models.record
    while True:
        before = models.newest()
        rows = record.decisions.between(
            None, now - before.settings.window, contexts=contexts
        )
        window, guarded = before.settings.window, before.settings.bounds
        rows |= record.rewards.metrics(rows["id"], window, guarded)
        exclusions = exclusions_in(record.history())
        # Read last, so that it has every arm and column of those rows.
        if (state := models.newest()).revision == before.revision:
            rows = models.as_decided(rows, state, features=contexts)
            return (
                state,
                rows,
                without_excluded(rows, exclusions, len(state.arms.labels)),
            )


def report(
    models: ModelStore, name: str, confidence: float, now: int, by: Any
) -> Report:
    state, closed, rows = closed_decisions(models, now, contexts=by is not None)
    record, form, window = models.record, state.request_format, state.settings.window
    segmentation = None
    if by is not None:
        column: tuple[list[Any], bool] = [], False  # before the first decision
        if form is not None:
            column = form.column(rows["context"][rows["slot"] == 0], by)
        segmentation = find_segments(by, *column)
    opened = record.decisions.between(now - window + 1, now, contexts=False)
    made = {key: np.r_[closed[key], opened[key]] for key in ("time", "slot", "cost")}
    needs_repair = bool(record.checkpoints.stale_marks())
    activity = Activity.of(made, rows, now, window, needs_repair)
    found, problems = _findings(models, state, rows, confidence, now)
    has_context = form is not None and form.form != "none"
    return build_report(
        name, found, activity, problems, has_context=has_context, by=segmentation
    )


def _findings(
    models: ModelStore, state: State, rows: Rows, confidence: float, now: int
) -> tuple[Findings, list[str]]:
    """Return what some closed decisions show, and all problems."""
    settings = state.settings
    rows = rows | models.record.rewards.events(rows["id"], now, settings.window)
    rows = rows | {"reward": with_default(rows, settings)}
    rows["propensity"] = rows["propensity"] / rows["kept"]
    found = Findings(rows, state.arms, settings, confidence, now)
    form = state.request_format  # before the first decision, the control tells
    if (n_slots := (form.top_k or 1) if form else len(settings.controls)) > 1:
        found = SlateFindings.of(found, n_slots)
    delays = models.record.rewards.metric_delays(rows["id"], now)
    late = (describe_late_metric(*pair, settings.window) for pair in delays.items())
    guardrails = _guardrail_problems(models, state, found)
    problems = *found.problems, *late, *guardrails, *_endless_exclusions(models, now)
    return found, [as_typed(problem) for problem in problems if problem]


def _endless_exclusions(models: ModelStore, now: int) -> Iterator[str]:
    for number, rule in exclusions_in(models.record.history()).items():
        if rule == Exclusion(rule.start) and (rule.start or 0) <= now:
            yield (
                f"Exclusion {number} has no end, so the bandit and the report ignore "
                f"all new decisions. Restore it, and exclude again with an end."
            )


def _guardrail_problems(
    models: ModelStore, state: State, found: Findings
) -> Iterator[str | None]:
    ids, window = found.rows["id"], state.settings.window
    sent = cache(lambda: models.record.rewards.metrics(ids, window, ()))
    for name in state.settings.bounds:
        metric = found.metrics[name]
        if metric.rounds.reward.any() or f"metric:{name}" in sent():
            yield metric.describe_breach(name, state.guardrails.unmet.get(name), window)
        else:
            yield metric.describe_absence(name)


def status(models: ModelStore, now: int) -> Bunch:
    record = models.record
    state, closed, rows = closed_decisions(models, now, contexts=False)
    n_closed = len(closed["id"])
    return Bunch(
        open=max(0, record.decisions.count() - n_closed),
        closed=n_closed,
        unlearned=int(np.count_nonzero(rows["learned"] == 0)),
        excluded=n_closed - len(rows["id"]),
        failed=rows["id"][rows["error"].astype(bool)].tolist(),
        needs_repair=bool(record.checkpoints.stale_marks()),
        last_decision=_as_datetime(record.decisions.latest_time()),
        last_reward=_as_datetime(record.rewards.latest_time()),
        last_learn=_as_datetime(record.last_learn()),
        problems=_findings(models, state, rows, 0.95, now)[1],
    )


def decisions_between(
    models: ModelStore, start: int | None, end: int | None
) -> tuple[State, Rows]:
    """Return the state, and the decisions of a span of time, marked if `excluded`."""
    record, last = models.record, None if end is None else end - 1
    rows = record.decisions.between(start, last, contexts=True)
    rows["excluded"] = are_excluded(rows, exclusions_in(record.history()))
    settings = (state := models.newest()).settings
    return state, rows | record.rewards.metrics(
        rows["id"], settings.window, settings.bounds
    )


def history(models: ModelStore) -> list[Bunch]:
    changes = models.record.history()
    arms, in_force = models.newest().arms, exclusions_in(changes)
    return [_described(change, arms, change.number in in_force) for change in changes]


def _described(change: Change, arms: Arms, is_in_force: bool) -> Bunch:
    """Return a change with labels for its arms, and datetimes for its times."""
    details: dict[str, Any] = change.details.get("rule", {}) | change.details
    hidden = "rule", "snapshots", "old_window", "old_guardrails"
    details = {k: v for k, v in details.items() if v is not None and k not in hidden}
    for name, value in details.items():
        if name in ("start", "end", "before"):
            details[name] = _as_datetime(value)
        elif name == "arms":
            details[name] = [arms.labels[number] for number in value]
        elif name == "window":
            details[name] = datetime.timedelta(microseconds=value)
        elif name == "column_types":
            details[name] = dict(value)
    if change.kind == "exclude":
        details["restored"] = not is_in_force
    time = _as_datetime(change.time)
    return Bunch(number=change.number, time=time, kind=change.kind, details=details)


def _as_datetime(time: int | None) -> datetime.datetime | None:
    return None if time is None else _EPOCH + datetime.timedelta(microseconds=time)
