"""The objects that an estimator is made of."""

from __future__ import annotations

import gc
import types
from collections.abc import Iterator
from typing import Any

import numpy as np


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
