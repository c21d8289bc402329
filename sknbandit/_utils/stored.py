"""The mixin of the public classes that hold state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

State = dict[str, Any]


class Stored:
    """Gives pickle, joblib and `save` the same plain, versioned data."""

    # `persistence` sets these. It lies above all that it stores, so cannot be imported.
    _write: ClassVar[Callable[[State], State]]
    _read: ClassVar[Callable[[State, type], State]]

    def __getstate__(self) -> State:
        return Stored._write(vars(self))

    def __setstate__(self, state: State) -> None:
        vars(self).update(Stored._read(state, type(self)))
