"""Bringing the stored model up to date with the record.

`learn` first repairs the model if a past fact has changed, by replaying the training
batches from the last checkpoint before the change. It then trains the model on the
decisions whose window has closed since.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .._utils.typing import Array
from .._utils.warnings import warn
from ..data import NoContext, split_pipeline, transform
from ..estimators._arm_bandit import arms_of
from ..estimators._base import read_rows
from ._bandits import accepts_of
from ._exclusions import Exclusion, are_excluded, exclusions_in
from ._logs import as_log
from ._model_store import ModelStore, State
from ._settings import Settings
from .report import describe_failures
from .store import Conflict, Rows, retry_on_conflict, take

# A training batch has at most so many rounds, and about so many context values.
_MAX_ROUNDS, _MAX_VALUES = 20_000, 2_000_000
# Without a control, a round's expected reward is the mean over so many arms.
_N_ARMS = 10
# The errors with which an estimator refuses its input.
_REFUSALS = ValueError, TypeError, ArithmeticError, LookupError


def learn(models: ModelStore, now: int, progress: bool) -> int:
    """Repair the model, and learn the closed decisions. Return how many were new."""
    record, n_learned = models.record, 0
    repair(models, progress)
    failed: list[tuple[int, str]] = []

    def learn_batch() -> Rows | None:
        cached = models.cached()
        if cached.revision != record.revision():
            cached = models.newest()
        if not len(record.decisions.unlearned(now - cached.settings.window, 1)["id"]):
            return None
        state = models.load()
        version, settings, form = state.version, state.settings, state.request_format
        assert form is not None
        n_rounds = min(_MAX_ROUNDS, 1 + _MAX_VALUES // max(len(form.holds), 1))
        size = n_rounds * (form.top_k or 1)
        rows = record.decisions.unlearned(now - settings.window, size)
        exclusions = exclusions_in(record.history())
        if record.version() != version:  # the rows may have a newer arm or column
            raise Conflict
        if not len(rows["id"]):
            return None
        rows = models.as_decided(rows, state) | guarded_metrics(models, settings, rows)
        rows |= _train(state, rows, exclusions)
        state.guardrails.set_prices(state.bandit, form, settings)
        archive, batch = state.dumps(), version + 1
        with record.change(version, despite_arms=True, last_learn=now) as connection:
            record.decisions.set_results(connection, rows, batch)
            record.checkpoints.append(connection, batch, len(rows["id"]), archive)
            latest = guarded_metrics(models, settings, rows, connection)
            latest |= record.decisions.rewards_of_batch(connection, batch)
            if not all(np.array_equal(v, rows[k], True) for k, v in latest.items()):
                record.checkpoints.mark_stale(connection, batch)  # one came meanwhile
        return rows

    with tqdm(desc="Learning", unit=" decisions", disable=not progress) as bar:
        is_idle = True
        while (rows := retry_on_conflict(learn_batch)) is not None:
            n_learned += int(np.count_nonzero(rows["is_learned"]))
            failed += _failures(rows)
            is_idle = False
            bar.update(len(rows["id"]))
    if is_idle:
        record.set_last_learn(now)
    record.database.flush()
    _warn_of(failed)
    return n_learned


def repair(models: ModelStore, progress: bool) -> None:
    """Replay the batches whose facts have changed, and replace their checkpoints.

    The old model goes on deciding, and the marks of what is stale stay, until the last
    transaction. So if this is killed, the next call starts it again.
    """
    record, checkpoints = models.record, models.record.checkpoints

    def replay() -> list[tuple[int, str]]:
        if not checkpoints.stale_marks():
            return []
        current = models.newest()
        if not (marks := checkpoints.stale_marks()):
            return []
        state = models.checkpoint(min(marks.values()) - 1)
        version, _, settings, form, after, bandit, guardrails = state
        exclusions = exclusions_in(record.history())
        ends = [batch for batch in checkpoints.batches() if batch > after]
        if not current.version == version == record.version():
            raise Conflict
        assert form is not None
        form = form.with_types(settings.types)
        state = state._replace(request_format=form)
        arms_version = after - 1

        def catch_up(batch: int) -> State:
            """Give the state the arms with which this batch was first learned."""
            nonlocal arms_version
            models.change_arms(state, record.arms.between(arms_version, batch - 1))
            arms_version = max(arms_version, batch - 1)
            return state._replace(version=arms_version)

        total = record.decisions.count(learned_after=after) if progress else None
        archives, failed = {}, []
        with tqdm(desc="Repairing", total=total, disable=not progress) as bar:
            for end in ends:
                for rows in record.decisions.training_batches(after, end):
                    before = set(_failures(rows))
                    rows = models.as_decided(rows, catch_up(int(rows["learned"][0])))
                    rows |= guarded_metrics(models, settings, rows)
                    rows |= _train(state, rows, exclusions)
                    failed += [pair for pair in _failures(rows) if pair not in before]
                    with record.change(
                        version, step=0, despite_arms=True
                    ) as connection:
                        record.decisions.set_results(
                            connection, rows, rows["learned"][0]
                        )
                    bar.update(len(rows["id"]))
                catch_up(end)
                guardrails.set_prices(bandit, form, settings)
                archives[end], after = state.dumps(), end
        with record.change(
            version, despite_arms=True, layout=form.dumps()
        ) as connection:
            checkpoints.clear_marks(connection, list(marks))
            for end, archive in archives.items():
                checkpoints.replace(connection, end, archive)
        return failed

    _warn_of(retry_on_conflict(replay))


def guarded_metrics(
    models: ModelStore, settings: Settings, rows: Rows, connection: Any = None
) -> Rows:
    """Return the columns of the guarded metrics, for some rows."""
    if not (names := settings.bounds):
        return {}
    found = models.record.rewards.metrics(
        rows["id"], settings.window, names, connection
    )
    return {f"metric:{name}": found[f"metric:{name}"] for name in names}


def _train(state: State, rows: Rows, exclusions: dict[int, Exclusion]) -> Rows:
    """Let the models learn the rows that are not excluded. Return the result of each.

    If it refuses them, they are halved until the rounds at fault are found. Those get
    an `error`, and the others are learned.
    """
    n, n_slots = len(rows["id"]), int(rows["slot"].max()) + 1
    expected, errors = np.full(n, None), np.full(n, None)
    is_learned, unexplained = np.zeros(n, dtype=bool), None
    parts = [np.flatnonzero(~are_excluded(rows, exclusions))]
    while parts:
        if not len(i := parts.pop()):
            continue
        try:
            expected[i] = learn_rows(state, take(rows, i))
            is_learned[i] = True
        except (MemoryError, OSError, ImportError):  # which no row is to blame for
            raise
        except Exception as error:
            if len(i) == n_slots:
                if not isinstance(error, _REFUSALS):
                    unexplained = error
                errors[i] = ascii(f"{type(error).__name__}: {error}"[:300])[1:-1]
            else:
                middle = n_slots * (len(i) // n_slots // 2)
                parts += [i[middle:], i[:middle]]
    if unexplained is not None and not is_learned.any():
        raise unexplained  # such as a lost device: the next call may well succeed
    return {"expected": expected, "error": errors, "is_learned": is_learned}


def learn_rows(state: State, rows: Rows) -> Array:
    """Let a state's models learn some rows, all of them or else none.

    Returns the reward that the bandit had expected of each, which the report uses as a
    control variate.
    """
    bandit, form, settings = state.bandit, state.request_format, state.settings
    assert form is not None
    log, n_slots = as_log(rows, state.arms, form, settings, masks=False), form.top_k
    X = form.table(rows["context"][:: n_slots or 1], keep_types=accepts_of(bandit).raw)
    steps, last, X = split_pipeline(bandit, X)
    table = NoContext.of(len(log)) if X is None else transform(steps, X)
    expected = np.full(len(rows["id"]), None)
    if rows["unseen"].all():
        return expected
    has_levels = any(level is not None for level in rows["level"])
    if has_levels or last.__sklearn_is_fitted__():
        X, learner = read_rows(last, table)
        arms = settings.controls or arms_of(last).offered[:_N_ARMS]
        if last.__sklearn_is_fitted__() and arms:
            expected = learner.model.mean(X, arms).mean(axis=1).repeat(n_slots or 1)
        if has_levels:  # a Sup policy must know which level chose, in another process
            levels = np.array([level or 1 for level in rows["level"]])
            learner.remember(X.repeat(n_slots or 1, axis=0), rows["arm"], levels)
    guardrails = state.guardrails.after(last, table, log, rows, [*settings.bounds])
    last.partial_fit(table, log)
    vars(state.guardrails).update(vars(guardrails))
    return expected


def _failures(rows: Rows) -> list[tuple[int, str]]:
    pairs = zip(rows["id"].tolist(), rows["error"], strict=True)
    return [(id_, error) for id_, error in pairs if error is not None]


def _warn_of(failed: list[tuple[int, str]]) -> None:
    if failed:
        warn(describe_failures(failed))
