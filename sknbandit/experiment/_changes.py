"""Changing an experiment's past or its settings: exclude, restore, update and forget.

Each change is a transaction that stores the new fact and marks the first training batch
that it affects. `repair` then brings the model up to date, at once or at the next
`learn`. So a process that is killed at any point loses nothing.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from .._utils.linalg import batches
from .._utils.typing import Array
from ..data import RequestFormat, split_pipeline, transform
from ..estimators._arm_bandit import (
    ArmBandit,
    adopt_arms,
    arms_of,
    check_features,
    reward_check,
)
from ..estimators._snapshot import snapshot
from ..evaluation._fingerprint import has_learned
from ..evaluation._logged import read_slots
from ..persistence._files import dumps
from ._arm_history import difference
from ._bandits import declared_types, last_step, retyped, with_arms
from ._exclusions import Exclusion, are_excluded, exclusions_in
from ._guardrails import Guardrails
from ._learning import guarded_metrics, learn_rows, repair
from ._logs import as_log
from ._model_store import ModelStore, State
from .store import Conflict, Rows, retry_on_conflict, take

# The most decisions that one transaction erases, so that others need not wait long.
_MAX_ERASED = 5000


def exclude(models: ModelStore, rule: Exclusion, reason: str) -> int:
    """Store an exclusion, and return its number."""
    return _switch(models, lambda: rule, "exclude", rule=asdict(rule), reason=reason)


def restore(models: ModelStore, number: int) -> None:
    """End an exclusion."""

    def find() -> Exclusion:
        if number not in (found := exclusions_in(models.record.history())):
            raise ValueError(
                f"There is no exclusion {number} in force: it was never made, or has "
                f"been restored. Those in force are {sorted(found)}; see the history."
            )
        return found[number]

    _switch(models, find, "restore", exclusion=number)


def _switch(
    models: ModelStore, find: Callable[[], Exclusion], kind: str, /, **details: Any
) -> int:
    """Add to the history that a rule starts or ends, and mark what it affects."""
    record = models.record

    def attempt() -> int:
        version, rule = record.version(), find()
        last = None if rule.end is None else rule.end - 1
        rows = record.decisions.between(rule.start, last, contexts=False)
        if kind == "exclude" and rule.ids is not None:
            _check_ids(rule.ids, record.decisions.existing(rule.ids))
        affected = rows["learned"][are_excluded(rows, {0: rule})]
        with record.change(version) as connection:
            record.checkpoints.mark_stale(connection, _first_batch(affected))
            return record.add_change(connection, kind, **details)

    return retry_on_conflict(attempt)


def _check_ids(ids: list[int], existing: set[int]) -> None:
    if unknown := sorted(set(ids) - existing):
        raise ValueError(
            f"{len(unknown)} of the ids, such as {unknown[0]}, are not those of this "
            "experiment's decisions. Nothing was excluded."
        )


def _first_batch(numbers: Any) -> int | None:
    """Return the least of some batch numbers, of which 0 means none."""
    return min(map(int, filter(None, numbers)), default=None)


def change_arms(
    models: ModelStore, kind: str, change: Callable[[ArmBandit], object]
) -> None:
    """Store what a call changes about the arms. No checkpoint is rewritten."""
    record = models.record

    def attempt() -> None:
        state = models.newest()
        change(bandit := copy.copy(last_step(state.bandit)))
        state.settings.check_offer(arms := arms_of(bandit))
        found = difference(state.arms, arms, state.version + 1)
        if not len(found.numbers):
            return
        if found.additions:  # refuse labels of a type that is not trusted
            models.unpack(found.additions)
        details: dict[str, Any] = {"arms": found.numbers.tolist()}
        if kind == "set_arms":
            details = {
                "added": int(np.sum(found.is_offered & ~found.was_offered)),
                "removed": int(np.sum(found.was_offered & ~found.is_offered)),
                "updated": int(np.sum(found.was_offered & found.is_offered)),
            }
        with record.change(state.version) as connection:
            record.arms.add(connection, found)
            record.add_change(connection, kind, **details)

    retry_on_conflict(attempt)


def update(
    models: ModelStore,
    bandit: Any,
    window: int | None,
    column_types: Mapping[Any, str] | None,
    bounds: Mapping[str, Any] | None,
    progress: bool,
) -> None:
    """Change the settings that are not None, and retrain the model as far as needed."""
    record = models.record

    def attempt() -> None:
        start, current = models.checkpoint(0), models.newest()
        if start.version != current.version:
            raise Conflict
        old = settings = start.settings
        learned = record.last_learn()
        details: dict[str, Any] = {}
        if window not in (None, old.window):
            settings = replace(settings, window=window or 0)
            details |= {"window": window, "old_window": old.window}
        if not old.types.items() >= (column_types or {}).items():
            settings = settings.with_types(column_types or {})
            details["column_types"] = [*(column_types or {}).items()]
        if bounds is not None and bounds != old.bounds:
            settings = replace(settings, bounds=bounds)
            details |= {"guardrails": bounds, "old_guardrails": old.bounds}
        archive, new, layout = None, start.bandit, {}
        if bandit is not None or "column_types" in details:
            changes = record.arms.between(0, current.version)
            # A process that opens the experiment may give any bandit that it has had.
            details["snapshots"] = [snapshot(start.bandit)]
            if bandit is not None:
                new = models.unpack(models.archive(bandit, old.seed))
                details["snapshots"].append(snapshot(new))
                details["bandit"] = repr(bandit)
                # The columns keep their types, unless the new bandit has others.
                types = declared_types(start.bandit) | old.types | declared_types(new)
                settings = settings.with_types(types | dict(column_types or {}))
                has_past = any(len(change.features) for change in changes)
                new = with_arms(new, start.bandit, current.arms, has_history=has_past)
            new = retyped(new, settings.types)
            trial = current._replace(
                settings=settings, bandit=copy.deepcopy(new), guardrails=Guardrails()
            )
            models.change_arms(trial, changes)
            form = _check_fits(models, trial)
            archive = dumps(new)
            # The format changes together with the model that decides.
            layout = {"layout": form.dumps()} if form and not current.batch else {}
        if not details:
            return
        settings.check_guardable(new, current.request_format)
        values: dict[str, Any] = {"settings": settings.dumps(), **layout}
        with record.change(
            start.version, revision=start.revision + 1, **values
        ) as connection:
            stale: list[int | None] = []
            if archive is not None:
                record.checkpoints.replace(connection, 0, archive)
                stale.append(min(1, current.batch))
            if "guardrails" in details:  # only a new metric needs all batches again
                is_new = settings.bounds.keys() - old.bounds.keys()
                stale.append(min(1, current.batch) if is_new else current.batch)
            if "window" in details:
                moved = record.rewards.attribute(
                    connection, old.window, settings.window
                )
                if totals := [total for _, total in moved if total is not None]:
                    reward_check(last_step(new))(np.array(totals, dtype=float))
                stale += [batch for batch, _ in moved]
                # Under a longer window, the latest decisions may be open again.
                if settings.window > old.window:
                    windows = old.window, settings.window
                    stale.append(record.decisions.reopen(connection, learned, *windows))
            record.checkpoints.mark_stale(connection, _first_batch(stale))
            record.add_change(connection, "update", **details)

    retry_on_conflict(attempt)
    repair(models, progress)


def _check_fits(models: ModelStore, state: State) -> RequestFormat | None:
    """Raise unless a state's new bandit and column types suit the stored decisions.

    Returns the format of the requests under those types. The bandit is trained on some.
    """
    settings, old, record = state.settings, state.request_format, models.record
    check_features(last_step(bandit := state.bandit), state.arms)
    check_rewards = reward_check(last_step(bandit))
    check_rewards(np.array([settings.default_reward]))
    if old is None:
        return None
    form, exclusions = old.with_types(settings.types), exclusions_in(record.history())
    sample = None
    for rows in record.decisions.in_chunks(form.top_k or 1):
        _check_unseen(bandit, form, state, rows)
        sample = rows if sample is None else sample
        rows = take(rows, ~are_excluded(rows, exclusions) & ~rows["error"].astype(bool))
        if form.holds != old.holds:
            form.check_stored(rows["context"][:: form.top_k or 1])
        if len(rewards := rows["reward"][~np.isnan(rows["reward"])]):
            check_rewards(rewards)
        sample = rows if len(rows["id"]) else sample
    if sample is not None:
        sample = take(sample, slice(-200 * (form.top_k or 1), None))
        sample |= guarded_metrics(models, settings, sample)
        if sample["version"].max() > state.version:
            raise Conflict
        learn_rows(
            state._replace(request_format=form), models.as_decided(sample, state)
        )
    return form


def _check_unseen(bandit: Any, form: RequestFormat, state: State, rows: Rows) -> None:
    """Raise if a fitted bandit has learned from these decisions already."""
    if not last_step(bandit).__sklearn_is_fitted__():
        return
    X = form.table(rows["context"][:: form.top_k or 1])
    steps, last, X = split_pipeline(bandit, X)
    last = copy.copy(last)
    adopt_arms(last, state.arms.offering(state.arms.labels))
    y = as_log(rows, state.arms, form, state.settings, masks=False)
    log, slots = read_slots(last, X, y)
    table = transform(steps, slots[0].episode.table)
    if has_learned(last, table, slots, log):
        raise ValueError(
            "The new bandit has learned from this experiment's decisions. It would "
            "learn them twice, and could never forget them. Give it unfitted, as "
            "sklearn.clone does."
        )


def forget(
    models: ModelStore, keys: list[str] | None, before: int | None, progress: bool
) -> int:
    """Erase the decisions of some keys, before some time, and retrain without them."""
    record, count = models.record, 0
    ids = record.decisions.find(keys, before)
    retry_on_conflict(
        lambda: _erase_traces(models, ids, keys if before is None else None)
    )
    form = models.newest().request_format
    n_slots = (form and form.top_k) or 1
    for i in batches(len(ids), n_slots * max(1, _MAX_ERASED // n_slots)):

        def erase(some: Array = ids[i]) -> int:
            with record.change(record.version()) as connection:
                numbers = record.decisions.delete(connection, some.tolist())
                record.checkpoints.mark_stale(connection, _first_batch(numbers))
            return len(numbers)

        count += retry_on_conflict(erase)
    if count:

        def note() -> None:
            with record.change(record.version()) as connection:
                record.add_change(connection, "forget", count=count, before=before)

        retry_on_conflict(note)
    repair(models, progress)
    record.database.purge()
    return count


def _erase_traces(models: ModelStore, ids: Array, keys: list[str] | None) -> None:
    """Remove what the record keeps of some decisions outside their own rows.

    That is their keys in the exclusions, and their own categories in the dtypes.
    """
    record, state, gone = models.record, models.newest(), set(keys or ())
    form = state.request_format
    values: dict[str, Any] = {}
    if form is not None and form.lists_categories and len(ids):
        n_slots = form.top_k or 1
        erased: set[tuple[int, Any]] = set()
        kept: set[tuple[int, Any]] = set()
        for rows in record.decisions.in_chunks(n_slots):
            contexts, is_erased = rows["context"], np.isin(rows["id"], ids)
            erased |= form.categories_in(contexts[is_erased & (rows["slot"] == 0)])
            kept |= form.categories_in(contexts[~is_erased & (rows["slot"] == 0)])
        if erased - kept:
            values["layout"] = form.without_categories(erased - kept).dumps()
    naming = [
        change
        for change in record.history()
        if change.kind == "exclude" and gone & {*(change.details["rule"]["keys"] or ())}
    ]
    if values or naming:
        with record.change(state.version, **values) as connection:
            for change in naming:
                rule = change.details["rule"]
                rule["keys"] = [*itertools.filterfalse(gone.__contains__, rule["keys"])]
                record.rewrite_change(connection, change)
