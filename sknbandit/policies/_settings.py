"""Noticing that a parameter was changed under a model that depends on it."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np

_PLAIN = (bool, int, float, str, type(None))


@functools.cache
def parameter_names(kind: type) -> tuple[str, ...]:
    """Return the parameters of a class; `get_params` is too slow for each round."""
    parameters = inspect.signature(kind).parameters.values()
    return tuple(p.name for p in parameters if p.kind < p.VAR_KEYWORD)


def snapshot(value: Any) -> Any:
    """Return plain data that is equal for equal parameters, in any process."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [snapshot(item) for item in value]
    if hasattr(value, "get_params") and not isinstance(value, type):
        kind: Any = type(value)
        names = (name for name in parameter_names(kind) if name != "random_state")
        return [kind.__name__, [snapshot(getattr(value, n, 0)) for n in names]]
    if type(value).__repr__ is object.__repr__ or inspect.isroutine(value):
        return getattr(value, "__qualname__", type(value).__name__)
    return repr(value)


def check_unchanged(old: dict[str, Any], new: dict[str, Any]) -> None:
    """Raise if the settings differ from those that the rows were learned with.

    A parameter that `old` lacks was added to the package after the model was stored.
    """
    if old != new and (changed := [k for k in old if old[k] != new.get(k, old[k])]):
        raise ValueError(
            f"{' and '.join(changed)} changed since the model was fitted, and the "
            "rows so far were learned with the old value. Call fit to start again, "
            "or set it back."
        )
