"""Loading and caching an experiment's settings and models."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from sklearn.base import BaseEstimator

from ..data import Arms, RequestFormat
from ..estimators._arm_bandit import arms_of
from ..persistence._files import dumps, loads, types_in
from ..persistence._trust import parts_of
from ._bandits import last_step
from ._guardrails import Guardrails
from ._settings import Settings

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

    def dumps(self) -> bytes:
        """Return the checkpoint: the bandit, or a pair of it and the guardrails."""
        guardrails = self.guardrails
        return dumps(
            (self.bandit, vars(guardrails)) if guardrails.models else self.bandit
        )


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

    def load(self, batch: int | None = None) -> State:
        """Read the last checkpoint, or the last up to `batch`. The caller owns it."""
        row, archive = self.record.checkpoints.read(batch)
        stored = self.unpack(archive)
        bandit, guardrails = stored if type(stored) is tuple else (stored, {})
        return State(
            row.version,
            row.revision,
            Settings.loads(row.settings),
            row.layout and RequestFormat.loads(row.layout),
            row.batch,
            bandit,
            Guardrails(**guardrails),
        )

    def newest(self) -> State:
        """Return the current state, which threads share and so must not change."""
        state = self._cached
        if state is None or state.version != self.record.version():
            self._cached = state = self.load()
        return state

    def cached(self) -> State:
        """Return the state that this process last read, without a query."""
        return self._cached or self.newest()
