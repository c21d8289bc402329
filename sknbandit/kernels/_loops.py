"""The compiled loops, which are loaded at their first use: numba is slow to import."""

import functools
from types import ModuleType

from .._utils.forks import no_fork


@functools.cache
def fused() -> ModuleType:
    with no_fork:
        from . import _fused

    return _fused
