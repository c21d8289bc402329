"""Importing at first use: optional dependencies, and our compiled loops."""

from __future__ import annotations

import functools
import importlib
from types import ModuleType
from typing import Any

from .forks import no_fork


def require(
    module: str, purpose: str, *, extra: str | None = None, note: str = ""
) -> Any:
    """Import `module`, or raise an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        command = (
            f"`pip install '.[{extra}]'` in a clone of sknbandit"
            if extra
            else f"`pip install {package}`"
        )
        message = f"{purpose} needs {package}: run {command}. {note}"
        raise ImportError(message.rstrip()) from error


@functools.cache
def loops(name: str) -> ModuleType:
    """Return a module of compiled loops, at first use: numba is slow to import."""
    with no_fork:
        return importlib.import_module(f"sknbandit.{name}")
