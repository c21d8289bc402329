"""Which of the classes and functions that a file names `load` may use.

The classes of sknbandit and sklearn, and plain data types, are known to be safe.
Anything else could run code, so the user must list it as trusted.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import sys
import types
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

import numpy as np
import sklearn

_PLAIN_TYPES = {
    "builtins.range",
    "builtins.frozenset",
    "datetime.date",
    "datetime.datetime",
    "datetime.timedelta",
}


def find(name: str) -> Any:
    """Return what has this name in the modules imported so far, or None."""
    module, _, attribute = name.rpartition(".")
    return getattr(sys.modules.get(module), attribute, None)


def untrusted(used: Iterable[str], trusted: Iterable[Any]) -> list[str]:
    """Return the names in `used` that are neither known nor among `trusted`."""
    items = [trusted] if isinstance(trusted, str | ModuleType) else list(trusted)
    packages = [item.__name__ for item in items if isinstance(item, ModuleType)]
    names = {
        item
        if isinstance(item, str)
        else f"{getattr(item, '__module__', None)}.{item.__name__}"
        for item in items
    }
    return [
        name
        for name in used
        if name not in names
        and not any(find(name) is item for item in items)  # a ufunc has no module
        and not any(_is_from(name, package) for package in packages)
        and not is_known(name)
    ]


def _is_from(name: str, package: str) -> bool:
    """Tell whether a package defines this name itself, and does not just import it."""
    home = getattr(find(name), "__module__", None)
    return f"{home}.".startswith(f"{package}.")


def is_known(name: str) -> bool:
    """Tell whether a name is that of a class that is trusted without being listed."""
    top, *rest = name.rpartition(".")[0].split(".")
    if top == "sklearn" and rest and rest[0] in sklearn.__all__:
        with contextlib.suppress(ImportError):
            importlib.import_module(f"sklearn.{rest[0]}")
    kind = find(name)
    if not isinstance(kind, type) or kind.__module__.split(".")[0] != top:
        return False
    if top == "polars":
        return issubclass(kind, sys.modules["polars"].DataType)
    if top == "numpy":
        generators = np.random.BitGenerator, np.random.SeedSequence
        return issubclass(kind, (np.dtype, np.generic, *generators))
    return top in ("sknbandit", "sklearn") or name in _PLAIN_TYPES


def parts_of(root: Any) -> Iterator[Any]:
    """Yield `root` and each object that it holds, however deeply."""
    seen, stack = set(), [root]
    while stack:
        part = stack.pop()
        if id(part) in seen or isinstance(
            part, type | types.ModuleType | types.FunctionType
        ):
            continue
        seen.add(id(part))
        yield part
        stack += gc.get_referents(part)
        if isinstance(part, np.ndarray) and part.dtype == object:
            stack += list(np.asarray(part).flat)
