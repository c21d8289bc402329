"""Refusing a job that cannot fit in memory, before it starts."""

from __future__ import annotations

import functools
import math
import os
from pathlib import Path


@functools.cache
def total_memory() -> float:
    """Return the bytes of the machine or of its container; infinity if unknown."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        try:
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
        except (OSError, ValueError):
            continue
    return min(limits)


def check_memory(n_bytes: float, n_rows: int) -> None:
    """Raise if a model of that size cannot be built, which takes twice as much."""
    if 2 * n_bytes > total_memory():
        raise MemoryError(
            f"A model of {n_rows:,} rows would need about {2 * n_bytes / 1e9:,.1f} GB, "
            f"and there are {total_memory() / 1e9:,.1f} GB. Set `budget` to a few "
            "thousand rows or fewer; for LinUCB, use fewer features."
        )
