"""Refusing a job that cannot fit in memory, before it starts."""

from __future__ import annotations

import functools
import math
import os
import sys
from pathlib import Path

if sys.platform != "win32":
    import resource

_NARROW = "If the rows are wide or sparse, reduce them first, with TruncatedSVD say."


@functools.cache
def _installed() -> float:
    """Return the bytes of the machine or of its container."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        try:
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
        except (OSError, ValueError):
            continue
    return min(limits)


def total_memory() -> float:
    """Return the bytes that this process may have; infinity if unknown."""
    if sys.platform == "win32":
        return math.inf
    caps = (
        resource.getrlimit(k)[0] for k in (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    )
    return min([_installed(), *(cap for cap in caps if cap != resource.RLIM_INFINITY)])


def _check(n_bytes: float, what: str, advice: str) -> None:
    if n_bytes > (limit := total_memory()):
        raise MemoryError(
            f"{what} would need about {n_bytes / 1e9:,.1f} GB, and there are "
            f"{limit / 1e9:,.1f} GB. {advice}"
        )


def check_memory(n_bytes: float, n_rows: int) -> None:
    """Raise if a model of that size cannot be built, which takes twice as much."""
    advice = f"Set `budget` to a few thousand rows or fewer. {_NARROW}"
    _check(2 * n_bytes, f"A model of {n_rows:,} rows", advice)


def check_dense_size(shape: tuple[int, ...], name: str) -> None:
    """Raise if a table cannot be held as floats, beside copies of a batch of it."""
    n_rows, width = shape[0], math.prod(shape[1:])
    _check(
        8.0 * width * (n_rows + 3 * min(n_rows, 2048)),
        f"As dense floats, {name} of shape {shape}",
        f"{_NARROW} If they are many, give them in batches.",
    )
