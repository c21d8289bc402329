"""Keys, such as user ids, and random draws that depend only on a seed and a key.

Such a draw is the same in any process, order or batch, so a user keeps their arm.
"""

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
    """A source of random draws that are a function of each round's key.

    It holds a 64-bit hash of each round's key, and of each action's label or else its
    number. A user keeps their arm across releases, so the hashing must never change.
    """

    rounds: Array
    actions: Array

    @classmethod
    def of(cls, keys: Data, n_rounds: int, actions: Array, seed: int | None) -> Keys:
        """Hash a key for each round. `actions` are from `hash_actions`."""
        if seed is None:
            raise ValueError(
                "keys need an integer random_state, so that every process draws alike. "
                "Set one with set_params."
            )
        keys = check_labels(keys, "keys")
        check_length(keys, "keys", n_rounds)
        return cls(_hashed(f"{seed} {spelled(key)}" for key in keys), actions)

    def pick(self, proba: Array, rounds: Array | slice, slot: int) -> Array:
        """Draw a column of each row of `proba`, by the Gumbel-max trick.

        The noise is fixed by the key and the action. So a user changes arm only if the
        probability of their arm fell relative to that of another.
        """
        actions = _mixed(self.actions[: proba.shape[1]] + np.uint64(slot))
        bits = _mixed(self.rounds[rounds, None] ^ actions) >> np.uint64(12)
        return (proba / -np.log((bits + 0.5) / 2.0**52)).argmax(axis=1)


def hash_actions(names: dict[int, Any]) -> Array:
    """Hash each action by its label if that can be spelt, or else by its number."""
    return _hashed(_name(label) or f"#{number}" for number, label in names.items())


def spelled(key: Any) -> str:
    """Return an id as a string, which is the same for 7, 7.0 and "7"."""
    if isinstance(key, float) and key.is_integer() and abs(key) < 2**53:
        key = int(key)
    if isinstance(key, bool) or not isinstance(key, int | str | uuid.UUID):
        raise TypeError(f"keys must be integers or strings; got {key!r}.")
    return str(key)


def _name(label: Any) -> str | None:
    """Return a string for an arm that is equal in every process, or else None."""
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


def read_keys(keys: Data, n_rounds: int) -> Array:
    """Return ids as text, so that 7 and "7" are one user, as they are to `select`."""
    try:
        texts = [*map(spelled, check_labels(keys, "keys"))]
    except (TypeError, ValueError) as error:
        error.add_note("If a log's column 'key' is something else, rename it.")
        raise
    check_length(texts, "keys", n_rounds)
    return np.array(texts, dtype=object)
