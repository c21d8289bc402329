"""Importing an optional dependency."""

from __future__ import annotations

import importlib
from typing import Any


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
