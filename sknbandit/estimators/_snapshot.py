"""Noticing that a parameter was changed under a model that depends on it.

Snapshots are stored with a model, and compared with those of later releases and of
other versions of sklearn and torch. So they hold nothing that those may change, such as
a `repr`, and a parameter that only one of two snapshots has is no difference.
"""

from __future__ import annotations

import functools
import inspect
from numbers import Real
from typing import Any

from ..networks import checksum_of

_PLAIN = (bool, int, float, str, type(None))


@functools.cache
def parameter_names(kind: type) -> tuple[str, ...]:
    """Return the parameters of a class; `get_params` is too slow for each round."""
    parameters = inspect.signature(kind).parameters.values()
    return tuple(p.name for p in parameters if p.kind < p.VAR_KEYWORD)


def snapshot(value: Any) -> Any:
    """Return plain data that is equal for equal parameters, in any process."""
    kind: Any = type(value)
    if kind in _PLAIN:
        return value if value == value else "NaN"
    if isinstance(value, Real):
        return snapshot(float(value))
    if isinstance(value, type) or inspect.isroutine(value):
        return getattr(value, "__name__", kind.__name__)
    if hasattr(value, "tolist"):
        return snapshot(value.tolist())
    if isinstance(value, list | tuple | range):
        return [snapshot(item) for item in value]
    if isinstance(value, dict):
        return snapshot(list(value.items()))
    if hasattr(value, "get_params"):
        names = (name for name in parameter_names(kind) if name != "random_state")
        parameters = {name: snapshot(getattr(value, name, None)) for name in names}
        return {"class": kind.__name__, **parameters}
    if hasattr(value, "named_modules"):  # one of torch's
        return {
            "weights": checksum_of(value),
            "id": id(value),
            "layers": [type(layer).__name__ for layer in value.modules()],
            "shapes": [list(weight.shape) for weight in value.parameters()],
            "arguments": [_arguments(layer) for layer in value.modules()],
        }
    return kind.__name__


def _arguments(layer: Any) -> dict[str, Any]:
    """Return the plain arguments that a torch module keeps, such as a stride."""
    kind: Any = type(layer)
    kept = vars(layer)
    return {
        name: snapshot(kept[name])
        for name in parameter_names(kind)
        if name in kept and isinstance(kept[name], (*_PLAIN, tuple))
    }


def differ(old: Any, new: Any) -> bool:
    if type(old) is type(new) is dict:
        names = old.keys() & new.keys() - {"id"}
        if "id" in old and old["id"] == new.get("id"):
            names.discard("weights")  # the model has a copy; the user may go on with it
        return any(differ(old[name], new[name]) for name in names)
    if type(old) is type(new) is list:
        return len(old) != len(new) or any(map(differ, old, new))
    return old != new


def check_unchanged(old: dict[str, Any], new: dict[str, Any]) -> None:
    """Raise if the settings differ from those that the rows were learned with."""
    if old == new:
        return
    if changed := [k for k in old if k in new and differ(old[k], new[k])]:
        raise ValueError(
            f"{' and '.join(changed)} changed since the model was fitted, and the "
            "rows so far were learned with the old value. Call fit to start again, "
            "or set it back."
        )
