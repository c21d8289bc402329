"""Draws that depend on a seed and a key alone, in any process, order or batch."""

from __future__ import annotations

import datetime
import hashlib
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils.typing import Array, Data
from ._labels import check_labels
from ._tables import check_length


@dataclass(slots=True)
class Keys:
    """A hash for each round's key, and for each action's label or else number.

    Users are promised their arm across releases, so the hashing must never change.
    """

    rounds: Array
    actions: Array

    @classmethod
    def of(
        cls, keys: Data, n_rounds: int, names: dict[int, Any], seed: int | None
    ) -> Keys:
        if seed is None:
            raise ValueError(
                "keys need an integer random_state, so that every process draws alike. "
                "Set one with set_params."
            )
        keys = check_labels(keys, "keys")
        check_length(keys, "keys", n_rounds)
        texts = (_name(label) or f"#{number}" for number, label in names.items())
        return cls(_hashed(f"{seed} {spelled(key)}" for key in keys), _hashed(texts))

    def pick(self, proba: Array, rounds: Array | slice, slot: int) -> Array:
        """Return the winner of a race of exponential times, at the rates `proba`.

        A user then changes arm only if their own lost ground against another.
        """
        actions = _mixed(self.actions[: proba.shape[1]] + np.uint64(slot))
        bits = _mixed(self.rounds[rounds, None] ^ actions) >> np.uint64(12)
        return (proba / -np.log((bits + 0.5) / 2.0**52)).argmax(axis=1)


def spelled(key: Any) -> str:
    """Spell an id alike whether it came as an integer, a whole float or a string."""
    if isinstance(key, float) and key.is_integer() and abs(key) < 2**53:
        key = int(key)
    if isinstance(key, bool) or not isinstance(key, int | str | uuid.UUID):
        raise TypeError(f"keys must be integers or strings; got {key!r}.")
    return str(key)


def _name(label: Any) -> str | None:
    """Spell an arm alike in every process, if that can be done."""
    if isinstance(label, tuple):
        parts = [_name(part) for part in label]
        return None if None in parts else repr(parts)
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, datetime.date):
        return label.isoformat()
    return repr(label) if isinstance(label, str | bytes | int | float) else None


def _hashed(texts: Iterable[str]) -> Array:
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def _mixed(x: Array) -> Array:
    """Scramble 64 bits, by the last step of SplitMix64 (Steele et al. 2014)."""
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)
