"""Loading and caching the models that an experiment keeps in its database."""

from __future__ import annotations

import contextlib
import copy
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from sklearn.base import BaseEstimator

from .._utils.pipelines import is_active, is_fitted, unwrap
from ..data import RequestFormat
from ..estimators._snapshot import differ, snapshot
from ..persistence._files import dumps, loads, types_in
from ..persistence._trust import parts_of
from ._settings import Settings, last_step
from .store import Conflict, retry_on_conflict

if TYPE_CHECKING:
    from .store._record import Record


class StoredModel(NamedTuple):
    """A bandit from the database, with the experiment's state when it was read."""

    version: int  # rises with every change of the models; writes are checked against it
    erasures: int  # the number of times that `forget` has deleted rows
    request_format: RequestFormat | None  # None before the first decision
    bandit: Any


class ModelStore:
    """Load and cache an experiment's initial and current models.

    The model with the role "current" makes the decisions. That with the role "start"
    has the same arms, but has learned no decision: `forget` retrains from it.
    """

    def __init__(self, record: Record, trusted: Iterable[Any]) -> None:
        one = isinstance(trusted, str | ModuleType)
        self.record, self.trusted = record, [trusted] if one else list(trusted)
        self._cached: StoredModel | None = None

    def archive(self, bandit: Any, settings: Settings) -> bytes:
        """Serialise a bandit that the user gave, and trust its types from now on."""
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

    def load(self, role: str = "current") -> StoredModel:
        """Read a model from the database. The caller may change it."""
        row = self.record.model(role)
        bandit = loads(bytes(row.archive), self.trusted, "The experiment's model")
        request_format = row.layout and RequestFormat.loads(row.layout)
        return StoredModel(row.version, row.erasures, request_format, bandit)

    def newest(self) -> StoredModel:
        """Return the current model, which threads share and so must not change."""
        state = self._cached
        if state is None or state.version != self.record.version():
            self._cached = state = self.load()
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
        # A stored bandit whose transformers are unfitted can never decide, so a
        # fitted one replaces it.
        if not state.version and _n_fitted(given) > _n_fitted(state.bandit):
            with contextlib.suppress(Conflict):
                self.record.replace_models(0, {"start": archive, "current": archive})

    def change_both(self, change: Callable[[Any], object]) -> None:
        """Apply a change to the initial and the current model, in one transaction."""

        def attempt() -> None:
            states = {role: self.load(role) for role in ("start", "current")}
            for state in states.values():
                if state.version != states["start"].version:
                    raise Conflict
                change(state.bandit)
            archives = {role: dumps(state.bandit) for role, state in states.items()}
            self.record.replace_models(states["start"].version, archives)

        retry_on_conflict(attempt)


def _n_fitted(bandit: Any) -> int:
    """Count the fitted transformers, in front of the `ArmBandit` or inside it."""
    steps = unwrap(bandit)[0] + unwrap(last_step(bandit).policy)[0]
    return sum(is_fitted(step) for _, step in steps if is_active(step))
