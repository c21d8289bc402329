"""Loading and caching an experiment's settings and models."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from ..data import Arms, RequestFormat
from ..estimators._arm_bandit import adopt_arms, arms_of
from ..persistence._files import dumps, loads, types_in
from ..persistence._trust import parts_of
from ._arm_history import applied, as_decided
from ._bandits import last_step
from ._guardrails import Guardrails
from ._settings import Settings
from .store import ArmChange, Rows

if TYPE_CHECKING:
    from .store._record import Record


class State(NamedTuple):
    """One of an experiment's models, with all else that was read in the same moment."""

    version: int  # rises with every change; writes are checked against it
    revision: int  # rises with every change of the settings or the bandit
    settings: Settings
    request_format: RequestFormat | None  # None before the first decision
    batch: int  # the last training batch that the model has learned
    bandit: Any
    guardrails: Guardrails

    @property
    def arms(self) -> Arms:
        return arms_of(last_step(self.bandit))

    def copy(self) -> State:
        """Return a state whose bandits may change. Their models are shared."""
        models = {name: copy.copy(m) for name, m in self.guardrails.models.items()}
        guardrails = replace(self.guardrails, models=models)
        return self._replace(bandit=_shallow_copy(self.bandit), guardrails=guardrails)

    def dumps(self) -> bytes:
        """Return the checkpoint: the bandit, or a pair of it and the guardrails."""
        guardrails = self.guardrails
        return dumps(
            (self.bandit, vars(guardrails)) if guardrails.models else self.bandit
        )


def _shallow_copy(bandit: Any) -> Any:
    """Copy a bandit, also at the end of sklearn's pipeline, whose copy shares it."""
    twin = copy.copy(bandit)
    if isinstance(bandit, Pipeline):
        name, last = bandit.steps[-1]
        twin.steps = [*bandit.steps[:-1], (name, _shallow_copy(last))]
    return twin


class ModelStore:
    """Load an experiment's checkpoints, and cache the last one, which decides."""

    record: Record

    def __init__(self, trusted: Iterable[Any]) -> None:
        is_one = isinstance(trusted, str | ModuleType)
        self.trusted = [trusted] if is_one else list(trusted)
        self._cached: State | None = None

    def archive(self, bandit: Any, seed: int) -> bytes:
        """Serialise a bandit that the user gave, and trust its types from now on."""
        seeded = copy.deepcopy(bandit)
        last_step(seeded).random_state = seed
        archive = dumps(seeded)
        packages = {
            type(part).__module__.partition(".")[0]
            for part in parts_of(bandit)
            if isinstance(part, BaseEstimator)
        }
        # A library's transformer gains other parts of that library as it is fitted.
        packages -= {"sklearn", "sknbandit"}
        self.trusted += [*types_in(archive), *map(sys.modules.get, sorted(packages))]
        return archive

    def unpack(self, archive: bytes) -> Any:
        return loads(archive, self.trusted, "The experiment's model")

    def load(self) -> State:
        """Read the last checkpoint, with today's arms. The caller owns it."""
        state = self.checkpoint(None)
        # A batch's number is one more than the version whose arms it was learned with.
        changes = self.record.arms.between(max(state.batch - 1, 0), state.version)
        self.change_arms(state, changes)
        return state

    def checkpoint(self, batch: int | None) -> State:
        """Read the last checkpoint up to `batch`, with the arms of its own time."""
        row, archive = self.record.checkpoints.read(batch)
        stored = self.unpack(archive)
        bandit, guardrails = stored if type(stored) is tuple else (stored, {})
        last = last_step(bandit)
        # An unfitted bandit would otherwise read its arms anew for each request.
        last._arms = arms_of(last)
        return State(
            row.version,
            row.revision,
            Settings.loads(row.settings),
            row.layout and RequestFormat.loads(row.layout),
            row.batch,
            bandit,
            Guardrails(**guardrails),
        )

    def change_arms(self, state: State, changes: list[ArmChange]) -> None:
        """Apply changes of the arms to the models of a state that the caller owns."""
        if changes:
            arms = applied(state.arms, changes, self.unpack)
            for bandit in last_step(state.bandit), *state.guardrails.models.values():
                adopt_arms(bandit, arms)

    def as_decided(self, rows: Rows, state: State, *, features: bool = True) -> Rows:
        """Complete rows by `as_decided`. The state has the arms of its `version`."""
        first = int(rows["version"].min(initial=state.version))
        changes = self.record.arms.between(first, state.version)
        return as_decided(rows, state.arms, changes, features=features)

    def newest(self) -> State:
        """Return the current state, which threads share and so must not change."""
        if (state := self._cached) is None:
            state = self.load()
        elif state.version != (version := self.record.version()):
            changes = self.record.arms.between(state.version, version)
            if len(changes) == version - state.version:  # nothing else has changed
                state = state.copy()._replace(version=version)
                self.change_arms(state, changes)
            else:
                state = self.load()
        self._cached = state
        return state

    def cached(self) -> State:
        """Return the state that this process last read, without a query."""
        return self._cached or self.newest()
