"""Knowing a log again, so that a bandit is not judged on what it has learned."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from .._utils.typing import Array
from .._utils.validation import distinct, number_labels
from .._utils.warnings import warn
from ..evaluation._log import Log

#: Logs that are shorter than this are not remembered.
SHORT = 100
_N_LOGS = 100
# With fewer changes of reward, a part of a fresh log may be the same by chance.
_FEW_CHANGES = 8

#: The number of rounds in a log, and their digest.
Mark = tuple[int, str]


def with_log(marks: list[Mark], X: Array, log: Log) -> list[Mark]:
    return [*marks, (len(X), _digest(X, log.actions, log.rewards))][-_N_LOGS:]


def doubt_learned(marks: list[Mark], X: Array, log: Log) -> None:
    """Warn if a log begins or ends with one that was learned, as joined ones do."""
    n_slots = log.n_slots or 1
    for size in {size for size, _ in marks if size <= len(X)}:
        for start in {0, len(X) - size}:
            places = slice(start * n_slots, (start + size) * n_slots)
            rewards = log.rewards[places]
            n_changes = np.count_nonzero(np.diff(np.nan_to_num(rewards)))
            if size < len(X) and n_changes < _FEW_CHANGES:
                continue
            digest = _digest(X[start : start + size], log.actions[places], rewards)
            if (size, digest) in marks:
                warn(
                    "The bandit has learned from this very log, or from a part of it, "
                    "so the estimate flatters it, with rare clicks many times over. "
                    "Judge it on other rounds."
                )
                return


def _digest(X: Array, actions: list[Any], rewards: Array) -> str:
    """Name some rounds. The last digits of `X` may vary, so only signs are used."""
    signs = np.packbits(np.diff(X.astype(np.float32), axis=0) > 0)
    numbers = np.array([*map(number_labels(distinct(actions)).get, actions)])
    parts = signs.tobytes(), numbers.astype("<i8").tobytes(), rewards.tobytes()
    return hashlib.blake2b(b"".join(parts), digest_size=8).hexdigest()
