"""The choices whose rewards are still to come, and the levels that made them."""

from __future__ import annotations

import contextlib
import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .._utils.forks import no_fork
from .._utils.typing import Array

#: So many choices are remembered. Then the oldest is forgotten.
CAPACITY = 100_000


def keys_of(X: Array, arms: Array) -> list[str]:
    """Name each action by its arm and its row, rounded to the digits of float32.

    So a row is known again after a trip through float32, or through a transformer
    whose last digits depend on the size of the batch.
    """
    rounded = ((X + 0.0).view(np.uint64) + np.uint64(2**28)) >> np.uint64(29)
    rows = np.column_stack([arms.astype(np.uint64), rounded]).astype("<u8")
    return [hashlib.blake2b(row.tobytes(), digest_size=12).hexdigest() for row in rows]


@dataclass
class PendingChoices:
    """A queue of levels for each action. Unlike a model, it changes in place."""

    # In the order in which the actions were last chosen.
    waiting: dict[str, list[int]] = field(default_factory=dict)
    size: int = 0

    def note(self, X: Array, arms: Array, levels: Array) -> None:
        """Remember some choices."""
        with no_fork:
            for key, level in zip(keys_of(X, arms), levels.tolist(), strict=True):
                self.waiting[key] = self.waiting.pop(key, [])
                self.waiting[key].append(level)
                self.size += 1
                if self.size > CAPACITY:
                    self._drop(next(iter(self.waiting)), 1)

    def _drop(self, key: str, count: int) -> None:
        if queue := self.waiting.get(key):
            self.size -= min(count, len(queue))
            del queue[:count]
            if not queue:
                del self.waiting[key]

    @contextlib.contextmanager
    def claim(self, X: Array, arms: Array) -> Iterator[Array]:
        """Give the level of each row, and forget them unless the block raises.

        An action's rewards go to its choices in order, and to level 1 after those.
        """
        claimed, levels = Counter[str](), []
        with no_fork:
            for key in keys_of(X, arms):
                queue = self.waiting.get(key, [])
                levels.append(queue[claimed[key]] if claimed[key] < len(queue) else 1)
                claimed[key] += claimed[key] < len(queue)
        yield np.array(levels)
        with no_fork:
            for key, count in claimed.items():
                self._drop(key, count)
