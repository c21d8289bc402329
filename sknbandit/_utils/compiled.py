"""The decorator for our numba loops. Importing this module imports numba."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numba

OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}


def compiled(
    *arguments: Any, returns: Any = numba.void, nogil: bool = True
) -> Callable[[Any], Any]:
    """Compile for one signature, and keep the code on disk where that is allowed."""

    def decorate(function: Any) -> Any:
        build = functools.partial(numba.njit, returns(*arguments), **OPTIONS)
        try:
            return build(nogil=nogil, cache=True)(function)
        except (RuntimeError, OSError):  # neither the package nor the home is writable
            return build(nogil=nogil)(function)

    return decorate
