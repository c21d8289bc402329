"""An experiment's stored models, and the one that this process has open."""

from __future__ import annotations

import contextlib
import copy
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from sklearn.base import BaseEstimator

from .._utils.pipelines import is_active, is_fitted, unwrap
from ..estimators._snapshot import differ, snapshot
from ..persistence._files import dumps, loads, types_in
from ..persistence._trust import parts_of
from ._contexts import Layout
from ._last_step import last_step
from ._settings import Settings
from .store import Conflict, retry_on_conflict

if TYPE_CHECKING:
    from .store._record import Record


class State(NamedTuple):
    version: int
    erasures: int
    layout: Layout | None
    bandit: Any


class Shelf:
    """The model `start` has had all changes of arms, but has learned no decision."""

    def __init__(self, record: Record, trusted: Iterable[Any]) -> None:
        one = isinstance(trusted, str | ModuleType)
        self.record, self.trusted = record, [trusted] if one else list(trusted)
        self._serving: State | None = None

    def archive(self, bandit: Any, settings: Settings) -> bytes:
        """Return that of a given bandit, whose parts are trusted from now on."""
        seeded = copy.deepcopy(bandit)
        last_step(seeded).random_state = settings.seed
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

    def take(self, role: str = "current") -> State:
        """Return a model that nobody else has."""
        row = self.record.model(role)
        bandit = loads(bytes(row.archive), self.trusted, "The experiment's model")
        layout = None if row.layout is None else Layout.loads(row.layout)
        return State(row.version, row.erasures, layout, bandit)

    def newest(self) -> State:
        """Return the current model, which threads share and so must not change."""
        state = self._serving
        if state is None or state.version != self.record.version():
            self._serving = state = self.take()
        return state

    def check_agrees(self, bandit: Any, settings: Settings) -> None:
        """Raise if a given bandit has other parameters than the stored one."""
        archive, state = self.archive(bandit, settings), self.newest()
        given = loads(archive, self.trusted, "The bandit")
        if differ(snapshot(state.bandit), snapshot(given)):
            raise ValueError(
                f"This experiment was started with {state.bandit!r}, and not with "
                f"{bandit!r}. Give that, or no bandit. Change the arms with add_arm "
                "and remove_arm; for other changes, take another name."
            )
        # Without fitted transformers, the first one could never have decided.
        if not state.version and _n_fitted(given) > _n_fitted(state.bandit):
            with contextlib.suppress(Conflict):
                self.record.replace_models(0, {"start": archive, "current": archive})

    def change_both(self, change: Callable[[Any], object]) -> None:
        def attempt() -> None:
            states = {role: self.take(role) for role in ("start", "current")}
            for state in states.values():
                if state.version != states["start"].version:
                    raise Conflict
                change(state.bandit)
            archives = {role: dumps(state.bandit) for role, state in states.items()}
            self.record.replace_models(states["start"].version, archives)

        retry_on_conflict(attempt)


def _n_fitted(bandit: Any) -> int:
    steps = unwrap(bandit)[0] + unwrap(last_step(bandit).policy)[0]
    return sum(is_fitted(step) for _, step in steps if is_active(step))
