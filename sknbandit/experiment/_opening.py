"""Starting an experiment, or continuing one whose settings agree with those given."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..estimators._arm_bandit import arms_of
from ..estimators._snapshot import differ, snapshot
from ._bandits import count_fitted_steps, declared_types, last_step, with_column_types
from ._model_store import ModelStore, State
from ._settings import Settings
from .store import Conflict


def open_experiment(
    name: str,
    bandit: Any,
    url: Any,
    options: tuple[Any, Any, Any, Any],
    column_types: Any,
    bounds: dict[str, Any] | None,
    trusted: Iterable[Any],
) -> ModelStore:
    """Return the models of an experiment. Only with a `bandit` is anything created.

    `options` are the window, the default reward, the control and the hold-out.
    """
    from .store._database import Database  # SQLAlchemy is slow to import
    from .store._record import Record

    bandit, models = getattr(bandit, "best_estimator_", bandit), ModelStore(trusted)
    if bandit is not None and column_types is not None:
        bandit = with_column_types(bandit, column_types)
    given = None if bandit is None else Settings.of(bandit, *options)
    database = Database(url)
    if (record := Record.open(database, name)) is None:
        if given is None:
            raise ValueError(
                f"There is no experiment {name!r} in {database.name}. To start one, "
                "give a bandit."
            )
        given.check_offer(arms_of(last_step(bandit), need_offer=True))
        given = replace(given, bounds=bounds or {})
        given.check_guardable(bandit, None)
        text = given.dumps()
        record = Record.create(database, name, text, models.archive(bandit, given.seed))
    models.record = record
    archive = None if given is None else models.archive(bandit, given.seed)
    state = models.newest()
    updates = [change.details for change in record.history() if change.kind == "update"]
    if archive is not None:
        _check_bandit(models, state, archive, updates)
    earlier = [details["old_window"] for details in updates if "window" in details]
    asked = Settings.of(state.bandit, *options)
    state.settings.check_agrees(asked, earlier, state.arms, strict=given is not None)
    if bandit is None and column_types is not None:
        _check_types(state, column_types, updates)
    had = [d["old_guardrails"] for d in updates if "guardrails" in d]
    if bounds is not None and bounds not in [state.settings.bounds, *had]:
        raise ValueError(
            f"This experiment was started with guardrails={state.settings.bounds}, and "
            f"not {bounds}. Give that, or call update(guardrails=...)."
        )
    return models


def _check_bandit(
    models: ModelStore, state: State, archive: bytes, updates: list[dict[str, Any]]
) -> None:
    """Raise if a bandit has other parameters than any that the experiment has had."""
    given = models.unpack(archive)
    last_step(given).random_state = state.settings.seed
    known = [snapshot(state.bandit)]
    if updates:  # until a repair is done, the first checkpoint has the newer bandit
        known += [snapshot(models.checkpoint(0).bandit)]
        known += [old for details in updates for old in details.get("snapshots", ())]
    if all(differ(old, snapshot(given)) for old in known):
        raise ValueError(
            f"This experiment was started with {state.bandit!r}, and not with "
            f"{given!r}. Give that, or no bandit. To change it, call "
            "update(bandit=...); for its arms, set_arms."
        )
    # A stored bandit whose transformers are unfitted can never decide, so a fitted one
    # replaces it.
    is_better = count_fitted_steps(given) > count_fitted_steps(state.bandit)
    if is_better and not state.version:
        record, archive = models.record, models.archive(given, state.settings.seed)
        with contextlib.suppress(Conflict), record.change(0) as connection:
            record.checkpoints.replace(connection, 0, archive)


def _check_types(state: State, given: Any, updates: list[dict[str, Any]]) -> None:
    """Raise if a column is given a type that it has never had."""
    changed = {name for d in updates for name, _ in d.get("column_types", ())}
    types = declared_types(state.bandit) | state.settings.types
    if any(types.get(k) != v and k not in changed for k, v in dict(given).items()):
        raise ValueError(
            f"This experiment was started with column_types={types or None!r}, and not "
            f"{given!r}. Give that, or call update(column_types=...)."
        )
