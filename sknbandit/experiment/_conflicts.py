"""Work that takes no lock, and starts again if another process was quicker."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Conflict(Exception):
    """The experiment has changed since the work began."""


def until_done(work: Callable[[], T]) -> T:
    """Each conflict is another process's progress, so together they never stall."""
    while True:
        with contextlib.suppress(Conflict):
            return work()
