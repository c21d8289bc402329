"""Hashes of the rows that a bandit has learned, so that it is not judged on them.

An outcome is a situation in the high bits, and a hash of the reward in the low ones.
In the tally `plain` the situation is a hash of the row, and then the arm; one more bit
at the end marks the later slots of a slate. In `stamped`, which has only rows with a
key or a time, it is a hash of those too. Each keeps its least codes: a sample that does
not depend on the order or the batches of the rows. Where contexts are few, single rows
tell little, so `runs` has a sample of the hashes of consecutive plain outcomes, and
`tail` the last of those. Stored models hold all these: the hashing must not change.
"""

from __future__ import annotations

import struct
from typing import Any, TypeAlias
from zlib import crc32

import numpy as np

from .._utils.typing import Array
from ..models import Feedback

Fingerprint: TypeAlias = dict[str, Any]
#: Distinct codes in order, and their counts.
Tally: TypeAlias = tuple[Array, Array]

LOW_BITS, N_KEPT, RUN = 15, 4096, 256
_N_RECENT, _N_RUNS, _BATCH = 256, 256, 16384
MULTIPLIER = 0x2545F4914F6CDD1D
_EMPTY = np.zeros(0, np.int64)
_NOTHING: Fingerprint = {"plain": (_EMPTY, _EMPTY), "stamped": (_EMPTY, _EMPTY)}
_NOTHING |= {"recent_plain": [], "recent_stamped": []}  # not yet in the tallies
_NOTHING |= {"runs": _EMPTY, "tail": _EMPTY, "has_times": False}
_DOUBLE, _HALF = np.dtype("<f8"), np.dtype("<u4")
_pack = struct.Struct("<d").pack


def update_fingerprint(seen: Fingerprint | None, feedback: Feedback) -> Fingerprint:
    """Return what has been seen, with these rows too."""
    seen = seen or _NOTHING
    if len(feedback.y) > _BATCH:
        for start in range(0, len(feedback.y), _BATCH):
            seen = update_fingerprint(seen, feedback.take(slice(start, start + _BATCH)))
        return seen
    plain, stamped = codes(row_hashes(feedback.X), feedback)
    seen = seen.copy()
    seen["recent_plain"] = seen["recent_plain"] + plain
    if stamped:
        seen["recent_stamped"] = seen["recent_stamped"] + stamped
        seen["has_times"] |= feedback.times is not None
    return seen if len(seen["recent_plain"]) < _N_RECENT else tallied(seen)


def row_hashes(X: Array) -> list[int]:
    """Hash six digits of each number: a transformer's last ones vary with the batch."""
    data = np.ascontiguousarray(X, _DOUBLE).view(_HALF)[:, 1::2].tobytes()
    if len(X) == 1:
        return [crc32(data)]
    width = len(data) // len(X)
    return [crc32(data[t * width : (t + 1) * width]) for t in range(len(X))]


def choice(row: Any, arm: Any) -> Any:
    """Return the plain situation, of numbers or of arrays."""
    return row << 15 | arm & 0x7FFF


def codes(rows: list[int], feedback: Feedback) -> tuple[list[int], list[int]]:
    """Return the rows' plain codes, and their stamped ones if they have stamps."""
    plain, stamped = [], []
    arms, rewards = feedback.arms.tolist(), feedback.y.tolist()
    slots, keys, times = feedback.slots, feedback.keys, feedback.times
    for t, row in enumerate(rows):
        reward = crc32(_pack(rewards[t])) >> 32 - LOW_BITS
        is_later = slots is not None and int(slots[t]) > 0
        plain.append((choice(row, arms[t]) << LOW_BITS | reward) << 1 | is_later)
        if keys is None and times is None:
            continue
        situation = row ^ arms[t]
        if keys is not None:
            situation = crc32(str(keys[t]).encode(), situation)
        if times is not None:
            situation = crc32(_pack(times[t]), situation)
        stamped.append(situation << LOW_BITS | reward)
    return plain, stamped


def run_hashes(outcomes: Array) -> Array:
    """Hash each `RUN` consecutive outcomes, by joining runs of half that length."""
    hashes, length = outcomes, 1
    while length < RUN:
        first, second = hashes[:-length], hashes[length:]
        hashes = (first ^ first >> 29) * MULTIPLIER + second
        length *= 2
    return hashes


def summed(every: Array, counts: Array) -> Tally:
    """Add up the counts of equal codes."""
    order = every.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(every[order], prepend=-1))
    return every[order[starts]], np.add.reduceat(counts[order], starts, dtype=np.int64)


def tallied(seen: Fingerprint) -> Fingerprint:
    """Return the same, with the recent codes counted in."""
    recent = {k: np.array(seen[f"recent_{k}"], np.int64) for k in ("plain", "stamped")}
    tail = np.append(seen["tail"], recent["plain"] >> 1)
    runs = np.union1d(seen["runs"], run_hashes(tail))[:_N_RUNS]
    seen = {**seen, "runs": runs.copy(), "tail": tail[1 - RUN :].copy()}
    for name, new in recent.items():
        if len(new):
            old, counts = seen[name]
            counts = np.append(counts, np.ones_like(new))
            every, counts = summed(np.append(old, new), counts)
            counts = counts[:N_KEPT].astype(np.min_scalar_type(counts.max()))
            seen |= {name: (every[:N_KEPT].copy(), counts), f"recent_{name}": []}
    return seen
