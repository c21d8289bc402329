"""Hashes of the rows that a bandit has learned, so that it is not judged on them.

There are two tallies. That of `choices` has a hash of the row in the high bits of each
code, and the arm in the low ones. That of `outcomes` has a hash of the row, arm, key
and time, and then one of the reward. Each keeps its least codes: a sample that does
not depend on the order or the batches of the rows. Where contexts are few, single rows
tell little, so `runs` has a sample of the hashes of consecutive outcomes, and `tail`
the last of those outcomes. Stored models hold all these: the hashing must not change.
"""

from __future__ import annotations

import struct
from typing import Any, TypeAlias
from zlib import crc32

import numpy as np

from .._utils.typing import Array
from ..models import Feedback

#: Each tally as an array of codes over their counts, and the codes not yet in them.
Seen: TypeAlias = dict[str, Any]

LOW_BITS, N_KEPT, RUN = 31, 4096, 256
_N_RECENT, _N_RUNS, _BATCH = 256, 256, 16384
MULTIPLIER = 0x2545F4914F6CDD1D
_EMPTY = np.zeros((2, 0), np.int64)
_NOTHING: Seen = {"choices": _EMPTY, "outcomes": _EMPTY, "recent": []}
_NOTHING |= {"runs": _EMPTY[0], "tail": _EMPTY[0]}
_DOUBLE, _HALF = np.dtype("<f8"), np.dtype("<u4")
_pack = struct.Struct("<d").pack


def with_rows(seen: Seen | None, feedback: Feedback) -> Seen:
    """Return what has been seen, with these rows too."""
    seen = seen or _NOTHING
    if len(feedback.y) > _BATCH:
        for start in range(0, len(feedback.y), _BATCH):
            seen = with_rows(seen, feedback.take(slice(start, start + _BATCH)))
        return seen
    seen = {**seen, "recent": seen["recent"] + codes(row_hashes(feedback.X), feedback)}
    return seen if len(seen["recent"]) < 2 * _N_RECENT else tallied(seen)


def row_hashes(X: Array) -> list[int]:
    """Hash six digits of each number: a transformer's last ones vary with the batch."""
    data = np.ascontiguousarray(X, _DOUBLE).view(_HALF)[:, 1::2].tobytes()
    if len(X) == 1:
        return [crc32(data)]
    width = len(data) // len(X)
    return [crc32(data[t * width : (t + 1) * width]) for t in range(len(X))]


def codes(rows: list[int], feedback: Feedback) -> list[int]:
    """Return the code of each row's choice, followed by that of its outcome."""
    found: list[int] = []
    arms, rewards = feedback.arms.tolist(), feedback.y.tolist()
    slots, keys, times = feedback.slots, feedback.keys, feedback.times
    for t, row in enumerate(rows):
        arm = arms[t] if slots is None else arms[t] + (int(slots[t]) % 128 << 24)
        situation = crc32(_pack(arms[t]), row)
        if keys is not None:
            situation = crc32(str(keys[t]).encode(), situation)
        if times is not None:
            situation = crc32(_pack(times[t]), situation)
        reward = crc32(_pack(rewards[t])) >> 1
        found += row << LOW_BITS | arm, situation << LOW_BITS | reward
    return found


def run_hashes(outcomes: Array) -> Array:
    """Hash each `RUN` consecutive outcomes, by joining runs of half that length."""
    hashes, length = outcomes, 1
    while length < RUN:
        first, second = hashes[:-length], hashes[length:]
        hashes = (first ^ first >> 29) * MULTIPLIER + second
        length *= 2
    return hashes


def tallied(seen: Seen) -> Seen:
    """Return the same, with the recent codes counted in."""
    recent = np.array(seen["recent"], np.int64).reshape(-1, 2).T
    tail = np.concatenate([seen["tail"], recent[1]])
    runs = np.union1d(seen["runs"], run_hashes(tail))[:_N_RUNS]
    result: Seen = {"recent": [], "runs": runs.copy(), "tail": tail[1 - RUN :].copy()}
    for name, new in zip(("choices", "outcomes"), recent, strict=True):
        old, counts = seen[name]
        every = np.concatenate([old, new])
        order = every.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(every[order], prepend=-1))
        counts = np.concatenate([counts, np.ones_like(new)])[order]
        tally = every[order[starts]], np.add.reduceat(counts, starts)
        result[name] = np.array([row[:N_KEPT] for row in tally])
    return result
